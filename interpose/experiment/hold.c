#include "experiment/hold.h"

#include "experiment/peek.h"
#include "pmpi/library.h"
#include "wire/wire.h"

#include <sched.h>

enum {
    MOST_LISTED = 512,
    /* After this many deadlines in a row, such a request is not waited for at such a hold, until the number
     * of the block has doubled. Its peer may post only after something that this rank has yet to do. */
    MOST_STRIKES = 2,
    STRIKES_BITS = 10,
};

static struct pending {
    word handle, site;
    uint32_t burst;
    uint8_t kind; /* an enum operation_kind */
    bool is_persistent, is_gone, is_done, is_awaited;
    int partitions, arrived;
    const struct call *borrower;
    word variable;          /* where that keeps the handle */
    struct place places[2]; /* of its operations */
} listed[MOST_LISTED];
static unsigned listed_count;
/* MPI may call the program back from a poll, and that may name listed requests. They keep their places. */
static bool is_polling;

static struct strikes {
    word key;
    uint32_t count, block;
} strikes[1 << STRIKES_BITS];

static void sweep(void)
{
    for (unsigned i = listed_count; i-- && !is_polling;)
        if (listed[i].is_gone)
            listed[i] = listed[--listed_count];
}

void hold_list(const struct request *request, word variable, word site, uint32_t burst)
{
    enum operation_kind kind = kind_of(request->operations);
    if (request->persistent)
        hold_forget(1, variable);
    if (listed_count < MOST_LISTED && kind != OP_IO && kind != OP_OTHER)
        listed[listed_count++] = (struct pending){
            .handle = request->entry.handle,
            .site = site,
            .burst = burst,
            .kind = kind,
            .is_persistent = request->persistent,
            .places = {request->operations[0].place,
                       request->operation_count > 1 ? request->operations[1].place : (struct place){0}},
            .partitions = kind == OP_PARTITIONED_RECEIVE ? request->partitions : 0};
}

void hold_forget_all(void) { listed_count = 0; }

/* Where the program keeps it among these, or 0. */
static word variable_of(const struct pending *pending, int count, word requests)
{
    for (int i = 0; requests && i < count; i++)
        if (handle_at(requests, i) == pending->handle)
            return requests + (word)i * abi.handle_bytes;
    return 0;
}

void hold_lend(const struct call *call, int count, word requests)
{
    for (struct pending *pending = listed; pending < listed + listed_count; pending++) {
        word variable = variable_of(pending, count, requests);
        /* One that is still lent to this address was lent to a call that never returned. */
        pending->is_gone |= pending->borrower == call || (variable && pending->borrower);
        if (variable) {
            pending->borrower = call;
            pending->variable = variable;
        }
    }
    sweep();
}

void hold_take_back(const struct call *call)
{
    for (struct pending *pending = listed; pending < listed + listed_count; pending++)
        if (pending->borrower == call) {
            pending->borrower = NULL;
            pending->is_gone |= handle_at(pending->variable, 0) != pending->handle;
        }
    sweep();
}

void hold_forget(int count, word requests)
{
    for (struct pending *pending = listed; pending < listed + listed_count; pending++)
        pending->is_gone |= variable_of(pending, count, requests) != 0;
    sweep();
}

static struct strikes *strikes_of(const struct pending *pending, struct hold hold)
{
    word key =
        hash_words(hash_words(hold.site, pending->site), 2u * hold.is_last + (pending->burst == hold.burst));
    struct strikes *found = &strikes[key >> (64 - STRIKES_BITS)];
    if (found->key != key || hold.block > 2 * found->block + 1)
        *found = (struct strikes){.key = key, .block = hold.block};
    return found;
}

static bool receives(const struct pending *pending)
{
    return pending->kind == OP_RECEIVE || pending->kind == OP_PARTITIONED_RECEIVE;
}

static bool may_await(const struct pending *pending, struct hold hold)
{
    if (pending->borrower || (pending->kind == OP_PARTITIONED_SEND && !hold.is_last))
        return false;
    return (hold.receives || !receives(pending)) && strikes_of(pending, hold)->count < MOST_STRIKES;
}

/* Returns how many receives or partitions have newly arrived. */
static unsigned poll_once(struct pending *pending, bool by_partition)
{
    int flag = 0, before = pending->arrived, parts = pending->partitions ? pending->partitions : 1;
    pending->is_done = peek_is_done(pending->handle, pending->is_persistent);
    pending->arrived = pending->is_done ? parts : 0;
    for (int i = 0; !pending->is_done && by_partition && i < pending->partitions; i++)
        pending->arrived += !PMPI(Parrived, pending->handle, i, &flag) && flag;
    pending->arrived = pending->arrived > before ? pending->arrived : before;
    return receives(pending) ? (unsigned)(pending->arrived - before) : 0;
}

static bool is_open(const struct pending *pending)
{
    return pending->is_awaited && !pending->is_done && !pending->is_gone;
}

enum hold_outcome hold_requests(struct call *call, struct hold hold, unsigned *received)
{
    struct pending *end = listed + listed_count;
    bool any = false, goes_on;
    for (struct pending *pending = listed; pending < end; pending++) {
        pending->is_awaited =
            may_await(pending, hold) && may_peek(&call->thread->log, pending->is_persistent);
        any |= pending->is_awaited;
    }
    unsigned arrived = 0;
    is_polling = true;
    do {
        bool open[2] = {0};
        for (struct pending *pending = listed; pending < end; pending++) {
            arrived += is_open(pending) ? poll_once(pending, !hold.is_last) : 0;
            open[receives(pending)] |= is_open(pending);
        }
        wire_within_call(call);
        goes_on = open[false] || (open[true] && arrived < hold.receives);
        /* A peer may need this core. */
        if (goes_on)
            sched_yield();
    } while (goes_on && clock_ticks() < hold.deadline);
    is_polling = false;

    /* Several requests of one site make one strike. */
    uint32_t before[MOST_LISTED];
    for (unsigned i = 0; i < listed_count; i++)
        before[i] = listed[i].is_awaited ? strikes_of(&listed[i], hold)->count : 0;
    for (unsigned i = 0; i < listed_count; i++)
        if (listed[i].is_awaited &&
            (!goes_on || (is_open(&listed[i]) && (!receives(&listed[i]) || arrived < hold.receives))))
            *strikes_of(&listed[i], hold) =
                (struct strikes){strikes_of(&listed[i], hold)->key, goes_on ? before[i] + 1 : 0, hold.block};
    *received += arrived;
    return !any ? NOTHING_TO_HOLD : goes_on ? HELD_TO_DEADLINE : HELD;
}

void hold_record_completions(struct call *call)
{
    for (struct pending *pending = listed; pending < listed + listed_count; pending++) {
        for (int i = 0; i < 2 && pending->is_done; i++)
            if (pending->places[i].slot)
                call_put(call, (struct record){.kind = RECORD_COMPLETION,
                                               .flags = COMPLETION_IN_HOLD,
                                               .medium = pending->places[i].thread,
                                               .large = pending->places[i].slot});
        pending->is_gone |= pending->is_done;
    }
    sweep();
}
