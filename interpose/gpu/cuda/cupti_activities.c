/* Turns CUPTI's buffers into our records. They come back on any thread, and in no order. */
#include "gpu/cuda/cupti.h"
#include "gpu/journal.h"

#include <stdlib.h>
#include <string.h>

/* A buffer comes back only when all of its work has finished, so a small one loses less in a crash. */
enum { BUFFER_BYTES = 1 << 20, MOST_API_IDS = 2048 };

_Atomic uint64_t launches_reported, kernels_reported, records_dropped;

void activities_provide(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = malloc(BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
}

static enum gpu_direction direction_of(uint8_t copy_kind)
{
    switch (copy_kind) {
    case 1:
    case 3: return COPY_TO_DEVICE;
    case 2:
    case 4: return COPY_TO_HOST;
    case 9: return COPY_ON_HOST;
    default: return copy_kind >= 5 && copy_kind <= 10 ? COPY_ON_DEVICES : COPY_UNKNOWN;
    }
}

static void take_kernel(const struct kernel_activity *kernel)
{
    kernels_reported++;
    journal_put((struct gpu_record){.kind = GPU_KERNEL,
                                    .correlation = kernel->correlation,
                                    .name = journal_text(kernel->name),
                                    .device = kernel->device,
                                    .context = kernel->context,
                                    .stream = kernel->stream,
                                    .start = kernel->start,
                                    .end = kernel->end});
}

static void take_copy(const struct copy_activity *copy)
{
    bool is_memset = copy->kind == ACTIVITY_MEMSET, to_peer = copy->kind == ACTIVITY_PEER_MEMCPY;
    journal_put((struct gpu_record){.kind = is_memset ? GPU_MEMSET : GPU_COPY,
                                    .flags = is_memset ? COPY_UNKNOWN : direction_of(copy->copy_kind),
                                    .correlation = to_peer ? copy->peer_correlation : copy->correlation,
                                    .device = copy->device,
                                    .context = copy->context,
                                    .stream = copy->stream,
                                    .other = is_memset || to_peer ? 0 : copy->runtime_correlation,
                                    .start = copy->start,
                                    .end = copy->end,
                                    .first = copy->bytes});
}

/* The text number of a function that launches work or waits for it; 0 for the many others. */
static uint32_t function_name(int domain, uint32_t id)
{
    static _Atomic uint32_t known[2][MOST_API_IDS]; /* one more than the answer */
    _Atomic uint32_t *slot = id < MOST_API_IDS ? &known[domain == DOMAIN_RUNTIME][id] : NULL;
    if (slot && *slot)
        return *slot - 1;
    static const char *const wanted[] = {"Launch",      "Memcpy",      "Memset",
                                         "Synchronize", "EventRecord", "WaitEvent"};
    const char *name = NULL;
    uint32_t number = 0;
    if (!cupti.GetCallbackName(domain, id, &name) && name)
        for (size_t i = 0; !number && i < LENGTH(wanted); i++)
            if (strstr(name, wanted[i]))
                number = journal_text(name);
    if (slot)
        *slot = number + 1;
    return number;
}

static void take_call(const struct api_activity *call)
{
    int domain = call->kind == ACTIVITY_RUNTIME ? DOMAIN_RUNTIME : DOMAIN_DRIVER;
    uint32_t name = function_name(domain, call->id);
    if (callbacks_count_as_launch(domain, call->id))
        launches_reported++;
    if (name)
        journal_put((struct gpu_record){.kind = GPU_CALL,
                                        .correlation = call->correlation,
                                        .name = name,
                                        .other = call->thread,
                                        .start = call->start,
                                        .end = call->end});
}

/* An event can be recorded many times. Before 12.8, only the event itself has a number. */
static void take_sync(const struct sync_activity *sync)
{
    uint64_t recording = cupti.version >= VERSION_12_8 ? sync->recording : 0;
    if (recording || sync->stream != GPU_NO_STREAM)
        journal_put((struct gpu_record){.kind = GPU_SYNC,
                                        .correlation = sync->correlation,
                                        .context = sync->context,
                                        .stream = sync->stream,
                                        .first = recording});
}

static void take_event(const struct event_activity *event)
{
    journal_put((struct gpu_record){.kind = GPU_EVENT,
                                    .correlation = event->correlation,
                                    .context = event->context,
                                    .stream = event->stream,
                                    .first = cupti.version >= VERSION_12_8 ? event->recording : 0});
}

void activities_take(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    (void)size;
    for (void *record = NULL; used && !cupti.ActivityGetNextRecord(buffer, used, &record);)
        switch (*(const uint32_t *)record) {
        case ACTIVITY_CONCURRENT_KERNEL: take_kernel(record); break;
        case ACTIVITY_MEMCPY:
        case ACTIVITY_PEER_MEMCPY:
        case ACTIVITY_MEMSET: take_copy(record); break;
        case ACTIVITY_RUNTIME:
        case ACTIVITY_DRIVER: take_call(record); break;
        case ACTIVITY_SYNCHRONIZATION: take_sync(record); break;
        case ACTIVITY_CUDA_EVENT: take_event(record); break;
        }
    free(buffer);
    size_t dropped = 0;
    if (!cupti.ActivityGetNumDroppedRecords(context, stream, &dropped) && dropped) {
        records_dropped += dropped;
        journal_put((struct gpu_record){.kind = GPU_DROPPED, .first = dropped});
    }
}
