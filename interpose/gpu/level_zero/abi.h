/* What the recorder uses of Level Zero's loader. tests/level_zero/test_abi.py compares it with the headers.
 */
#pragma once

#include "core/base.h"

enum { ZE_INIT_FLAG_GPU_ONLY = 1, ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS = 1, ZE_API_VERSION_1_3 = 0x10003 };
enum { ZEL_STRUCTURE_TYPE_TRACER_EXP_DESC = 1, ZEL_REGISTER_PROLOGUE = 0, ZEL_REGISTER_EPILOGUE = 1 };

struct zel_tracer_desc {
    int stype;
    const void *pNext;
    void *pUserData;
};

struct ze_command_queue_desc {
    int stype;
    const void *pNext;
    uint32_t ordinal, index, flags;
    int mode, priority;
};

/* A callback is given a pointer to each of the function's arguments. */
typedef void tracer_callback(void *const *arguments, int result, void *user_data, void **call_data);

/* Where a function has each of its arguments, counted from 1. A list of handles follows its length. */
struct positions {
    uint8_t on; /* the list, queue, event, fence, device or context that the call is about */
    uint8_t target, source, signal, waits, lists, timeout;
    uint8_t device, devices, description, bytes, address, made;
};

/* clang-format off */
/* Each function without its "ze", what the recorder does with it, the kind of call or memory, and positions. */
#define TRACED_FUNCTIONS(X) \
    X(DeviceGet, numbering, 0, .devices = 2) \
    X(ContextCreate, preparing, 0, .made = 3) \
    X(ContextCreateEx, preparing, 0, .made = 5) \
    X(EventPoolCreate, preparing, 0, .made = 5) \
    X(CommandQueueCreate, making_stream, 0, .device = 2, .description = 3, .made = 4) \
    X(CommandListCreateImmediate, making_stream, 0, .device = 2, .description = 3, .made = 4) \
    X(CommandListCreate, making_list, 0, .made = 4) \
    X(CommandListReset, resetting, 0, .on = 1) \
    X(CommandListDestroy, destroying, 0, .on = 1) \
    X(CommandQueueDestroy, destroying, 0, .on = 1) \
    X(EventDestroy, destroying, 0, .on = 1) \
    X(FenceDestroy, destroying, 0, .on = 1) \
    X(CommandListAppendLaunchKernel, submitting, CALL_LAUNCH, .on = 1, .signal = 4, .waits = 5) \
    X(CommandListAppendLaunchCooperativeKernel, submitting, CALL_LAUNCH, .on = 1, .signal = 4, .waits = 5) \
    X(CommandListAppendLaunchKernelIndirect, submitting, CALL_LAUNCH, .on = 1, .signal = 4, .waits = 5) \
    X(CommandListAppendLaunchMultipleKernelsIndirect, submitting, CALL_LAUNCH, .on = 1, .signal = 6, .waits = 7) \
    X(CommandListAppendLaunchKernelWithParameters, submitting, CALL_LAUNCH, .on = 1, .signal = 5, .waits = 6) \
    X(CommandListAppendLaunchKernelWithArguments, submitting, CALL_LAUNCH, .on = 1, .signal = 7, .waits = 8) \
    X(CommandListAppendGraphExt, submitting, CALL_GRAPH_LAUNCH, .on = 1, .signal = 4, .waits = 5) \
    X(CommandListAppendMemoryCopy, submitting, CALL_COPY, .on = 1, .target = 2, .source = 3, .signal = 5, .waits = 6) \
    X(CommandListAppendMemoryCopyWithParameters, submitting, CALL_COPY, .on = 1, .target = 2, .source = 3, .signal = 6, .waits = 7) \
    X(CommandListAppendMemoryCopyFromContext, submitting, CALL_COPY, .on = 1, .target = 2, .source = 4, .signal = 6, .waits = 7) \
    X(CommandListAppendMemoryCopyRegion, submitting, CALL_COPY, .on = 1, .signal = 10, .waits = 11) \
    X(CommandListAppendMemoryFill, submitting, CALL_MEMSET, .on = 1, .signal = 6, .waits = 7) \
    X(CommandListAppendMemoryFillWithParameters, submitting, CALL_MEMSET, .on = 1, .signal = 7, .waits = 8) \
    X(CommandListAppendBarrier, submitting, CALL_EVENT_RECORD, .on = 1, .signal = 2, .waits = 3) \
    X(CommandListAppendSignalEvent, submitting, CALL_EVENT_RECORD, .on = 1, .signal = 2) \
    X(CommandListAppendWaitOnEvents, submitting, CALL_STREAM_WAIT, .on = 1, .waits = 2) \
    X(CommandQueueExecuteCommandLists, submitting, CALL_GRAPH_LAUNCH, .on = 1, .lists = 2, .signal = 4) \
    X(CommandListImmediateAppendCommandListsExp, submitting, CALL_GRAPH_LAUNCH, .on = 1, .lists = 2, .signal = 4, .waits = 5) \
    X(CommandListImmediateAppendCommandListsWithParameters, submitting, CALL_GRAPH_LAUNCH, .on = 1, .lists = 2, .signal = 5, .waits = 6) \
    X(CommandQueueSynchronize, syncing, CALL_STREAM_SYNC, .on = 1, .timeout = 2) \
    X(CommandListHostSynchronize, syncing, CALL_STREAM_SYNC, .on = 1, .timeout = 2) \
    X(EventHostSynchronize, syncing, CALL_EVENT_SYNC, .on = 1, .timeout = 2) \
    X(FenceHostSynchronize, syncing, CALL_EVENT_SYNC, .on = 1, .timeout = 2) \
    X(DeviceSynchronize, syncing, CALL_DEVICE_SYNC, .on = 1) \
    X(MemAllocHost, allocating, MEMORY_PINNED, .on = 1, .bytes = 3, .made = 5) \
    X(MemAllocDevice, allocating, MEMORY_DEVICE, .on = 1, .bytes = 3, .made = 6) \
    X(MemAllocShared, allocating, MEMORY_MANAGED, .on = 1, .bytes = 4, .made = 7) \
    X(MemOpenIpcHandle, allocating, MEMORY_DEVICE, .on = 1, .made = 5) \
    X(VirtualMemReserve, allocating, MEMORY_UNKNOWN, .on = 1, .bytes = 3, .made = 4) \
    X(MemFree, freeing, 0, .address = 2) \
    X(MemFreeExt, freeing, 0, .address = 3) \
    X(MemCloseIpcHandle, freeing, 0, .address = 2) \
    X(VirtualMemFree, freeing, 0, .address = 2) \
    X(ContextDestroy, freeing_all, 0, .on = 1)
/* clang-format on */
