#include "gpu/hip/calls.h"

#include "gpu/hip/functions.h"
#include "gpu/hip/hip.h"
#include "gpu/hip/sdk.h"
#include "gpu/hip/streams.h"

#include <string.h>

enum { MOST_OPERATIONS = 2048 };

static struct {
    const struct hip_function *function;
    bool per_thread;
} by_operation[MOST_OPERATIONS];
static int32_t chosen[2 * LENGTH(hip_functions) + 1], set_device = -1;
static size_t chosen_count;

atomic_bool hip_has_launched;
static _Thread_local struct hip_call open_call;
static _Thread_local unsigned depth; /* another tool may call HIP from within a call */

static int choose(int kind, int32_t operation, void *unused)
{
    (void)unused;
    const char *name = NULL;
    if ((uint32_t)operation >= MOST_OPERATIONS || chosen_count == LENGTH(chosen) ||
        sdk.query_callback_tracing_kind_operation_name(kind, operation, &name, NULL) || !name)
        return 0;
    if (!strcmp(name, "hipSetDevice"))
        chosen[chosen_count++] = set_device = operation;
    for (size_t i = 0; i < LENGTH(hip_functions); i++) {
        size_t length = strlen(hip_functions[i].name);
        if (!strncmp(name, hip_functions[i].name, length) &&
            (!name[length] || !strcmp(name + length, "_spt"))) {
            by_operation[operation].function = &hip_functions[i];
            by_operation[operation].per_thread = name[length];
            chosen[chosen_count++] = operation;
        }
    }
    return 0;
}

size_t hip_calls_choose(const int32_t **operations)
{
    *operations = chosen;
    return sdk.iterate_callback_tracing_kind_operations(TRACE_HIP_CALLS, choose, NULL) ? 0 : chosen_count;
}

struct arguments {
    word target, source, stream, event;
    uint64_t bytes;
    enum gpu_direction direction;
};

static enum gpu_direction direction_of(uint32_t copy_kind)
{
    switch (copy_kind) {
    case HIP_HOST_TO_HOST: return COPY_ON_HOST;
    case HIP_HOST_TO_DEVICE: return COPY_TO_DEVICE;
    case HIP_DEVICE_TO_HOST: return COPY_TO_HOST;
    case HIP_DEVICE_TO_DEVICE: return COPY_ON_DEVICES;
    default: return COPY_UNKNOWN;
    }
}

static struct arguments decode(const struct hip_function *function, const char *at)
{
    struct arguments found = {.direction = function->direction};
    found.bytes = strchr(function->parameters, 'n') ? function->element_bytes ?: 1 : 0;
    size_t offset = 0;
    for (const char *letter = function->parameters; *letter; letter++) {
        size_t size = *letter == 'i' || *letter == 'k' ? 4 : 8;
        offset = (offset + size - 1) & -size;
        word value = size == 4 ? *(const uint32_t *)(at + offset) : *(const word *)(at + offset);
        offset += size;
        switch (*letter) {
        case 't': found.target = value; break;
        case 's': found.source = value; break;
        case 'n': found.bytes *= value; break;
        case 'q': found.stream = value; break;
        case 'c': found.stream = value ? ((const struct hip_launch_configuration *)value)->stream : 0; break;
        case 'e': found.event = value; break;
        case 'k': found.direction = direction_of((uint32_t)value); break;
        }
    }
    return found;
}

/* A kernel that copies says nothing of its direction, and neither does hipMemcpyDefault. */
static enum gpu_direction direction_between(word source, word target)
{
    enum memory_kind from = hip_memory_kind(source), to = hip_memory_kind(target);
    if (from == MEMORY_UNKNOWN || to == MEMORY_UNKNOWN)
        return COPY_UNKNOWN;
    bool to_host = to == MEMORY_HOST || to == MEMORY_PINNED;
    if (from == MEMORY_HOST || from == MEMORY_PINNED)
        return to_host ? COPY_ON_HOST : COPY_TO_DEVICE;
    return to_host ? COPY_TO_HOST : COPY_ON_DEVICES;
}

static void begin(const struct hip_function *function, bool per_thread, const char *parameters)
{
    struct arguments given = decode(function, parameters);
    if (!given.direction && given.source && given.target)
        given.direction = direction_between(given.source, given.target);
    enum gpu_call_kind kind = function->kind;
    struct gpu_record call = host_call_begin(SOURCE_HIP, kind, function->name);
    call.first = given.source;
    call.second = given.target;
    if (kind != CALL_DEVICE_SYNC && kind != CALL_EVENT_SYNC)
        hip_stream_of(&call, given.stream, per_thread);
    if (kind == CALL_STREAM_WAIT || kind == CALL_EVENT_SYNC)
        call.first = hip_event_recording(given.event);
    else if (given.event)
        hip_event_recorded(given.event, call.correlation);
    if (kind == CALL_LAUNCH && !PEEK(hip_has_launched))
        hip_has_launched = true;
    open_call = (struct hip_call){.record = call, .direction = given.direction, .bytes = given.bytes};
}

void hip_calls_handle(struct sdk_event event)
{
    const char *parameters = ((const struct sdk_hip_call *)event.payload)->arguments;
    if (event.operation == set_device)
        hip_streams_set_device(*(const uint32_t *)parameters);
    if ((uint32_t)event.operation >= MOST_OPERATIONS || !by_operation[event.operation].function)
        return;
    if (event.phase == PHASE_ENTER && !depth++)
        begin(by_operation[event.operation].function, by_operation[event.operation].per_thread, parameters);
    else if (event.phase == PHASE_EXIT && depth && !--depth)
        host_call_end(open_call.record);
}

struct hip_call *hip_call_that_enqueues(void)
{
    enum gpu_call_kind kind = open_call.record.flags & ~CALL_IN_MPI;
    return depth && (kind <= CALL_MEMSET || kind == CALL_BLOCKING_COPY) ? &open_call : NULL;
}
