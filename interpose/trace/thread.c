#include "trace/thread.h"

#include "core/clock.h"
#include "core/locks.h"
#include "trace/fibers.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ANCHOR_EVERY_NS = 10000000 };

_Thread_local struct thread *this_thread;

/* A new thread carries on the file of one that has ended, so short-lived threads leave few files. */
static struct thread *idle_threads;
static spinlock idle_lock;
static pthread_key_t exit_hook;

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        recording_stop(STOP_MEMORY, ENOMEM);
    return memory;
}

static void retire(void *unused)
{
    (void)unused;
    fibers_leave();
    struct thread *thread = this_thread;
    if (!thread)
        return;
    this_thread = NULL;
    thread->open_call = NULL;
    spin_acquire(&idle_lock);
    thread->next_idle = idle_threads;
    idle_threads = thread;
    spin_release(&idle_lock);
}

static void create_exit_hook(void) { pthread_key_create(&exit_hook, retire); }

static struct thread *adopt_idle(void)
{
    spin_acquire(&idle_lock);
    struct thread *thread = idle_threads;
    if (thread)
        idle_threads = thread->next_idle;
    spin_release(&idle_lock);
    return thread;
}

struct thread *thread_create(enum thread_role role)
{
    struct thread *thread = allocate(sizeof *thread);
    if (thread) {
        log_open(&thread->log, role);
        overhead_enrol(&thread->tally);
    }
    return thread;
}

struct thread *thread_attach(enum thread_role role)
{
    struct thread *thread = role == THREAD_OTHER ? adopt_idle() : NULL;
    if (!thread && !(thread = thread_create(role)))
        return NULL;
    thread->runner = &inside_wrapper;
    if (role == THREAD_OTHER) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, create_exit_hook);
        pthread_setspecific(exit_hook, thread);
    }
    thread->cpu_anchor.tick = 0;
    thread->region_depth = 0;
    log_fact(&thread->log, "tid=%ld", syscall(SYS_gettid));
    thread_write_anchor(thread);
    return this_thread = thread;
}

void thread_write_anchor(struct thread *thread)
{
    struct record anchor = {.kind = RECORD_ANCHOR};
    clock_pair(&anchor.large, &anchor.pair[0]);
    bool keeps_folds = thread->folds.end == thread->log.slot;
    log_put(&thread->log, anchor);
    if (keeps_folds)
        thread->folds.end = thread->log.slot;
    thread->next_anchor_tick = anchor.large + clock_ticks_in(ANCHOR_EVERY_NS);
}

void thread_grow_scratch(struct thread *thread, size_t bytes)
{
    free(thread->scratch);
    thread->scratch = allocate(bytes);
    thread->scratch_bytes = thread->scratch ? bytes : 0;
}
