#include "threads/collector.h"

#include "core/clock.h"
#include "core/settings.h"
#include "core/system.h"
#include "threads/roster.h"
#include "trace/thread.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Less CPU time than this in one collection is the disagreement of the clocks that are subtracted. */
enum { LEAST_UNSAMPLED_NS = 200000 };

atomic_bool threads_are_sampled;
atomic_int threads_main_tid;

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static bool collector_runs;
static uint64_t collected_until, process_cpu_ns, collector_cpu_ns;
/* The process's CPU time that no known thread has accounted for. Its clock lags theirs, so it can be below 0.
 */
static int64_t unexplained_ns;

static void acquire(void) { pthread_mutex_lock(&held); }

void threads_unlock(void) { pthread_mutex_unlock(&held); }

bool threads_lock(void)
{
    acquire();
    if (threads_main_tid)
        return true;
    threads_unlock();
    return false;
}

/* False once the thread has gone. The clock's number is made as in pthread_getcpuclockid. */
static bool read_cpu_clock(int tid, uint64_t *ns)
{
    struct timespec time;
    if (clock_gettime((clockid_t)(~(unsigned)tid << 3 | 6), &time))
        return false;
    *ns = (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
    return true;
}

struct batch {
    struct slot *slot;
    uint64_t running_ns;
    bool exited;
};

static void take(void *context, struct ring_event event)
{
    struct batch *batch = context;
    struct slot *slot = batch->slot;
    if (event.kind == RING_SAMPLE) {
        slot->state = STATE_RUNNING;
        history_sample(&slot->history, event.address, event.time);
        return;
    }
    enum thread_state until_now = event.kind == RING_SWITCHED_IN ? slot->last_absence : STATE_RUNNING;
    uint64_t from = slot->history.since > collected_until ? slot->history.since : collected_until;
    if (until_now == STATE_RUNNING && event.time > from)
        batch->running_ns += event.time - from;
    history_advance(&slot->history, until_now, event.time);
    batch->exited |= event.kind == RING_EXITED;
    if (event.kind == RING_SWITCHED_IN)
        slot->state = STATE_RUNNING;
    else
        slot->state = slot->last_absence = event.kind == RING_PREEMPTED ? STATE_QUEUED : STATE_ASLEEP;
}

/* After the ring filled, the CPU clock still tells how much of the rest the thread ran. */
static void bridge_lost_events(struct slot *slot, uint64_t running_ns, uint64_t now)
{
    uint64_t rest = now > slot->history.since ? now - slot->history.since : 0;
    uint64_t absent = rest > running_ns ? rest - running_ns : 0;
    history_advance_mixed(&slot->history, slot->last_absence == STATE_ASLEEP ? absent : 0,
                          slot->last_absence == STATE_QUEUED ? absent : 0, now);
}

static void release(struct slot *slot)
{
    if (slot->ring) {
        history_end(&slot->history);
        ring_close(slot->ring);
    }
    slot->use = SLOT_FREE;
}

/* Returns the CPU time that the thread has used since the last collection, as far as that is known. */
static uint64_t collect_from(struct slot *slot, bool last)
{
    if (slot->wants_ring)
        roster_sample(slot);
    if (slot->ring && !slot->met) {
        slot->met = true;
        slot->last_absence = STATE_ASLEEP;
        history_begin(&slot->history, (uint16_t)(slot - roster), (uint32_t)slot->tid, slot->opened_ns);
    }
    uint64_t before = slot->cpu_ns, now = clock_ns(CLOCK_MONOTONIC);
    bool alive = read_cpu_clock(slot->tid, &slot->cpu_ns);
    uint64_t used = slot->cpu_ns > before ? slot->cpu_ns - before : 0;
    struct batch batch = {.slot = slot};
    if (slot->ring && ring_drain(slot->ring, take, &batch))
        bridge_lost_events(slot, used > batch.running_ns ? used - batch.running_ns : 0, now);
    if (slot->ring && last && !batch.exited)
        history_advance(&slot->history, slot->state, now);
    if (!alive || batch.exited || last)
        release(slot);
    return alive ? used : batch.running_ns;
}

static void collect(bool last)
{
    static unsigned overflow;
    threads_file_check_modules();
    history_share_among(roster_length - 1);
    bool any_unsampled = overflow != roster_overflow;
    overflow = roster_overflow;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    for (struct slot *slot = roster; slot < roster + roster_length; slot++) {
        if (atomic_load_explicit(&slot->use, memory_order_acquire) != SLOT_READY)
            continue;
        bool known = slot->foreign || slot->ring || slot->tid == threads_main_tid;
        roster_adopt(slot);
        uint64_t used = collect_from(slot, last);
        unexplained_ns -= known ? (int64_t)used : 0;
        any_unsampled |= !known;
    }
    /* By subtraction, since a thread that has ended takes its own clock with it. */
    uint64_t before = process_cpu_ns;
    process_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    unexplained_ns += (int64_t)(process_cpu_ns - before);
    if (any_unsampled && unexplained_ns >= LEAST_UNSAMPLED_NS)
        threads_file_put(
            (struct threads_record){.kind = THREADS_UNSAMPLED,
                                    .time = collected_until,
                                    .values = {now - collected_until, (uint64_t)unexplained_ns}});
    if (unexplained_ns >= LEAST_UNSAMPLED_NS)
        unexplained_ns = 0;
    collected_until = now;
}

static void *collect_often(void *unused)
{
    for (unsigned turn = 1;; turn++) {
        nanosleep(&(struct timespec){0, TURN_NS}, NULL);
        acquire();
        bool goes_on = collector_runs = threads_main_tid != 0;
        if (goes_on && !PEEK(recording_stopped)) {
            collect(false);
            if (turn % TURNS_A_WRITE == 0)
                threads_file_flush();
            collector_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        }
        threads_unlock();
        if (!goes_on)
            return unused;
        if (is_turn_to_write(turn))
            logs_save();
    }
}

/* A collection takes the loader's lock, which a forked child must not inherit held. */
static void guard_forks(void) { pthread_atfork(acquire, threads_unlock, threads_unlock); }

void threads_start(struct log *log)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    acquire();
    threads_are_sampled =
        roster_open(settings.sampling != SAMPLING_OFF && rings_prepare(settings.sampling == SAMPLING_ON));
    threads_main_tid = (int)syscall(SYS_gettid);
    threads_file_begin(threads_are_sampled);
    for (struct slot *slot = roster; slot < roster + roster_length; slot++)
        if (slot->use == SLOT_READY)
            read_cpu_clock(slot->tid, &slot->cpu_ns);
    process_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    collected_until = clock_ns(CLOCK_MONOTONIC);
    bool runs = collector_runs = collector_runs || start_quiet_thread(collect_often);
    threads_unlock();
    if (runs)
        log_fact(log, "threads_file=1");
    else
        threads_end();
}

void threads_end(void)
{
    if (!threads_lock())
        return;
    roster_close();
    collect(true);
    threads_file_put((struct threads_record){.kind = THREADS_END, .time = collected_until});
    if (collector_runs)
        threads_file_flush();
    threads_main_tid = 0;
    tally_add(&this_thread->tally, CHARGE_UPKEEP_TICKS, clock_ticks_in(collector_cpu_ns));
    collector_cpu_ns = 0;
    threads_unlock();
}
