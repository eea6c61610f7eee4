/* The little of CUPTI's interface that the recorder uses, declared here so that building needs no CUDA.
 * It holds for CUDA 12 and 13; tests/gpu/layouts.c compares it with NVIDIA's headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { PROFILER_TAKEN = 39, SYSTEM_THREAD_IDS = 1, FLUSH_FORCED = 1, API_ENTER = 0 };
enum { DOMAIN_DRIVER = 1, DOMAIN_RUNTIME = 2 };
/* CUDA 12.8 made sync and event records longer, and 13.0 numbers its versions afresh. */
enum { VERSION_12_0 = 18, VERSION_12_8 = 26, VERSION_13_0 = 130000, VERSION_14_0 = 140000 };

enum activity_kind {
    ACTIVITY_MEMCPY = 1,
    ACTIVITY_MEMSET = 2,
    ACTIVITY_DRIVER = 4,
    ACTIVITY_RUNTIME = 5,
    ACTIVITY_CONCURRENT_KERNEL = 10, /* plain KERNEL, 3, would make kernels run one at a time */
    ACTIVITY_PEER_MEMCPY = 22,
    ACTIVITY_CUDA_EVENT = 36,
    ACTIVITY_SYNCHRONIZATION = 38,
};

/* The leading fields of each record, which no release has moved. */
struct kernel_activity {
    uint32_t kind, unused_4[3];
    uint64_t start, end, unused_32;
    uint32_t device, context, stream, unused_52[10], correlation;
    uint64_t unused_96;
    const char *name;
};

/* A memset has the same fields, up to the correlation. */
struct copy_activity {
    uint32_t kind;
    uint8_t copy_kind, unused_5[3];
    uint64_t bytes, start, end;
    uint32_t device, context, stream, correlation, runtime_correlation, unused_52[2], peer_correlation;
};

struct api_activity {
    uint32_t kind, id;
    uint64_t start, end;
    uint32_t process, thread, correlation;
};

struct sync_activity {
    uint32_t kind, type;
    uint64_t start, end;
    uint32_t correlation, context, stream, event;
    uint64_t recording; /* from 12.8 */
};

struct event_activity {
    uint32_t kind, correlation, context, stream, unused_16[8];
    uint64_t recording; /* from 12.8 */
};

struct callback_data {
    uint32_t site;
    const char *function;
    const uintptr_t *parameters;
    void *unused_24[5];
    uint32_t correlation;
};

/* What is wanted of a call as it is made. */
enum interest {
    LAUNCHES = 1,
    SYNCS = 2,
    COPIES = 4,          /* its parameters start with target, source */
    COPIES_TO_PEER = 8,  /* target, its device, source */
    COPIES_A_BATCH = 16, /* targets, sources, sizes, count */
    RESETS = 32,
    QUEUES_OTHER_WORK = 64,
};

