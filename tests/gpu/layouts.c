/* Compiles only if the recorder's own declarations agree with NVIDIA's headers. */
#include "gpu/cuda/cupti_abi.h"

#include <cupti.h>

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours);
#define FIELD(Ours, ours, Theirs, theirs)                                                                    \
    SAME(offsetof(struct Ours, ours), offsetof(Theirs, theirs))                                              \
    SAME(sizeof((struct Ours *)0)->ours, sizeof((Theirs *)0)->theirs)
#define ON_STREAM(Ours, Theirs) FIELD(Ours, context, Theirs, contextId) FIELD(Ours, stream, Theirs, streamId)
#define TIMED(Ours, Theirs) FIELD(Ours, start, Theirs, start) FIELD(Ours, end, Theirs, end)
#define WORK(Ours, Theirs, correlation)                                                                      \
    ON_STREAM(Ours, Theirs) TIMED(Ours, Theirs) FIELD(Ours, device, Theirs, deviceId)                        \
        FIELD(Ours, correlation, Theirs, correlationId)
#define COPY(Theirs, correlation) WORK(copy_activity, Theirs, correlation) FIELD(copy_activity, bytes, Theirs, bytes)
#define KERNEL(Theirs) WORK(kernel_activity, Theirs, correlation) FIELD(kernel_activity, name, Theirs, name)

KERNEL(CUpti_ActivityKernel9)
COPY(CUpti_ActivityMemcpy5, correlation)
COPY(CUpti_ActivityMemcpy6, correlation)
COPY(CUpti_ActivityMemset4, correlation)
COPY(CUpti_ActivityMemcpyPtoP4, peer_correlation)
FIELD(copy_activity, copy_kind, CUpti_ActivityMemcpy6, copyKind)
FIELD(copy_activity, runtime_correlation, CUpti_ActivityMemcpy6, runtimeCorrelationId)
TIMED(api_activity, CUpti_ActivityAPI)
FIELD(api_activity, id, CUpti_ActivityAPI, cbid)
FIELD(api_activity, thread, CUpti_ActivityAPI, threadId)
FIELD(api_activity, correlation, CUpti_ActivityAPI, correlationId)
ON_STREAM(sync_activity, CUpti_ActivitySynchronization2)
FIELD(sync_activity, correlation, CUpti_ActivitySynchronization2, correlationId)
FIELD(sync_activity, recording, CUpti_ActivitySynchronization2, cudaEventSyncId)
ON_STREAM(event_activity, CUpti_ActivityCudaEvent2)
FIELD(event_activity, correlation, CUpti_ActivityCudaEvent2, correlationId)
FIELD(event_activity, recording, CUpti_ActivityCudaEvent2, cudaEventSyncId)
FIELD(callback_data, site, CUpti_CallbackData, callbackSite)
FIELD(callback_data, parameters, CUpti_CallbackData, functionParams)
FIELD(callback_data, correlation, CUpti_CallbackData, correlationId)

SAME(PROFILER_TAKEN, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
SAME(offsetof(cuMemcpyDtoHAsync_v2_params, srcDevice), 8)
SAME(offsetof(cudaMemcpyPeerAsync_v4000_params, src), 16)
SAME(offsetof(cuMemcpyBatchAsync_params, count), 24)

/* The recorder also lists calls that CUDA 12 does not have. */
#if CUPTI_API_VERSION >= 130000
KERNEL(CUpti_ActivityKernel10)
#define NUMBERED(domain, name, id, ...) SAME(id, CUPTI_##domain##_TRACE_CBID_##name)
WATCHED_CALLS(NUMBERED)
MUTED_CALLS(NUMBERED)
#endif
