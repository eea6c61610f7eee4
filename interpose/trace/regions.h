/* Named ranges of a thread's time. These do nothing before MPI starts. */
#pragma once

#include "core/base.h"

/* For overlaptrace.region: a number for the name, or 0 while nothing is being recorded. Callers keep it. */
EXPORT uint32_t overlaptrace_region_name(const char *name);
EXPORT void overlaptrace_region_begin(uint32_t name);
EXPORT void overlaptrace_region_end(void);

/* For compiled programs. The name ends at a null or after `most_bytes`. */
__attribute__((used)) void regions_mark(int begins, const char *name, size_t most_bytes);
