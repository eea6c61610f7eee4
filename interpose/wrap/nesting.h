/* A call that begins while its thread seems to be inside another. It is nested in that one, or that one was
 * left by an exception or a longjmp, or it runs on another fiber. The stack tells which. */
#pragma once

#include "trace/call.h"

/* Also true if it cannot be recorded for another reason. If false, the thread has no open call any more. */
bool call_is_nested(struct caller caller);
