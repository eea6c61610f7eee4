#include "gpu/hip/streams.h"

#include "core/handles.h"
#include "gpu/hip/abi.h"

#include <stdlib.h>

enum { ENGINES = 64 };

/* None is ever removed: HIP uses the addresses of its streams and events again. */
struct numbered {
    struct entry entry;
    _Atomic uint32_t number;
};

static struct handle_map streams, queues, events;
/* Stream 0 is the null stream. */
static _Atomic uint32_t last_stream;
static _Thread_local uint32_t current_device, threads_stream;

/* NULL without memory. */
static struct numbered *entry_for(struct handle_map *map, word handle)
{
    struct shard *shard = map_lock(map, handle);
    struct entry **link = shard_find(shard, handle);
    struct numbered *found = (struct numbered *)*link;
    if (!found && (found = calloc(1, sizeof *found))) {
        found->entry.handle = handle;
        found->number = map == &events ? 0 : ++last_stream;
        shard_insert(shard, link, &found->entry);
    }
    unlock(&shard->held);
    return found;
}

static uint32_t number_for(struct handle_map *map, word handle)
{
    const struct numbered *found = entry_for(map, handle);
    return found ? found->number : 0;
}

void hip_streams_set_device(uint32_t device) { current_device = device; }

void hip_stream_of(struct gpu_record *record, word stream, bool per_thread)
{
    bool is_default = stream <= HIP_PER_THREAD_STREAM;
    record->context = is_default ? current_device : 0;
    if (!is_default)
        record->stream = number_for(&streams, stream);
    else if (per_thread || stream == HIP_PER_THREAD_STREAM)
        record->stream = threads_stream = threads_stream ?: ++last_stream;
    else
        record->stream = 0;
}

uint32_t hip_stream_for_queue(uint64_t queue) { return number_for(&queues, queue); }

uint32_t hip_stream_for_engine(uint64_t start, uint64_t end)
{
    static struct {
        uint32_t stream;
        uint64_t busy_until;
    } engines[ENGINES];
    static spinlock held;
    spin_acquire(&held);
    size_t at = 0;
    while (at < ENGINES - 1 && engines[at].busy_until > start)
        at++;
    engines[at].busy_until = end;
    uint32_t stream = engines[at].stream = engines[at].stream ?: ++last_stream;
    spin_release(&held);
    return stream;
}

uint32_t hip_event_recording(word event) { return number_for(&events, event); }

void hip_event_recorded(word event, uint32_t correlation)
{
    struct numbered *found = entry_for(&events, event);
    if (found)
        found->number = correlation;
}
