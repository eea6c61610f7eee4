/* When MPI ends: writes out the GPU's records, and notes in the rank's own file what a reader should find. */
#pragma once

#include "trace/log.h"

/* `log` is that of the thread that ended it. */
void gpu_mpi_ended(struct log *log);
