/* A stand-in for libcupti. Its functions and records have the types of NVIDIA's headers.
 * DOUBLE_CUPTI makes it misbehave: "taken", "drops", "untimed" or "stolen". */
#define _GNU_SOURCE
#include "double.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel10 kernel_record;
#else
typedef CUpti_ActivityKernel9 kernel_record;
#endif

enum { IDS = 1024, JUNK = 0x5a };

static CUpti_CallbackFunc callback;
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;
static char kinds[CUPTI_ACTIVITY_KIND_COUNT], subscribed[3][IDS], muted[3][IDS];
static const char *names[3][IDS];
static CUpti_ActivityThreadIdType thread_ids;
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *buffer;
static size_t capacity, used, dropped;
static uint64_t complete_at;

static int misbehaves(const char *how)
{
    return getenv("DOUBLE_CUPTI") && !strcmp(getenv("DOUBLE_CUPTI"), how);
}

static size_t size_of(CUpti_ActivityKind kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return sizeof(kernel_record);
    case CUPTI_ACTIVITY_KIND_MEMCPY: return sizeof(CUpti_ActivityMemcpy6);
    case CUPTI_ACTIVITY_KIND_MEMCPY2: return sizeof(CUpti_ActivityMemcpyPtoP4);
    case CUPTI_ACTIVITY_KIND_MEMSET: return sizeof(CUpti_ActivityMemset4);
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION: return sizeof(CUpti_ActivitySynchronization2);
    case CUPTI_ACTIVITY_KIND_CUDA_EVENT: return sizeof(CUpti_ActivityCudaEvent2);
    default: return sizeof(CUpti_ActivityAPI);
    }
}

static void hand_over(void)
{
    if (buffer && !misbehaves("stolen"))
        complete_buffer(NULL, 0, buffer, capacity, used);
    buffer = NULL;
}

/* The fields that are not set hold junk, so that reading a wrong one shows. */
static void *add(CUpti_ActivityKind kind)
{
    if (used + size_of(kind) > capacity)
        hand_over();
    if (!buffer) {
        request_buffer(&buffer, &capacity, &(size_t){0});
        used = 0;
    }
    CUpti_Activity *record = memset(buffer + used, JUNK, size_of(kind));
    used += size_of(kind);
    record->kind = kind;
    return record;
}

#define ADD(Type)                                                                                            \
    Type *record = add(activity->kind);                                                                      \
    record->correlationId = activity->correlation, record->contextId = 1, record->streamId = activity->stream
#define ADD_TIMED(Type) ADD(Type), record->start = activity->start, record->end = activity->end
#define ADD_WORK(Type) ADD_TIMED(Type), record->deviceId = 0

static void report(const struct activity *activity)
{
    if (!kinds[activity->kind])
        return;
    pthread_mutex_lock(&held);
    complete_at = activity->end > complete_at ? activity->end : complete_at;
    if (activity->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
        ADD_WORK(kernel_record), record->name = activity->name;
        if (misbehaves("untimed") && strstr(activity->name, "nccl"))
            record->start = record->end = 0;
    } else if (activity->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
        ADD_WORK(CUpti_ActivityMemcpy6), record->bytes = activity->bytes, record->copyKind = activity->type;
        record->runtimeCorrelationId = 0;
    } else if (activity->kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
        ADD_WORK(CUpti_ActivityMemcpyPtoP4), record->bytes = activity->bytes,
                                             record->copyKind = activity->type;
    } else if (activity->kind == CUPTI_ACTIVITY_KIND_MEMSET && misbehaves("drops")) {
        dropped++;
    } else if (activity->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
        ADD_WORK(CUpti_ActivityMemset4), record->bytes = activity->bytes;
    } else if (activity->kind == CUPTI_ACTIVITY_KIND_SYNCHRONIZATION) {
        ADD_TIMED(CUpti_ActivitySynchronization2), record->type = activity->type;
        record->cudaEventSyncId = activity->recording;
    } else {
        ADD(CUpti_ActivityCudaEvent2), record->cudaEventSyncId = activity->recording;
    }
    pthread_mutex_unlock(&held);
}

static void call_back(const struct api_call *call, CUpti_ApiCallbackSite site)
{
    CUpti_CallbackData data = {.callbackSite = site,
                               .functionName = call->name,
                               .functionParams = call->parameters,
                               .correlationId = call->correlation};
    if (subscribed[call->domain][call->id])
        callback(NULL, call->domain, call->id, &data);
}

static void enter(const struct api_call *call) { call_back(call, CUPTI_API_ENTER); }

static void leave(const struct api_call *call)
{
    call_back(call, CUPTI_API_EXIT);
    CUpti_ActivityKind kind = call->domain == CUPTI_CB_DOMAIN_RUNTIME_API ? CUPTI_ACTIVITY_KIND_RUNTIME
                                                                          : CUPTI_ACTIVITY_KIND_DRIVER;
    if (!kinds[kind] || muted[call->domain][call->id])
        return;
    uint32_t thread =
        thread_ids == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM ? (uint32_t)gettid() : pthread_self();
    pthread_mutex_lock(&held);
    names[call->domain][call->id] = call->name;
    *(CUpti_ActivityAPI *)add(kind) = (CUpti_ActivityAPI){kind,     call->id, call->start,       double_now(),
                                                          getpid(), thread,   call->correlation, 0};
    pthread_mutex_unlock(&held);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc function, void *data)
{
    static const struct observer observer = {enter, leave, report};
    if (misbehaves("taken") || callback)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    *subscriber = data;
    callback = function;
    double_observer = &observer;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    /* These would serialize kernels, hide a graph's nodes, or tie streams together. */
    if (kind == CUPTI_ACTIVITY_KIND_KERNEL || kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE || !callback ||
        (kind == CUPTI_ACTIVITY_KIND_CUDA_EVENT && CUPTI_API_VERSION < 130000))
        abort();
    kinds[kind] = 1;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    pthread_mutex_lock(&held);
    if (flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED || complete_at <= double_now())
        hand_over();
    pthread_mutex_unlock(&held);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t valid, CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + size_of((*record)->kind) : records;
    if (next >= records + valid)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

#define UNUSED __attribute__((unused))
#define DOES(effect)                                                                                         \
    {                                                                                                        \
        effect;                                                                                              \
        return CUPTI_SUCCESS;                                                                                \
    }
/* clang-format off */
CUptiResult cuptiGetVersion(uint32_t *version) DOES(*version = CUPTI_API_VERSION)
CUptiResult cuptiGetTimestamp(uint64_t *time) DOES(*time = double_now())
CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) DOES(thread_ids = type)
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name)
    DOES(*name = names[domain][id])
CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle subscriber UNUSED, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) DOES(subscribed[domain][id] = on)
CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t on)
    DOES(muted[CUPTI_CB_DOMAIN_DRIVER_API][id] = !on)
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete)
    DOES(request_buffer = request; complete_buffer = complete)
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context UNUSED, uint32_t stream UNUSED, size_t *count)
    DOES(*count = dropped; dropped = 0)
