#include "wire/wire.h"

#include "core/system.h"
#include "trace/call.h"

#include <sched.h>
#include <semaphore.h>
#include <sys/prctl.h>

enum {
    /* Looking ends after this many in a row that saw less than LEAST_TRAFFIC, until the next large post. */
    IDLE_LOOKS = 256,
    LEAST_TRAFFIC = 8 << 10,
    /* No work fits in less, and polls in a tight loop share a look for longer. */
    BETWEEN_LOOKS_NS = 20000,
    BETWEEN_LOOKS_OF_POLLS_NS = 250000,
    /* The thread's sleep shrinks to see about this many bytes a look, and grows while it sees none. */
    BYTES_A_LOOK = 128 << 10,
    SHORTEST_SLEEP_NS = 25000,
    LONGEST_SLEEP_NS = 200000,
    /* It stops following after this long with nothing arriving. */
    SILENCE_NS = 10000000,
    /* What its waking costs the rank whose core it takes. */
    WAKING_NS = 8000,
    MOST_UNWRITTEN = 512,
};

/* Looks may take `credit_ns` at once, then one part in SHARE of the time. Once that is used up they rest until
 * half is back, so that some transfers are seen whole rather than all in part. */
enum { SHARE = 300 };
struct allowance {
    uint64_t credit_ns, paid_until;
    bool is_resting;
};

atomic_uint wire_looks_left;
static atomic_bool is_forgone, looks_away;
/* Since the last record there was a large post or the end of a wait, and so perhaps nothing to carry. */
static atomic_bool may_have_idled;
static _Atomic uint64_t looked_at;
static sem_t bell;

/* The sockets' lock guards these. */
static struct allowance of_calls = {.credit_ns = 4000000}, of_thread = {.credit_ns = 12000000};
static struct record unwritten[MOST_UNWRITTEN];
static unsigned unwritten_count;
static uint64_t bytes_seen;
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
    uint64_t most = thresholds.slow_call + clock_ticks_in(WAKING_NS) * PEEK(socket_count);
    allowance->paid_until =
        (allowance->paid_until > now ? allowance->paid_until : now) + (ticks < most ? ticks : most) * SHARE;
}

/* The bytes are put down to the time since the last look, up to `until`, or with 0 up to the end of this one. */
static struct traffic look(uint64_t until)
{
    struct traffic traffic = sockets_read();
    uint64_t since = PEEK(looked_at), now = until ? until : clock_ticks();
    looked_at = now = now > since ? now : since;
    bytes_seen += traffic.received + traffic.acknowledged;
    if (traffic.received || traffic.acknowledged || traffic.sent >= LEAST_TRAFFIC)
        unwritten[unwritten_count++] = (struct record){.kind = RECORD_WIRE,
.flags = atomic_exchange(&may_have_idled, false),
                                                       .medium = saturated(traffic.sent),
                                                       .large = now,
                                                       .pair = {since, traffic.received}};
    return traffic;
}

static void write_looks(struct log *log)
{
    for (unsigned i = 0; i < unwritten_count; i++)
        log_put(log, unwritten[i]);
    unwritten_count = 0;
}

static bool may_look(void)
{
    return !PEEK(looks_away) && !PEEK(recorder_paused) && !PEEK(recording_stopped) &&
           recorder_state == RECORDER_ACTIVE;
}

/* A transfer that compute hides has no call beside it, so only a thread can time it. */
static void follow(void)
{
    long sleep_ns = 2 * SHORTEST_SLEEP_NS;
    for (uint64_t heard = clock_ticks();;) {
        nanosleep(&(struct timespec){0, sleep_ns}, NULL);
        if (!sockets_try_lock())
            continue;
        uint64_t start = clock_ticks();
        bool goes_on = is_following = may_look() && unwritten_count < MOST_UNWRITTEN - 1 &&
                                      start < heard + clock_ticks_in(SILENCE_NS) && allows(&of_thread, start);
        uint64_t received = goes_on ? look(0).received : 0;
        pay(&of_thread, start, clock_ticks() - start + clock_ticks_in(WAKING_NS));
        sockets_unlock();
        if (!goes_on)
            return;
        heard = received >= LEAST_TRAFFIC ? start : heard;
        sleep_ns = received > BYTES_A_LOOK ? sleep_ns / 2 : received ? sleep_ns : sleep_ns * 5 / 4;
        sleep_ns = sleep_ns < SHORTEST_SLEEP_NS  ? SHORTEST_SLEEP_NS
                   : sleep_ns > LONGEST_SLEEP_NS ? LONGEST_SLEEP_NS
                                                 : sleep_ns;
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

/* Not before the connections have carried real traffic: they may be only the launcher's. */
static void ring(uint64_t now)
{
    if (is_following || bytes_seen < BYTES_A_LOOK || !allows(&of_thread, now))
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
        struct traffic traffic = look(until);
        unsigned left = PEEK(wire_looks_left);
        if (left && traffic.received + traffic.acknowledged < LEAST_TRAFFIC)
            atomic_compare_exchange_strong(&wire_looks_left, &left, left - 1);
        pay(&of_calls, start, clock_ticks() - start);
    }
    write_looks(&call->thread->log);
    if (!has_facts && bytes_seen >= BYTES_A_LOOK) {
        has_facts = true; /* now too, for a job that never ends */
        facts_of_sockets(&call->thread->log);
    }
    if (until ? call->role == ROLE_POST : call->role != ROLE_POST)
        ring(start);
    sockets_unlock();
}

static bool is_due(uint64_t now, uint64_t ns) { return now > PEEK(looked_at) + clock_ticks_in(ns); }

void wire_expect_traffic(void)
{
    if (PEEK(socket_count) && !PEEK(is_forgone)) {
        wire_looks_left = IDLE_LOOKS;
        may_have_idled = true;
    }
}

void wire_at_entry(struct call *call)
{
    if (is_due(call->start, call->role >= ROLE_TEST ? BETWEEN_LOOKS_OF_POLLS_NS : BETWEEN_LOOKS_NS))
        look_in_call(call, 0);
}

void wire_at_exit(struct call *call)
{
    bool is_quick_poll = call->role >= ROLE_TEST && call->end - call->start < thresholds.slow_call;
    if (is_due(call->end, is_quick_poll ? BETWEEN_LOOKS_OF_POLLS_NS : BETWEEN_LOOKS_NS)) {
        uint64_t before = clock_ticks();
        look_in_call(call, call->end);
        overhead_charge(before, clock_ticks());
    }
    if (call->role == ROLE_WAIT || call->role == ROLE_BLOCKING)
        may_have_idled = true;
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

void wire_look_away(bool away) { looks_away = away; }
