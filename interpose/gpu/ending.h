/* Notes in the rank's own file what a reader should find of the GPU, whether or not MPI comes to its end. */
#pragma once

#include "trace/log.h"

/* At the start of an MPI call, now and then. `now` is in ticks. */
void gpu_take_stock(struct log *log, uint64_t now);
/* Writes out the GPU's records too. `log` is that of the thread that ended it. */
void gpu_mpi_ended(struct log *log);
