/* What CUDA's driver is asked, with or without CUPTI. */
#pragma once

#include "core/base.h"

/* From the driver's own start-up on, it may be asked about pointers. */
void driver_starting(bool by_mpi);
/* True while only MPI has started CUDA, as UCX does on loading, and no context has been seen. */
extern atomic_bool cuda_is_mpis_alone;
/* Does nothing unless that holds. */
void driver_look_for_context(void);
