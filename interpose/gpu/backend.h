/* What a vendor's back end gives the recorder, and what they all share. Each has a folder of its own, loads
 * its vendor's libraries at run time, and writes the records of format.h. */
#pragma once

#include "core/base.h"
#include "gpu/format.h"
#include "trace/format.h"

/* None of these is called until one of `runtimes` is in the process, and none may start that runtime. */
struct gpu_backend {
    unsigned runtimes; /* of enum gpu_runtime */
    /* Called by any thread, at the start of an MPI call, every few milliseconds. It may be NULL. */
    void (*look)(void);
    /* MEMORY_HOST for a pointer that is surely not the runtime's, and MEMORY_UNKNOWN if it may be. */
    enum memory_kind (*memory_kind)(word address);
    /* Now and then, and when MPI ends: why work may have run that this back end never saw, and what to do;
     * else NULL. */
    const char *(*unrecorded)(void);
};

extern const struct gpu_backend cuda_backend, opencl_backend, level_zero_backend, hip_backend;

#define IF_UNUSED "; if the program computes on no GPU, set OVERLAPTRACE_GPU=unused"

/* A bit for each source that has started or given up, so that a reader knows to expect the file. */
extern atomic_uint sources_in_use;

/* `read_clock` gives the clock of the source's times, and returns 0 for success. With NULL, they are on
 * CLOCK_MONOTONIC. `collect`, if any, is asked at each turn for the records that the source holds; with
 * `last`, for all of them. */
void backend_started(enum gpu_source source, uint64_t version, int (*read_clock)(uint64_t *),
                     void (*collect)(bool last));
/* The job goes on, and the report gives the problem as the reason why GPU data is absent. */
void backend_gives_up(enum gpu_source source, const char *problem);

uint32_t new_correlation(void);
/* A GPU_HOST_CALL that starts now, on this thread, with a new correlation. Fill in its stream and addresses.
 */
struct gpu_record host_call_begin(enum gpu_source source, enum gpu_call_kind kind, const char *function);
void host_call_end(struct gpu_record call);
