#include "experiment/experiment.h"

#include "core/settings.h"
#include "experiment/blocks.h"
#include "experiment/foresight.h"
#include "experiment/hold.h"
#include "experiment/peek.h"

#include <dlfcn.h>
#include <limits.h>

enum {
    /* Holding in the middle of a burst adds a latency, which is small beside the time of this many bytes. */
    BYTES_WORTH_A_GUESS = 64 << 10,
    /* Holds that reach their deadlines may take FREE_LOSS_NS in all, and then one part in this of the run. */
    SHARE_OF_LOSS = 10,
    FREE_LOSS_NS = 1000000000,
    /* A program that stops completing its requests must not be held for good. */
    LONGEST_BURST = 4096,
};

bool experiment_runs;
/* Recursive, since MPI may call the program back from a hold. */
static pthread_mutex_t held = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static uint64_t began, lost_ticks;
static long unready_partitions; /* of the sends that have been started */

/* The posts since the last completion. */
static struct burst {
    uint32_t number;
    bool is_open, last_one_sent;
    struct standing latest;
    uint64_t latest_ended, unheld_bytes;
    unsigned sends, received;
    int unfinished; /* its requests, less those that the program has completed since it began */
} burst;

void experiment_start(struct log *log)
{
    if (!settings.experiment)
        return;
    /* A user-level thread could leave a hold for another of the kernel's, with the lock held. */
    experiment_runs = !dlsym(RTLD_DEFAULT, "ABT_init") && !dlsym(RTLD_DEFAULT, "qthread_initialize");
    dlerror();
    log_fact(log, "experiment=1");
    if (experiment_runs)
        peek_start();
    else
        log_fact(log, "experiment_limit=fibers");
    began = clock_ticks();
}

static word site_of_call(const struct call *call)
{
    return call->record->small | (word)call->thread->log.index << 16;
}

static bool is_held_block(void) { return current_block() % 2; }

static bool followed_work(const struct call *call)
{
    return call->start > burst.latest_ended + thresholds.slow_call;
}

static void open_burst(struct call *call)
{
    bool was_held = is_held_block();
    blocks_note_burst(call, site_of_call(call));
    if (was_held != is_held_block())
        hold_forget_all();
    burst = (struct burst){
        .number = burst.number + 1,
        .is_open = true,
        .last_one_sent = burst.sends,
        .latest.last_lengths = {burst.latest.position, burst.latest.last_lengths[0]},
    };
}

static void close_burst(void)
{
    foresight_learn(burst.latest, NO_MORE_POSTS);
    burst.is_open = false;
}

static void count_operations(const struct operation *operations, int count)
{
    for (const struct operation *operation = operations; operation < operations + count; operation++) {
        bool sends = kind_of(operation) == OP_SEND;
        burst.sends += sends;
        burst.latest.balance += sends - (kind_of(operation) == OP_RECEIVE);
        burst.unheld_bytes += operation->bytes;
    }
}

static void add_to_burst(struct call *call, struct posted posted)
{
    burst.latest.site = site_of_call(call);
    burst.latest.position++;
    burst.unfinished += posted.count;
    burst.sends += (unsigned)posted.ready_partitions;
    unready_partitions -= posted.ready_partitions;
    count_operations(call->operations, call->operation_count);
    if (call->role == ROLE_BLOCKING && call->operation_count)
        burst.received += is_receive(call->operations);
    for (int i = 0; i < posted.count && (is_held_block() || !call->operation_count); i++) {
        word variable = posted.requests + (word)i * abi.handle_bytes;
        const struct request *request = request_claim(handle_at(variable, 0), variable, true);
        if (!request || !request->active || !request->operation_count)
            continue;
        if (!call->operation_count)
            count_operations(request->operations, 1);
        if (kind_of(request->operations) == OP_PARTITIONED_SEND)
            unready_partitions += request->partitions;
        if (is_held_block())
            hold_list(request, variable, burst.latest.site, burst.number);
    }
}

/* In the middle of a burst, peers are taken to have sent as much as this rank has. */
static unsigned receives_to_await(bool is_last)
{
    if (is_last || (!burst.sends && !burst.last_one_sent))
        return UINT_MAX;
    return burst.sends > burst.received ? burst.sends - burst.received : 0;
}

static void hold_if_due(struct call *call, struct posted posted, void (*end_again)(struct call *))
{
    struct forecast forecast = foresee(burst.latest);
    bool is_worth_a_guess = forecast.is_unsure && burst.unheld_bytes >= BYTES_WORTH_A_GUESS;
    uint64_t start = clock_ticks();
    if ((forecast.likeliest == POST_AT_ONCE && !is_worth_a_guess) ||
        lost_ticks > clock_ticks_in(FREE_LOSS_NS) + (start - began) / SHARE_OF_LOSS)
        return;
    if (unready_partitions > 0 && !may_progress_before_ready(&call->thread->log, posted.ready_partitions))
        return;
    bool is_last = forecast.likeliest == NO_MORE_POSTS && !forecast.is_unsure;
    struct hold hold = {burst.latest.site,          burst.number,          current_block(), is_last,
                        receives_to_await(is_last), start + longest_hold()};
    enum hold_outcome outcome = hold_requests(call, hold, &burst.received);
    if (outcome == NOTHING_TO_HOLD)
        return;
    end_again(call);
    hold_record_completions(call);
    call_put(call, (struct record){.kind = RECORD_HOLD,
                                   .flags = outcome == HELD_TO_DEADLINE,
                                   .medium = hold.block,
                                   .large = call->end,
                                   .pair = {call->start}});
    lost_ticks += outcome == HELD_TO_DEADLINE ? call->end - start : 0;
    burst.unheld_bytes = 0;
}

void experiment_after_post(struct call *call, struct posted posted, void (*end_again)(struct call *))
{
    pthread_mutex_lock(&held);
    if (burst.is_open && burst.latest.position >= LONGEST_BURST)
        close_burst();
    if (burst.is_open)
        foresight_learn(burst.latest, followed_work(call) ? POST_AFTER_WORK : POST_AT_ONCE);
    else if (call->role == ROLE_POST)
        open_burst(call);
    if (burst.is_open) {
        add_to_burst(call, posted);
        if (is_held_block() && call->slot)
            hold_if_due(call, posted, end_again);
        burst.latest_ended = clock_ticks();
    }
    pthread_mutex_unlock(&held);
}

void experiment_before_completion(struct call *call, int count, word requests)
{
    pthread_mutex_lock(&held);
    hold_lend(call, count, requests);
    pthread_mutex_unlock(&held);
}

void experiment_after_completion(struct call *call, int completed)
{
    pthread_mutex_lock(&held);
    hold_take_back(call);
    burst.unfinished -= completed > 0 ? completed : 0;
    /* Whether a Test between two posts succeeds is chance, and ranks would count their bursts apart. */
    if (burst.is_open && completed &&
        (call->role == ROLE_WAIT || followed_work(call) || burst.unfinished <= 0))
        close_burst();
    pthread_mutex_unlock(&held);
}

void experiment_forget(int count, word requests)
{
    pthread_mutex_lock(&held);
    hold_forget(count, requests);
    pthread_mutex_unlock(&held);
}
