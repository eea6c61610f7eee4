/* Named ranges of a thread's time. overlaptrace.region calls these; they do nothing before MPI starts. */
#pragma once

#include "core/base.h"

/* A number for the name, or 0 while nothing is being recorded. Callers keep it. */
EXPORT uint32_t overlaptrace_region_name(const char *name);
EXPORT void overlaptrace_region_begin(uint32_t name);
EXPORT void overlaptrace_region_end(void);
