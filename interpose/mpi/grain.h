/* How finely a derived datatype is cut up in memory. */
#pragma once

#include "trace/thread.h"

/* All zero for a type that is contiguous, empty or not understood. */
struct grain grain_of(word datatype);
