#include "mpi/pause.h"

#include "core/handles.h"
#include "core/locks.h"
#include "mpi/operations.h"

#include <stdlib.h>

enum { PAUSE_ENDS = 0, PAUSE_BEGINS = 1 };

struct skipped {
    struct entry entry; /* its handle is a hash of the record */
    struct record record;
    struct skipped *older;
};

static struct handle_map counts;
static struct skipped *newest;
static spinlock held;

static word key_of(const struct operation *operation, int peer, int tag)
{
    word key = HASH_START;
    const uint32_t parts[] = {kind_of(operation), operation->channel, (uint32_t)peer, (uint32_t)tag,
                              operation->envelope.comm};
    for (size_t i = 0; i < LENGTH(parts); i++)
        key = (key ^ key >> 29 ^ parts[i]) * 0x9e3779b97f4a7c15u;
    return key;
}

static void add_one(struct call *call, const struct operation *operation, int peer, int tag)
{
    struct record record = {.kind = RECORD_SKIPPED,
                            .flags = (uint8_t)kind_of(operation),
                            .medium = operation->channel,
                            .large = call->start,
                            .envelope = {peer, tag, 1, operation->envelope.comm}};
    word key = key_of(operation, peer, tag);
    lock(&held);
    struct skipped *skipped = (struct skipped *)map_take(&counts, key);
    if (!recorder_paused)
        log_put(&call->thread->log, record);
    else if (skipped)
        skipped->record.envelope.bytes++;
    else if ((skipped = allocate(sizeof *skipped))) {
        *skipped = (struct skipped){.entry.handle = key, .record = record, .older = newest};
        newest = skipped;
    }
    if (skipped)
        map_put(&counts, &skipped->entry);
    unlock(&held);
}

static bool is_wildcard(const struct operation *operation)
{
    return operation->envelope.peer == PEER_UNKNOWN || operation->envelope.tag == TAG_UNKNOWN;
}

void pause_count(struct call *call, const struct operation *operation)
{
    enum operation_kind kind = kind_of(operation);
    if (PEEK(recording_stopped))
        return;
    if (kind == OP_COLLECTIVE)
        add_one(call, operation, PEER_UNKNOWN, 0);
    else if (operation_has_channel(kind, operation->envelope))
        add_one(call, operation, operation->envelope.peer, operation->envelope.tag);
}

void pause_uncount(const struct operation *operation)
{
    lock(&held);
    struct skipped *skipped = (struct skipped *)map_take(
        &counts, key_of(operation, operation->envelope.peer, operation->envelope.tag));
    if (skipped) {
        skipped->record.envelope.bytes -= skipped->record.envelope.bytes > 0;
        map_put(&counts, &skipped->entry);
    }
    unlock(&held);
}

void pause_count_wildcard(struct call *call, const struct operation *operation, struct status status)
{
    if (!PEEK(recording_stopped) && is_wildcard(operation) && status.source >= 0)
        add_one(call, operation, status.source, status.tag);
}

void pause_set_level(struct call *call, int level)
{
    struct log *log = &call->thread->log;
    lock(&held);
    if (atomic_exchange(&recorder_paused, level == 0) != (level == 0))
        log_put(log, (struct record){.kind = RECORD_PAUSE,
                                     .flags = level ? PAUSE_ENDS : PAUSE_BEGINS,
                                     .large = call->end});
    while (level && newest) {
        struct skipped *skipped = newest;
        newest = skipped->older;
        if (skipped->record.envelope.bytes)
            log_put(log, skipped->record);
        free(map_take(&counts, skipped->entry.handle));
    }
    unlock(&held);
}
