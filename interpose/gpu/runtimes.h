/* Which GPU runtimes are in the process, and what CUDA's says of a pointer. */
#pragma once

#include "trace/format.h"

enum gpu_runtime {
    RUNTIME_CUDA = 1,
    RUNTIME_HIP = 2,
    RUNTIME_LEVEL_ZERO = 4,
    RUNTIME_HSA = 8,
    RUNTIME_OTHER = 16
};

/* Those that may have handed out memory. A runtime is never taken off. */
INTERNAL extern atomic_uint gpu_runtimes;
extern atomic_bool cuda_started;

/* Looks among the objects loaded since the last call. */
void runtimes_notice(void);
/* From the driver's own start-up on, it may be asked about pointers. */
void runtimes_cuda_starting(bool by_mpi);
/* True while only MPI has started CUDA, as UCX does on loading, and no context has been seen. */
extern atomic_bool cuda_is_mpis_alone;
/* Call it only while that holds. */
void runtimes_look_for_context(void);
/* False if no runtime but CUDA can have handed out memory. */
bool runtimes_have_others_started(void);
/* MEMORY_HOST for a pointer that CUDA does not know, and MEMORY_UNKNOWN if it cannot be asked. */
enum memory_kind cuda_memory_kind(word address);
