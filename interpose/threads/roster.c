#include "threads/roster.h"

#include "core/system.h"
#include "trace/call.h"

#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A ring delays its thread's start by about 100 µs. Threads that come faster than this start without one,
 * and get it from the collector if they are still there. */
enum { RINGS_AT_ONCE = 256, NS_FOR_EACH_MORE_RING = 10000000 };

struct slot roster[MOST_THREADS];
atomic_uint roster_length, roster_overflow;
_Thread_local bool makes_driver_threads;
atomic_bool driver_threads_compute;

static atomic_bool listing, sampling;
static _Atomic uint64_t rings_paid_until;

static struct slot *claim(void)
{
    for (unsigned i = 0; i < MOST_THREADS; i++) {
        enum slot_use expected = SLOT_FREE;
        if (PEEK(roster[i].use) != SLOT_FREE ||
            !atomic_compare_exchange_strong(&roster[i].use, &expected, SLOT_CLAIMED))
            continue;
        for (unsigned length = roster_length; length <= i;)
            atomic_compare_exchange_weak(&roster_length, &length, i + 1);
        roster[i].foreign = roster[i].of_driver = roster[i].wants_ring = roster[i].met = false;
        roster[i].ring = NULL;
        roster[i].cpu_ns = 0;
        return &roster[i];
    }
    roster_overflow++;
    return NULL;
}

/* Apart, so that enrol_and_run can end in a jump and leave no frame in the program's stacks. */
__attribute__((noinline)) UNSANITIZED void roster_sample(struct slot *slot)
{
    struct timespec now;
    slot->wants_ring = false;
    slot->ring = ring_open(slot->tid);
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    slot->opened_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void roster_adopt(struct slot *slot)
{
    if (slot->of_driver && slot->foreign && sampling && driver_threads_compute) {
        slot->foreign = false;
        slot->wants_ring = true;
    }
}

static bool may_start_with_ring(void)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC), paid = rings_paid_until;
    if (paid > now + (uint64_t)RINGS_AT_ONCE * NS_FOR_EACH_MORE_RING)
        return false;
    rings_paid_until = (paid > now ? paid : now) + NS_FOR_EACH_MORE_RING;
    return true;
}

UNSANITIZED static void *enrol_and_run(void *claimed)
{
    struct slot *slot = claimed;
    void *(*run)(void *) = slot->run, *argument = slot->argument;
    slot->tid = (int)syscall(SYS_gettid);
    makes_foreign_threads = slot->foreign;
    makes_driver_threads = slot->of_driver;
    if (slot->state == STATE_RUNNING)
        roster_sample(slot);
    atomic_store_explicit(&slot->use, SLOT_READY, memory_order_release);
    return run(argument);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    static _Atomic(typeof(pthread_create) *) next;
    if (!PEEK(next))
        next = (typeof(pthread_create) *)dlsym(RTLD_NEXT, "pthread_create");
    struct slot *slot = listing && recorder_state != RECORDER_DISABLED ? claim() : NULL;
    if (!slot)
        return next(thread, attributes, run, argument);
    slot->run = run;
    slot->argument = argument;
    slot->of_driver = makes_driver_threads;
    slot->foreign = makes_foreign_threads || makes_driver_threads || inside_wrapper.stack;
    slot->wants_ring = sampling && !slot->foreign;
    slot->state = slot->wants_ring && may_start_with_ring() ? STATE_RUNNING : STATE_ASLEEP;
    int error = next(thread, attributes, enrol_and_run, slot);
    if (error)
        slot->use = SLOT_FREE;
    return error;
}

static struct slot *enrol(int tid, enum thread_state state)
{
    struct slot *slot = claim();
    if (!slot)
        return NULL;
    slot->tid = tid;
    slot->state = state;
    if (sampling)
        roster_sample(slot);
    slot->use = SLOT_READY;
    return slot;
}

bool roster_open(bool sample)
{
    int self = (int)syscall(SYS_gettid);
    sampling = sample;
    const struct slot *main = enrol(self, STATE_RUNNING);
    sampling = main && main->ring;
    DIR *tasks = opendir("/proc/self/task");
    /* One that is running after all shows it with its first event. */
    for (struct dirent *entry; tasks && (entry = readdir(tasks));)
        if (atoi(entry->d_name) > 0 && atoi(entry->d_name) != self)
            enrol(atoi(entry->d_name), STATE_ASLEEP);
    if (tasks)
        closedir(tasks);
    listing = true;
    return sampling;
}

void roster_close(void) { listing = false; }
