/* What the launcher tells a process before MPI starts. The Python side asks these too. */
#pragma once

#include "core/base.h"

/* This process's rank, or -1 outside a launcher. */
EXPORT int overlaptrace_launcher_rank(void);
/* The variable that holds it, or NULL. */
EXPORT const char *overlaptrace_launcher_variable(void);
/* How many ranks were launched with it, or 0 if unknown. */
EXPORT int overlaptrace_launcher_size(void);
/* The same number in all ranks of one MPI_COMM_WORLD, and another in the next; 0 if unknown. */
EXPORT uint64_t overlaptrace_launcher_world(void);
