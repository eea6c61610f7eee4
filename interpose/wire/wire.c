#include "wire/wire.h"

#include "core/settings.h"
#include "core/system.h"
#include "trace/call.h"

#include <sched.h>
#include <semaphore.h>
#include <sys/prctl.h>

enum {
    /* Looking ends after this many in a row that saw less than LEAST_TRAFFIC, until the next large post. */
    IDLE_LOOKS = 256,
    LEAST_TRAFFIC = 8 << 10,
    /* Looking begins at a post of this size, or when posts in a row come to REAL_TRAFFIC. */
    LARGE_POST = 16 << 10,
    /* No work fits in less, and polls in a tight loop share a look for longer. */
    BETWEEN_LOOKS_NS = 20000,
    BETWEEN_LOOKS_OF_POLLS_NS = 250000,
    /* Connections that have carried less may be only the launcher's. */
    REAL_TRAFFIC = 128 << 10,
    /* The thread sleeps for one part in this of the time since bytes began to come, which suits any rate. */
    LOOKS_OF_A_DOUBLING = 4,
    SHORTEST_SLEEP_NS = 80000,
    LONGEST_SLEEP_NS = 2000000,
    /* It stops following after this long with nothing arriving. */
    SILENCE_NS = 8000000,
    /* What its waking costs the rank whose core it takes, as measured on a virtual machine. */
    WAKING_NS = 40000,
    /* One connection's counts take less than this to read. */
    LONGEST_READING_NS = 8000,
    MOST_UNWRITTEN = 512,
};

/* Looks may take `credit_ns` at once, then one part in SHARE of the time. Once that is used up they rest
 * until half is back, so that some transfers are seen whole rather than all in part. */
enum { SHARE = 300 };
struct allowance {
    uint64_t credit_ns, paid_until;
    bool is_resting;
};

atomic_uint wire_looks_left;
static atomic_bool is_forgone;
/* Since the last record there was a large post or an edge of a wait, and so perhaps nothing to carry. */
static atomic_bool may_have_idled;
static _Atomic uint64_t looked_at, posted_at, waited_at;
static sem_t bell;

/* The sockets' lock guards these. */
static struct allowance of_calls = {.credit_ns = 4000000}, of_thread = {.credit_ns = 8000000};
static struct record unwritten[MOST_UNWRITTEN];
static unsigned unwritten_count;
static uint64_t bytes_seen, heard_at, follows_from;
static bool has_thread, is_following, has_facts;

static bool allows(struct allowance *allowance, uint64_t now)
{
    uint64_t owed = allowance->paid_until > now ? (allowance->paid_until - now) / SHARE : 0;
    allowance->is_resting = owed > clock_ticks_in(allowance->credit_ns) >> allowance->is_resting;
    return !allowance->is_resting;
}

static void pay(struct allowance *allowance, uint64_t now, uint64_t ticks)
{
    /* A look that takes longer was descheduled. */
    uint64_t most = thresholds.slow_call + clock_ticks_in(LONGEST_READING_NS) * PEEK(socket_count);
    allowance->paid_until =
        (allowance->paid_until > now ? allowance->paid_until : now) + (ticks < most ? ticks : most) * SHARE;
}

/* The bytes are put down to the time since the last look, up to `until`, or with 0 up to the end of this one.
 */
static struct crossed look(uint64_t until)
{
    struct crossed crossed = sockets_read();
    uint64_t since = PEEK(looked_at), now = until ? until : clock_ticks();
    looked_at = now = now > since ? now : since;
    heard_at = crossed.received >= LEAST_TRAFFIC ? now : heard_at;
    bytes_seen += crossed.received + crossed.acknowledged;
    if (crossed.received || crossed.acknowledged || crossed.sent >= LEAST_TRAFFIC)
        unwritten[unwritten_count++] = (struct record){.kind = RECORD_WIRE,
                                                       .flags = atomic_exchange(&may_have_idled, false),
                                                       .medium = saturated(crossed.sent),
                                                       .large = now,
                                                       .pair = {since, crossed.received}};
    return crossed;
}

static void write_looks(struct log *log)
{
    for (unsigned i = 0; i < unwritten_count; i++)
        log_put(log, unwritten[i]);
    unwritten_count = 0;
}

static bool may_look(void)
{
    return !PEEK(recorder_paused) && !PEEK(recording_stopped) && recorder_state == RECORDER_ACTIVE;
}

