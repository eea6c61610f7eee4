/* What a thread that calls MPI finds out for itself, at the moments when it reads its CPU clock anyway. */
#pragma once

#include "core/base.h"

/* `leaving` is true at the end of a slow call, and false on the way into any. */
void caller_take_stock(uint64_t cpu_ns, bool leaving);
/* Writes out what the calling thread still holds. */
void caller_finish(void);
