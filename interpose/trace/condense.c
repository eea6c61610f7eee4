#include "trace/condense.h"

#include "core/settings.h"

/* A program whose tags never repeat has no end of channels. Their counts take about 100 bytes of memory each.
 */
enum { MOST_CHANNELS = 1 << 17, ROOMS_OF_CHANNELS_IN_MAX_SIZE = 32 };
enum key { KEY_TOTAL = 1, KEY_FIRST_EDGE, KEY_LAST_EDGE, KEY_CHANNEL };

/* The kept record with this key, which starts as `blank`. */
static struct record *kept(struct condenser *condenser, word first, word second, struct record blank)
{
    static struct record lost;
    word place = table_get(&condenser->places, first, second);
    if (!place && (place = spool_keep(&condenser->spool, &blank, sizeof blank) + 1))
        table_put(&condenser->places, first, second, place);
    return place ? (struct record *)(condenser->spool.kept + place - 1) : &lost;
}

/* Site 0 holds the messages that were sent, and their bytes. */
static void add_to_total(struct condenser *condenser, uint16_t site, uint64_t count, uint64_t amount)
{
    struct record *total =
        kept(condenser, KEY_TOTAL, site, (struct record){.kind = RECORD_TOTAL, .small = site});
    total->large += count;
    total->pair[0] += amount;
}

static void add_to_channel(struct condenser *condenser, enum operation_kind kind, struct envelope envelope,
                           uint32_t series, int64_t count)
{
    static uint64_t channels; /* of the whole process, under the spools' lock */
    bool is_collective = kind == OP_COLLECTIVE;
    struct record blank = {.kind = RECORD_COUNT,
                           .flags = (uint8_t)kind,
                           .medium = series,
                           .envelope = {is_collective ? PEER_UNKNOWN : envelope.peer,
                                        is_collective ? TAG_UNKNOWN : envelope.tag, 0, envelope.comm}};
    word first = (word)envelope.comm << 32 | kind << 8 | KEY_CHANNEL;
    word second = is_collective ? series : (word)(uint32_t)envelope.peer << 32 | (uint32_t)envelope.tag;
    bool is_full = channels >= MOST_CHANNELS ||
                   channels * RECORD_BYTES >= settings.max_bytes / ROOMS_OF_CHANNELS_IN_MAX_SIZE;
    if (table_get(&condenser->places, first, second) || is_collective || (!is_full && ++channels))
        kept(condenser, first, second, blank)->large += (uint64_t)count;
    else
        kept(condenser, KEY_CHANNEL, 0, (struct record){.kind = RECORD_COUNT})->large += (uint64_t)count;
}

static bool is_send(enum operation_kind kind) { return kind == OP_SEND || kind == OP_PARTITIONED_SEND; }

/* A wildcard is counted by the recount record that follows its end. */
static void add_operation(struct condenser *condenser, const struct record *record)
{
    enum operation_kind kind = condenser->has_failed ? OP_NONE : record->flags & 15;
    condenser->operation = *record;
    condenser->operation.flags = (uint8_t)kind;
    if (is_send(kind))
        add_to_total(condenser, 0, 1, record->envelope.bytes);
    if (operation_has_channel(kind, record->envelope))
        add_to_channel(condenser, kind, record->envelope, 0, 1);
}

static void add_detail(struct condenser *condenser, const struct record *detail)
{
    const struct record *operation = &condenser->operation;
    if (is_send(operation->flags))
        add_to_total(condenser, 0, 0, detail->pair[0] - operation->envelope.bytes);
    if (operation->flags == OP_COLLECTIVE && detail->medium) {
        add_to_channel(condenser, OP_COLLECTIVE, operation->envelope, 0, -1);
        add_to_channel(condenser, OP_COLLECTIVE, operation->envelope, detail->medium, 1);
    }
}

/* The first edge ends what was open before, and the last begins what is open after. */
static void add_edge(struct condenser *condenser, const struct record *edge)
{
    word track = (word)edge->kind << 16 | edge->small;
    if (table_get(&condenser->places, KEY_FIRST_EDGE, track))
        *kept(condenser, KEY_LAST_EDGE, track, *edge) = *edge;
    else
        kept(condenser, KEY_FIRST_EDGE, track, *edge);
}

static void add(struct condenser *condenser, const struct record *record)
{
    const struct record *call = &condenser->call;
    switch (record->kind) {
    case RECORD_CALL:
    case RECORD_FAILED_CALL:
    case RECORD_EMPTY_POLL:
        condenser->call = *record;
        condenser->has_failed = record->kind == RECORD_FAILED_CALL || !record->medium;
        add_to_total(condenser, record->small, 1, record->medium);
        add_operation(condenser, record);
        break;
    case RECORD_FOLD: add_to_total(condenser, record->small, record->fold.count, record->fold.busy); break;
    case RECORD_SLOW:
        if (call->medium == UINT32_MAX)
            add_to_total(condenser, call->small, 0, record->large - call->large - call->medium);
        break;
    case RECORD_OPERATION: add_operation(condenser, record); break;
    case RECORD_DETAIL: add_detail(condenser, record); break;
    case RECORD_SKIPPED:
        add_to_channel(condenser, record->flags, record->envelope, record->medium, record->envelope.bytes);
        break;
    case RECORD_RECOUNT:
        add_to_channel(condenser, record->flags, record->envelope, 0, (int32_t)record->envelope.bytes);
        break;
    case RECORD_REGION:
    case RECORD_PAUSE: add_edge(condenser, record); break;
    case RECORD_DEFINITION:
    case RECORD_TEXT:
    case RECORD_PING:
    case RECORD_LINK: spool_keep(&condenser->spool, record, sizeof *record); break;
    }
}

void condense_calls(struct spool *spool, const void *records, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add((struct condenser *)spool, (const struct record *)records + i);
}
