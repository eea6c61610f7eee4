/* What the recorder uses of rocprofiler-sdk 0.4 to 1.x, of HIP and of HSA. A structure that the vendor makes
 * stops here at the last field that is read. Every function returns 0 for success. */
#pragma once

#include "core/base.h"

/* 10000 * major + 100 * minor + patch. ROCm 6.2 has 0.4, and 7.0 has 1.0. Between 0.7 and 1.0, which no ROCm
 * had, the callback record changed. */
enum { SDK_0_4 = 400, SDK_0_7 = 700, SDK_1_0 = 10000, SDK_2_0 = 20000 };

/* Kinds of callback. Unlike the kinds of buffer, they have kept their numbers. */
enum { TRACE_HIP_CALLS = 5, TRACE_CODE_OBJECTS = 10, TRACE_DISPATCHES = 12, TRACE_COPIES = 13 };
enum { PHASE_NONE, PHASE_ENTER, PHASE_EXIT };
enum { KERNEL_SYMBOL_REGISTERED = 2 };
enum { DISPATCH_ENQUEUED = 1, DISPATCH_COMPLETE };
enum { SDK_HOST_TO_HOST = 1, SDK_HOST_TO_DEVICE, SDK_DEVICE_TO_HOST, SDK_DEVICE_TO_DEVICE };
enum { AGENT_VERSION = 1, AGENT_IS_GPU = 2 };
enum { REGISTER_FOUND_NO_TOOLS = 1 };

struct sdk_event {
    int32_t kind, operation, phase;
    const void *payload;
};

/* A callback gets one of these by value. */
struct sdk_record_0 {
    uint64_t context, thread, correlation[2];
    struct sdk_event event;
};

struct sdk_record_1 {
    uint64_t context, thread, correlation[3];
    struct sdk_event event;
};

struct sdk_hip_call {
    uint64_t size;
    char arguments[]; /* as a structure of the function's parameters */
};

struct sdk_kernel_symbol {
    uint64_t size, kernel, code_object;
    const char *name;
};

struct sdk_dispatch {
    uint64_t size, start, end, info_size, agent, queue, kernel;
};

struct sdk_copy {
    uint64_t size, start, end, target_agent, source_agent, bytes;
    word target, source; /* only if `size` reaches them */
};

struct sdk_agent {
    uint64_t size, id;
    int32_t type;
};

struct sdk_tool {
    size_t size;
    int (*initialize)(void *finalize_early, void *data);
    void (*finalize)(void *data);
    void *data;
};

enum { HIP_NULL_STREAM, HIP_LEGACY_STREAM, HIP_PER_THREAD_STREAM };
enum { HIP_HOST_TO_HOST, HIP_HOST_TO_DEVICE, HIP_DEVICE_TO_HOST, HIP_DEVICE_TO_DEVICE };
enum { HIP_UNREGISTERED, HIP_PINNED, HIP_DEVICE, HIP_MANAGED };

struct hip_pointer_attributes {
    int type, device;
    void *on_device, *on_host;
    int is_managed;
    unsigned flags;
};

/* hipLaunchConfig_t and HIP_LAUNCH_CONFIG alike. */
struct hip_launch_configuration {
    uint32_t shape[8];
    word stream;
};

enum { HSA_VERSION_MAJOR = 0, HSA_NOT_INITIALIZED = 0x100b };
enum { HSA_FOREIGN = 0, HSA_LOCKED = 2 }; /* types of pointer */

/* HSA fills in no more than `size` bytes. */
struct hsa_pointer_info {
    uint32_t size;
    int32_t type;
};
