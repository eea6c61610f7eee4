/* The functions of HIP that launch work or wait for it. Each also goes by its name and "_spt".
 *
 * The parameters have a letter each, up to the last that is read:
 *   t, s  the target and the source of a contiguous copy    n  a factor of the size in bytes
 *   q     the stream (without it, the default one)          c  a configuration that holds the stream
 *   e     an event, which is awaited or else recorded       k  a hipMemcpyKind
 *   w, i  eight bytes, or at most four, of anything else */
#pragma once

#include "gpu/format.h"

static const struct hip_function {
    const char *name, *parameters;
    enum gpu_call_kind kind;
    enum gpu_direction direction; /* if the name gives it */
    unsigned element_bytes;       /* if not 1 */
} hip_functions[] = {
#define FUNCTION(name_, kind_, parameters_, ...)                                                             \
    {.name = #name_, .kind = CALL_##kind_, .parameters = parameters_, __VA_ARGS__}
    FUNCTION(hipLaunchKernel, LAUNCH, "wiiiiiiwwq"),
    FUNCTION(hipExtLaunchKernel, LAUNCH, "wiiiiiiwwqwe"),
    FUNCTION(hipLaunchCooperativeKernel, LAUNCH, "wiiiiiiwiq"),
    FUNCTION(hipLaunchKernelExC, LAUNCH, "c"),
    FUNCTION(hipDrvLaunchKernelEx, LAUNCH, "c"),
    FUNCTION(hipModuleLaunchKernel, LAUNCH, "wiiiiiiiq"),
    FUNCTION(hipModuleLaunchCooperativeKernel, LAUNCH, "wiiiiiiiq"),
    FUNCTION(hipExtModuleLaunchKernel, LAUNCH, "wiiiiiiwqwwwe"),
    FUNCTION(hipHccModuleLaunchKernel, LAUNCH, "wiiiiiiwqwwwe"),
    FUNCTION(hipGraphLaunch, GRAPH_LAUNCH, "wq"),

    FUNCTION(hipMemcpy, BLOCKING_COPY, "tsnk"),
    FUNCTION(hipMemcpyWithStream, BLOCKING_COPY, "tsnkq"),
    FUNCTION(hipMemcpyAsync, COPY, "tsnkq"),
    FUNCTION(hipMemcpyHtoD, BLOCKING_COPY, "tsn", .direction = COPY_TO_DEVICE),
    FUNCTION(hipMemcpyHtoDAsync, COPY, "tsnq", .direction = COPY_TO_DEVICE),
    FUNCTION(hipMemcpyDtoH, BLOCKING_COPY, "tsn", .direction = COPY_TO_HOST),
    FUNCTION(hipMemcpyDtoHAsync, COPY, "tsnq", .direction = COPY_TO_HOST),
    FUNCTION(hipMemcpyDtoD, BLOCKING_COPY, "tsn", .direction = COPY_ON_DEVICES),
    FUNCTION(hipMemcpyDtoDAsync, COPY, "tsnq", .direction = COPY_ON_DEVICES),
    FUNCTION(hipMemcpyPeer, BLOCKING_COPY, "tisin", .direction = COPY_ON_DEVICES),
    FUNCTION(hipMemcpyPeerAsync, COPY, "tisinq", .direction = COPY_ON_DEVICES),
    FUNCTION(hipMemcpyToSymbol, BLOCKING_COPY, "wsnwk"),
    FUNCTION(hipMemcpyToSymbolAsync, COPY, "wsnwkq"),
    FUNCTION(hipMemcpyFromSymbol, BLOCKING_COPY, "twnwk"),
    FUNCTION(hipMemcpyFromSymbolAsync, COPY, "twnwkq"),
    FUNCTION(hipMemcpy2D, BLOCKING_COPY, "wwwwnnk"),
    FUNCTION(hipMemcpy2DAsync, COPY, "wwwwnnkq"),
    FUNCTION(hipMemcpyParam2D, BLOCKING_COPY, ""),
    FUNCTION(hipMemcpyParam2DAsync, COPY, "wq"),
    FUNCTION(hipMemcpy3D, BLOCKING_COPY, ""),
    FUNCTION(hipMemcpy3DAsync, COPY, "wq"),
    FUNCTION(hipDrvMemcpy3D, BLOCKING_COPY, ""),
    FUNCTION(hipDrvMemcpy3DAsync, COPY, "wq"),

    FUNCTION(hipMemset, MEMSET, "win"),
    FUNCTION(hipMemsetAsync, MEMSET, "winq"),
    FUNCTION(hipMemsetD8, MEMSET, "win"),
    FUNCTION(hipMemsetD8Async, MEMSET, "winq"),
    FUNCTION(hipMemsetD16, MEMSET, "win", .element_bytes = 2),
    FUNCTION(hipMemsetD16Async, MEMSET, "winq", .element_bytes = 2),
    FUNCTION(hipMemsetD32, MEMSET, "win", .element_bytes = 4),
    FUNCTION(hipMemsetD32Async, MEMSET, "winq", .element_bytes = 4),
    FUNCTION(hipMemset2D, MEMSET, "wwinn"),
    FUNCTION(hipMemset2DAsync, MEMSET, "wwinnq"),
    FUNCTION(hipMemset3D, MEMSET, "wwwwinnn"),
    FUNCTION(hipMemset3DAsync, MEMSET, "wwwwinnnq"),

    FUNCTION(hipEventRecord, EVENT_RECORD, "eq"),
    FUNCTION(hipEventRecordWithFlags, EVENT_RECORD, "eq"),
    FUNCTION(hipStreamWaitEvent, STREAM_WAIT, "qe"),
    FUNCTION(hipStreamSynchronize, STREAM_SYNC, "q"),
    FUNCTION(hipEventSynchronize, EVENT_SYNC, "e"),
    FUNCTION(hipDeviceSynchronize, DEVICE_SYNC, ""),
#undef FUNCTION
};
