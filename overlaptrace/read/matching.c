/* MPI keeps order within a channel, so the n-th send is for the n-th receive, and no clocks are needed. */
#include "trace/codes.h"

struct channel {
    int32_t sender, receiver, comm, tag; /* a collective has neither sender nor receiver */
    uint32_t series;
};

static inline uint64_t mixed(uint64_t value)
{
    value *= 0x9E3779B97F4A7C15;
    return value ^ value >> 32;
}

static inline uint64_t hash_of(struct channel channel, uint64_t more)
{
    uint64_t ends = (uint64_t)channel.sender << 32 | (uint32_t)channel.receiver;
    uint64_t envelope = (uint64_t)channel.comm << 32 | (uint32_t)channel.tag;
    return mixed(mixed(mixed(ends) + envelope) + (more << 32 | channel.series));
}

static inline bool is_same(struct channel a, struct channel b)
{
    return a.sender == b.sender && a.receiver == b.receiver && a.comm == b.comm && a.tag == b.tag &&
           a.series == b.series;
}

struct envelopes {
    const int8_t *kind, *state;
    const int32_t *rank, *comm, *peer, *tag;
    const uint32_t *series;
};

#define ENVELOPES(table)                                                                                     \
    COLUMN(int8_t, table, kind);                                                                             \
    COLUMN(int8_t, table, state);                                                                            \
    COLUMN(int32_t, table, rank);                                                                            \
    COLUMN(int32_t, table, comm);                                                                            \
    COLUMN(int32_t, table, peer);                                                                            \
    COLUMN(int32_t, table, tag);                                                                             \
    COLUMN(uint32_t, table, series);                                                                         \
    const struct envelopes table = {table##_kind, table##_state, table##_rank,  table##_comm,                \
                                    table##_peer, table##_tag,   table##_series}

static inline bool has_channel(const struct envelopes *all, int64_t row)
{
    return all->kind[row] <= KIND_PROBE && all->comm[row] != NONE && all->state[row] != STATE_CANCELLED &&
           all->state[row] != STATE_FAILED &&
           (all->kind[row] == KIND_COLLECTIVE || (all->peer[row] != NONE && all->tag[row] != NONE));
}

static inline struct channel channel_of(const struct envelopes *all, int64_t row)
{
    if (all->kind[row] == KIND_COLLECTIVE)
        return (struct channel){NONE, NONE, all->comm[row], NONE, all->series[row]};
    bool sends = all->kind[row] == KIND_SEND;
    return (struct channel){sends ? all->rank[row] : all->peer[row], sends ? all->peer[row] : all->rank[row],
                            all->comm[row], all->tag[row], all->series[row]};
}

/* One rank's end of a channel. Queues are numbered from 1. */
struct queue {
    struct channel channel;
    uint32_t side, number, length;
};

static inline struct queue *find_queue(struct queue *table, int64_t slots, struct channel channel,
                                       uint32_t side)
{
    for (uint64_t at = hash_of(channel, side);; at++) {
        struct queue *queue = &table[at & (slots - 1)];
        if (!queue->number || (queue->side == side && is_same(queue->channel, channel)))
            return queue;
    }
}

/* How many came before each operation in its queue. They come in order of posting, and the queues of one
 * call, a hash table, are given to the next. `count` is how many places each row takes. */
KERNEL(number_operations)
{
    ENVELOPES(operations);
    COLUMN(uint32_t, operations, count);
    INPUT(uint32_t, queues_before);
    enum { WORDS = sizeof(struct queue) / sizeof(uint32_t) };
    OUTPUT(uint32_t, place, LENGTH(operations_kind));
    OUTPUT(uint32_t, queue, LENGTH(operations_kind));
    int64_t slots = most(LENGTH(queues_before) / WORDS, 64), used = 0;
    OUTPUT(uint32_t, queues, slots *WORDS);
    FOR (word, LENGTH(queues_before))
        queues[word] = queues_before[word];
    FOR (slot, slots)
        used += ((struct queue *)queues)[slot].number > 0;

    FOR (row, LENGTH(operations_kind)) {
        if (!has_channel(&operations, row))
            continue;
        if (2 * used >= slots) {
            SCRATCH(struct queue, old, slots);
            RESIZE(queues, 2 * slots * WORDS);
            FOR (slot, slots) {
                old[slot] = ((struct queue *)queues)[slot];
                ((struct queue *)queues)[slot] = (struct queue){0};
            }
            FOR (slot, slots)
                if (old[slot].number)
                    *find_queue((void *)queues, 2 * slots, old[slot].channel, old[slot].side) = old[slot];
            slots *= 2;
        }
        struct channel channel = channel_of(&operations, row);
        uint32_t side = 2 * operations_rank[row] + (operations_kind[row] == KIND_SEND);
        struct queue *own = find_queue((void *)queues, slots, channel, side);
        if (!own->number)
            *own = (struct queue){channel, side, ++used, 0};
        place[row] = own->length;
        queue[row] = own->number;
        /* A probe looks at the next message of its channel and does not take it. */
        own->length += operations_kind[row] == KIND_PROBE ? 0 : operations_count[row];
    }
}

KERNEL(match_operations)
{
    ENVELOPES(operations);
    COLUMN(uint32_t, operations, place);
    INPUT(bool, usable);
    int64_t count = LENGTH(operations_kind), slots = 64, collectives = 0, firsts = 0;
    UNSET_OUTPUT(int32_t, partner, count);
    UNSET_OUTPUT(int32_t, collective, count);
    FOR (row, count)
        firsts += operations_kind[row] == KIND_SEND || operations_kind[row] == KIND_COLLECTIVE;
    while (slots < 2 * firsts)
        slots *= 2;
    SCRATCH(int32_t, first_row, slots); /* one more than the send, or than the collective's first member */

    /* Sends are entered first, and then looked up. */
    FOR (pass, 2) {
        FOR (row, count) {
            int kind = operations_kind[row];
            if (!pass)
                partner[row] = collective[row] = NONE;
            if (pass != (kind == KIND_RECEIVE || kind == KIND_PROBE) || !has_channel(&operations, row) ||
                !usable[row])
                continue;
            struct channel channel = channel_of(&operations, row);
            uint32_t place = operations_place[row];
            /* Eight places in a row share a cache line. */
            uint64_t at = hash_of(channel, place / 8) + place % 8;
            int64_t first;
            for (; (first = first_row[at & (slots - 1)] - 1) != NONE; at += 9)
                if (operations_place[first] == place && is_same(channel_of(&operations, first), channel))
                    break;
            if (!pass && first == NONE)
                first_row[at & (slots - 1)] = row + 1;
            if (kind == KIND_COLLECTIVE) {
                collective[row] = first == NONE ? collectives++ : collective[first];
            } else if (pass && first != NONE) {
                partner[row] = first;
                if (kind == KIND_RECEIVE)
                    partner[first] = row;
            }
        }
    }
}