/* X(domain, name in NVIDIA's list of identifiers, identifier, interest) */
#define WATCHED_CALLS(X)                                                                                     \
    X(RUNTIME, cudaLaunchKernel_v7000, 211, LAUNCHES)                                                        \
    X(RUNTIME, cudaLaunchKernel_ptsz_v7000, 214, LAUNCHES)                                                   \
    X(RUNTIME, cudaLaunchKernelExC_v11060, 430, LAUNCHES)                                                    \
    X(RUNTIME, cudaLaunchKernelExC_ptsz_v11060, 431, LAUNCHES)                                               \
    X(RUNTIME, __cudaLaunchKernel_v13000, 505, LAUNCHES)                                                     \
    X(RUNTIME, __cudaLaunchKernel_ptsz_v13000, 506, LAUNCHES)                                                \
    X(DRIVER, cuLaunchKernel, 307, LAUNCHES)                                                                 \
    X(DRIVER, cuLaunchKernel_ptsz, 442, LAUNCHES)                                                            \
    X(DRIVER, cuLaunchKernelEx, 652, LAUNCHES)                                                               \
    X(DRIVER, cuLaunchKernelEx_ptsz, 653, LAUNCHES)                                                          \
    X(RUNTIME, cudaStreamSynchronize_v3020, 131, SYNCS)                                                      \
    X(RUNTIME, cudaEventSynchronize_v3020, 137, SYNCS)                                                       \
    X(RUNTIME, cudaDeviceSynchronize_v3020, 165, SYNCS)                                                      \
    X(RUNTIME, cudaStreamSynchronize_ptsz_v7000, 239, SYNCS)                                                 \
    X(DRIVER, cuCtxSynchronize, 17, SYNCS)                                                                   \
    X(DRIVER, cuEventSynchronize, 121, SYNCS)                                                                \
    X(DRIVER, cuStreamSynchronize, 126, SYNCS)                                                               \
    X(DRIVER, cuStreamSynchronize_ptsz, 440, SYNCS)                                                          \
    X(DRIVER, cuCtxSynchronize_v2, 800, SYNCS)                                                               \
    X(RUNTIME, cudaMemcpy_v3020, 31, COPIES | SYNCS)                                                         \
    X(RUNTIME, cudaMemcpy_ptds_v7000, 215, COPIES | SYNCS)                                                   \
    X(DRIVER, cuMemcpyHtoD_v2, 276, COPIES | SYNCS)                                                          \
    X(DRIVER, cuMemcpyDtoH_v2, 278, COPIES | SYNCS)                                                          \
    X(DRIVER, cuMemcpyDtoD_v2, 280, COPIES | SYNCS)                                                          \
    X(DRIVER, cuMemcpy, 305, COPIES | SYNCS)                                                                 \
    X(DRIVER, cuMemcpyHtoD_v2_ptds, 397, COPIES | SYNCS)                                                     \
    X(DRIVER, cuMemcpyDtoH_v2_ptds, 398, COPIES | SYNCS)                                                     \
    X(DRIVER, cuMemcpyDtoD_v2_ptds, 399, COPIES | SYNCS)                                                     \
    X(DRIVER, cuMemcpy_ptds, 408, COPIES | SYNCS)                                                            \
    X(RUNTIME, cudaMemcpyAsync_v3020, 41, COPIES)                                                            \
    X(RUNTIME, cudaMemcpyAsync_ptsz_v7000, 225, COPIES)                                                      \
    X(DRIVER, cuMemcpyHtoDAsync_v2, 277, COPIES)                                                             \
    X(DRIVER, cuMemcpyDtoHAsync_v2, 279, COPIES)                                                             \
    X(DRIVER, cuMemcpyDtoDAsync_v2, 281, COPIES)                                                             \
    X(DRIVER, cuMemcpyAsync, 306, COPIES)                                                                    \
    X(DRIVER, cuMemcpyAsync_ptsz, 418, COPIES)                                                               \
    X(DRIVER, cuMemcpyHtoDAsync_v2_ptsz, 421, COPIES)                                                        \
    X(DRIVER, cuMemcpyDtoHAsync_v2_ptsz, 422, COPIES)                                                        \
    X(DRIVER, cuMemcpyDtoDAsync_v2_ptsz, 423, COPIES)                                                        \
    X(RUNTIME, cudaMemcpyPeer_v4000, 160, COPIES_TO_PEER)                                                    \
    X(RUNTIME, cudaMemcpyPeerAsync_v4000, 161, COPIES_TO_PEER)                                               \
    X(DRIVER, cuMemcpyPeer, 318, COPIES_TO_PEER)                                                             \
    X(DRIVER, cuMemcpyPeerAsync, 319, COPIES_TO_PEER)                                                        \
    X(DRIVER, cuMemcpyBatchAsync, 776, COPIES_A_BATCH)                                                       \
    X(DRIVER, cuMemcpyBatchAsync_v2, 796, COPIES_A_BATCH)                                                    \
    X(RUNTIME, cudaMemcpy2DAsync_v3020, 44, QUEUES_OTHER_WORK)                                               \
    X(RUNTIME, cudaMemsetAsync_v3020, 51, QUEUES_OTHER_WORK)                                                 \
    X(RUNTIME, cudaGraphLaunch_v10000, 311, QUEUES_OTHER_WORK)                                               \
    X(DRIVER, cuMemsetD8Async, 216, QUEUES_OTHER_WORK)                                                       \
    X(DRIVER, cuMemcpy2DAsync_v2, 289, QUEUES_OTHER_WORK)                                                    \
    X(DRIVER, cuGraphLaunch, 514, QUEUES_OTHER_WORK)                                                         \
    X(RUNTIME, cudaDeviceReset_v3020, 164, RESETS)

/* MPI libraries make these in their polling loops, and each would be a record. */
#define MUTED_CALLS(X)                                                                                       \
    X(RUNTIME, cudaGetLastError_v3020, 10)                                                                   \
    X(RUNTIME, cudaPeekAtLastError_v3020, 11)                                                                \
    X(RUNTIME, cudaGetDevice_v3020, 17)                                                                      \
    X(RUNTIME, cudaStreamQuery_v3020, 132)                                                                   \
    X(RUNTIME, cudaEventQuery_v3020, 138)                                                                    \
    X(RUNTIME, cudaPointerGetAttributes_v4000, 151)                                                          \
    X(DRIVER, cuEventQuery, 120)                                                                             \
    X(DRIVER, cuStreamQuery, 125)                                                                            \
    X(DRIVER, cuCtxGetCurrent, 304)                                                                          \
    X(DRIVER, cuPointerGetAttribute, 310)                                                                    \
    X(DRIVER, cuPointerGetAttributes, 450)
