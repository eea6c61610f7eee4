#include "threads/callers.h"

#include "core/clock.h"
#include "core/system.h"
#include "threads/collector.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* Less than this between two readings is the disagreement of the clocks. */
    SHORTEST_ABSENCE_NS = 20000,
    /* A look takes about 10 µs, so these keep all looks together to 1% of one core. */
    LOOKS_AT_ONCE = 16,
    NS_FOR_EACH_MORE_LOOK = 1000000,
};

static _Thread_local struct {
    int tid;
    uint64_t read_ns, cpu_ns, queued_ns, looked_ns;
    long sleeps;
    enum thread_state main_was;
    struct history history;
} self;
static _Atomic uint64_t looks_written;

/* False on a kernel that keeps no such figure. */
static bool read_queued_ns(uint64_t *queued_ns)
{
    char text[96];
    unsigned long long running, queued;
    read_small_file("/proc/thread-self/schedstat", text, sizeof text);
    if (sscanf(text, "%llu %llu", &running, &queued) != 2 || !running)
        return false;
    *queued_ns = queued;
    return true;
}

/* How much of an absence was for want of a core. */
static uint64_t queued_part(uint64_t absent_ns)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    bool slept = usage.ru_nvcsw != self.sleeps;
    self.sleeps = usage.ru_nvcsw;
    uint64_t before = self.queued_ns;
    uint64_t queued = read_queued_ns(&self.queued_ns) ? self.queued_ns - before : 0;
    return slept && queued < absent_ns ? queued : absent_ns;
}

static void note_own_absence(uint64_t now, uint64_t cpu_ns)
{
    uint64_t passed = now - self.read_ns, ran = cpu_ns - self.cpu_ns;
    if (!self.read_ns) {
        queued_part(0);
        history_begin(&self.history, self.tid != threads_main_tid, (uint32_t)self.tid, now);
    } else if (passed > ran + SHORTEST_ABSENCE_NS) {
        uint64_t queued = queued_part(passed - ran);
        if (threads_lock()) {
            history_advance(&self.history, STATE_RUNNING, self.read_ns);
            history_advance_mixed(&self.history, passed - ran - queued, queued, now);
            threads_unlock();
        }
    }
    self.read_ns = now;
    self.cpu_ns = cpu_ns;
}

/* A join, a lock, a condition and a barrier all sleep on a futex. A timer, a file and a device do not. */
static enum thread_state state_of(int tid)
{
    char path[64], text[32];
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", tid);
    if (!read_small_file(path, text, sizeof text) || *text == 'r')
        return STATE_RUNNING;
    return atol(text) == SYS_futex ? STATE_JOINING : STATE_ASLEEP;
}

static bool may_look(uint64_t now, bool leaving)
{
    static _Atomic uint64_t paid_until;
    uint64_t paid = paid_until, price = (uint64_t)NS_FOR_EACH_MORE_LOOK << history_level(PEEK(looks_written));
    /* The end of a slow call tells most, so the way in leaves half of the looks for that. */
    if (paid > now + (uint64_t)(leaving ? LOOKS_AT_ONCE : LOOKS_AT_ONCE / 2) * price)
        return false;
    paid_until = (paid > now ? paid : now) + price;
    return true;
}

static void look_at_main(uint64_t now)
{
    enum thread_state state = state_of(threads_main_tid), before = self.main_was;
    if ((state != STATE_RUNNING || before == STATE_JOINING) && threads_lock()) {
        looks_written++;
        threads_file_put((struct threads_record){.kind = THREADS_LOOK,
                                                 .flags = (uint8_t)state,
                                                 .tid = (uint32_t)self.tid,
                                                 .time = now,
                                                 .values = {self.looked_ns ? self.looked_ns : now, before}});
        threads_unlock();
    }
    self.main_was = state;
    self.looked_ns = now;
}

void caller_take_stock(uint64_t cpu_ns, bool leaving)
{
    if (!self.tid)
        self.tid = (int)syscall(SYS_gettid);
    bool is_main = self.tid == PEEK(threads_main_tid), sampled = PEEK(threads_are_sampled);
    if (is_main && sampled)
        return;
    /* Reading a file is a point at which a thread can be cancelled, and an MPI call need not be one. */
    int programs_errno = errno, cancelling;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (!sampled)
        note_own_absence(now, cpu_ns);
    if (!is_main && may_look(now, leaving))
        look_at_main(now);
    pthread_setcancelstate(cancelling, NULL);
    errno = programs_errno;
}

void caller_finish(void)
{
    if (self.read_ns && threads_lock()) {
        history_end(&self.history);
        threads_unlock();
    }
}
