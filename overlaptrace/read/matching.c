/* MPI keeps order within a channel, so the n-th send is for the n-th receive, and no clocks are needed. */
#include "trace/codes.h"

struct channel {
    int32_t sender, receiver, comm, tag; /* a collective has neither sender nor receiver */
    uint32_t series;
};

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

TABLE(envelopes, int8_t *kind, *state; int32_t *rank, *comm, *peer, *tag; uint32_t *series);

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

/* A hash table, which is the kernel's result `queues`. */
struct queues {
    struct queue *table;
    int64_t slots, used;
};

static struct queue *queue_table(struct kernel *kernel, int64_t slots)
{
    return ARRAY(uint32_t, "queues", slots * sizeof(struct queue) / sizeof(uint32_t)).data;
}

static inline struct queue *slot_of(const struct queues *all, struct channel channel, uint32_t side)
{
    for (uint64_t at = hash_of(channel, side);; at++) {
        struct queue *queue = &all->table[at & (all->slots - 1)];
        if (!queue->number || (queue->side == side && is_same(queue->channel, channel)))
            return queue;
    }
}

/* With those of an earlier table, and room for more. */
static struct queues queues_after(struct kernel *kernel, const struct queue *earlier, int64_t slots)
{
    SCRATCH(struct queue, kept, slots + 1);
    struct queues all = {.slots = 64};
    FOR (slot, slots) {
        kept[all.used] = earlier[slot];
        all.used += earlier[slot].number > 0;
    }
    while (all.slots < 4 * all.used)
        all.slots *= 2;
    queue_table(kernel, 0);
    all.table = queue_table(kernel, all.slots);
    FOR (queue, all.used)
        *slot_of(&all, kept[queue].channel, kept[queue].side) = kept[queue];
    return all;
}

static inline struct queue *queue_of(struct kernel *kernel, struct queues *all, struct channel channel,
                                     uint32_t side)
{
    if (2 * all->used >= all->slots)
        *all = queues_after(kernel, all->table, all->slots);
    struct queue *queue = slot_of(all, channel, side);
    if (!queue->number)
        *queue = (struct queue){channel, side, ++all->used, 0};
    return queue;
}

/* How many came before each operation in its queue. They come in order of posting, and the queues of one call
 * are given to the next. `count` is how many places each row takes. */
KERNEL(number_operations)
{
    READ(envelopes);
    INPUT(uint32_t, count);
    INPUT(uint32_t, queues_before);
    OUTPUT(uint32_t, place, envelopes.rows);
    OUTPUT(uint32_t, queue, envelopes.rows);
    struct queues queues = queues_after(kernel, (const void *)queues_before,
                                        LENGTH(queues_before) * sizeof(uint32_t) / sizeof(struct queue));
    FOR (row, envelopes.rows) {
        if (!has_channel(&envelopes, row))
            continue;
        uint32_t side = 2 * envelopes.rank[row] + (envelopes.kind[row] == KIND_SEND);
        struct queue *own = queue_of(kernel, &queues, channel_of(&envelopes, row), side);
        place[row] = own->length;
        queue[row] = own->number;
        /* A probe looks at the next message of its channel and does not take it. */
        own->length += envelopes.kind[row] == KIND_PROBE ? 0 : count[row];
    }
}

KERNEL(match_operations)
{
    READ(envelopes);
    INPUT(uint32_t, place);
    INPUT(bool, usable);
    UNSET_OUTPUT(int32_t, partner, envelopes.rows);
    UNSET_OUTPUT(int32_t, collective, envelopes.rows);
    UNSET_SCRATCH(int32_t, channel, envelopes.rows); /* from 1 */
    struct queues channels = queues_after(kernel, NULL, 0);
    FOR (row, envelopes.rows) {
        partner[row] = collective[row] = NONE;
        channel[row] = 0;
        if (usable[row] && has_channel(&envelopes, row)) {
            struct queue *own = queue_of(kernel, &channels, channel_of(&envelopes, row), 0);
            channel[row] = own->number;
            own->length += envelopes.kind[row] == KIND_SEND || envelopes.kind[row] == KIND_COLLECTIVE;
        }
    }

    /* Each channel has a hash table of its own, by place. Most places come in a row, and so never collide. */
    struct stretch {
        int64_t first, slots;
    };
    SCRATCH(struct stretch, stretches, channels.used + 1);
    FOR (slot, channels.slots)
        stretches[channels.table[slot].number].slots =
            2LL << (63 - __builtin_clzll(channels.table[slot].length * 3LL / 2 | 1));
    int64_t slots = 0, collectives = 0;
    FOR (number, channels.used + 1) {
        stretches[number].first = slots;
        slots += stretches[number].slots;
    }
    SCRATCH(int32_t, first_row, slots); /* one more than the send, or than the collective's first member */

    /* Sends are entered first, and then looked up. */
    FOR (pass, 2) {
        FOR (row, envelopes.rows) {
            int kind = envelopes.kind[row];
            if (!channel[row] || pass != (kind == KIND_RECEIVE || kind == KIND_PROBE))
                continue;
            struct stretch own = stretches[channel[row]];
            uint64_t at = place[row], stride = mixed(at) | 1;
            int32_t *entry;
            while (*(entry = &first_row[own.first + (at & (own.slots - 1))]) &&
                   place[*entry - 1] != place[row])
                at += stride;
            int64_t first = *entry - 1;
            if (!pass && first == NONE)
                *entry = row + 1;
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
