/* Which GPU runtimes are in the process, and what their back ends say. */
#pragma once

#include "trace/format.h"

enum gpu_runtime {
    RUNTIME_CUDA = 1,
    RUNTIME_HIP = 2,
    RUNTIME_LEVEL_ZERO = 4,
    RUNTIME_HSA = 8,
    RUNTIME_OPENCL = 16
};

/* Those that may have handed out memory. A runtime is never taken off. */
INTERNAL extern atomic_uint gpu_runtimes;

/* As each library is initialised, for a runtime that has no way to load a tool. */
void runtimes_notice_load(void);
/* Looks among the objects loaded since this thread's last call. False if there are none. */
bool runtimes_notice(void);
/* MEMORY_HOST for a pointer that is surely no runtime's, and MEMORY_UNKNOWN if one cannot say. */
enum memory_kind runtimes_memory_kind(word address);
/* Why work may have run that no back end saw, and what to do; else NULL. */
const char *runtimes_unrecorded(void);
