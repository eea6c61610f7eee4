/* What the launcher tells a process before MPI starts. `overlaptrace run` calls these too. */
#pragma once

#include "core/base.h"

/* This process's rank, or -1 outside a launcher. */
EXPORT int overlaptrace_launcher_rank(void);
/* How many ranks were launched with it, or 0 if unknown. */
int launcher_size(void);
/* The same number in all ranks of one MPI_COMM_WORLD, and another in the next; 0 if unknown. */
EXPORT uint64_t overlaptrace_launcher_world(void);