/* A transfer that compute hides has no call beside it, so only a thread can time it. */
static void follow(void)
{
    uint64_t rung = clock_ticks(), began = rung;
    for (bool was_heard = false;;) {
        long sleep_ns = (long)((double)(clock_ticks() - began) / clock_ticks_per_ns()) / LOOKS_OF_A_DOUBLING;
        sleep_ns = sleep_ns < SHORTEST_SLEEP_NS  ? SHORTEST_SLEEP_NS
                   : sleep_ns > LONGEST_SLEEP_NS ? LONGEST_SLEEP_NS
                                                 : sleep_ns;
        nanosleep(&(struct timespec){0, sleep_ns}, NULL);
        if (!sockets_try_lock())
            continue;
        uint64_t start = clock_ticks();
        if (may_look() && unwritten_count < MOST_UNWRITTEN - 2)
            look(0);
        if (PEEK(posted_at) > began || (!was_heard && heard_at > rung))
            began = start;
        was_heard = heard_at > rung;
        pay(&of_thread, start, clock_ticks() - start + clock_ticks_in(WAKING_NS));
        bool is_over = (was_heard && PEEK(waited_at) > began) ||
                       start > (was_heard ? heard_at : rung) + clock_ticks_in(SILENCE_NS);
        bool goes_on = is_following = may_look() && !is_over && allows(&of_thread, start);
        /* So the credit is not all spent on the first steps, while TCP is still finding its pace. */
        follows_from = start + (start - rung);
        sockets_unlock();
        if (!goes_on)
            return;
    }
}

static void *follow_when_rung(void *unused)
{
    prctl(PR_SET_TIMERSLACK, 1); /* the default adds 50 µs to every sleep */
    for (;;)
        if (!sem_wait(&bell))
            follow();
    return unused;
}

/* An experiment's steps as written are not to be slowed, and its holds show the link's rate. */
static void ring(uint64_t now)
{
    if (settings.experiment || is_following || bytes_seen < REAL_TRAFFIC || now < follows_from ||
        !allows(&of_thread, now))
        return;
    if (!has_thread)
        has_thread = !sem_init(&bell, 0, 0) && start_quiet_thread(follow_when_rung);
    is_following = true; /* for good, if there is no thread */
    if (has_thread)
        sem_post(&bell);
}

static void look_in_call(struct call *call, uint64_t until)
{
    if (!call->slot || !may_look() || !sockets_try_lock())
        return;
    uint64_t start = clock_ticks();
    if (allows(&of_calls, start)) {
        struct crossed crossed = look(until);
        unsigned left = PEEK(wire_looks_left);
        if (left && crossed.received + crossed.acknowledged < LEAST_TRAFFIC)
            atomic_compare_exchange_strong(&wire_looks_left, &left, left - 1);
        pay(&of_calls, start, clock_ticks() - start);
    }
    write_looks(&call->thread->log);
    if (!has_facts && bytes_seen >= REAL_TRAFFIC) {
        has_facts = true; /* now too, for a job that never ends */
        facts_of_sockets(&call->thread->log);
    }
    if (until ? call->role == ROLE_POST : call->role != ROLE_POST)
        ring(start);
    sockets_unlock();
}

static bool is_due(uint64_t now, uint64_t ns) { return now > PEEK(looked_at) + clock_ticks_in(ns); }

/* In an experiment, only the steps as written would pay for looks at polls. */
static bool is_due_at(const struct call *call, uint64_t now, bool is_poll)
{
    return !(settings.experiment && call->role >= ROLE_TEST) &&
           is_due(now, is_poll ? BETWEEN_LOOKS_OF_POLLS_NS : BETWEEN_LOOKS_NS);
}

static bool is_wait(const struct call *call)
{
    return call->role == ROLE_WAIT || call->role == ROLE_BLOCKING;
}

void wire_count_post(struct call *call, uint64_t bytes)
{
    struct thread *thread = call->thread;
    bool is_in_burst = call->start < thread->last_exit + thresholds.slow_call && call->role == ROLE_POST;
    thread->burst_bytes = (is_in_burst ? thread->burst_bytes : 0) + bytes;
    if (PEEK(is_forgone) || (bytes < LARGE_POST && thread->burst_bytes < REAL_TRAFFIC))
        return;
    wire_looks_left = IDLE_LOOKS;
    may_have_idled = true;
    posted_at = call->start;
}

void wire_within_call(struct call *call)
{
    if (wire_is_wanted() && is_due(clock_ticks(), BETWEEN_LOOKS_OF_POLLS_NS))
        look_in_call(call, 0);
}

void wire_at_entry(struct call *call)
{
    if (is_due_at(call, call->start, call->role >= ROLE_TEST))
        look_in_call(call, 0);
    if (is_wait(call))
        may_have_idled = true;
}

void wire_at_exit(struct call *call)
{
    bool is_quick = call->end - call->start < thresholds.slow_call;
    if (is_due_at(call, call->end, call->role >= ROLE_TEST && is_quick)) {
        uint64_t before = clock_ticks();
        look_in_call(call, call->end);
        overhead_charge(before, clock_ticks());
    }
    if (is_wait(call)) {
        may_have_idled = true;
        waited_at = call->end;
    }
}

void wire_end(struct log *log)
{
    wire_looks_left = 0;
    if (!PEEK(socket_count) || PEEK(is_forgone))
        return;
    while (!sockets_try_lock())
        sched_yield();
    look(0);
    write_looks(log);
    facts_of_sockets(log);
    sockets_unlock();
}

void wire_forgo(void) { is_forgone = true; }
