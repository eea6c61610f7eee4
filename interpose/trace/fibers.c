#include "trace/fibers.h"

#include "core/locks.h"

#include <pthread.h>

/* Each takes a file. */
enum { MOST_SUSPENDED = 256 };

static spinlock held;
static struct thread *spares;
static atomic_uint made;
atomic_bool fibers_seen;

bool is_on_own_stack(const char *address)
{
    static _Thread_local void *low;
    static _Thread_local size_t size;
    pthread_attr_t attributes;
    if (!size && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &low, &size);
        pthread_attr_destroy(&attributes);
    }
    return (word)address - (word)low < size;
}

static void note_once(struct thread *thread)
{
    if (!atomic_exchange(&fibers_seen, true))
        log_fact(&thread->log, "fibers=1");
}

/* These two need the lock. */
static void forget_if_moved(void)
{
    if (this_thread && this_thread->runner != &inside_wrapper) {
        this_thread = NULL;
        inside_wrapper.stack = NULL;
    }
}

static void set_aside(void)
{
    struct thread *thread = this_thread;
    thread->runner = NULL;
    thread->suspended_caller = inside_wrapper;
    if (!(thread->suspended_call = thread->open_call)) {
        /* In order of number, so that the main thread's is used whenever it is free. */
        struct thread **link = &spares;
        while (*link && (*link)->log.index < thread->log.index)
            link = &(*link)->next_idle;
        thread->next_idle = *link;
        *link = thread;
    }
    thread->open_call = NULL;
    this_thread = NULL;
    inside_wrapper.stack = NULL;
}

static void run_here(struct thread *thread)
{
    thread->runner = &inside_wrapper;
    thread->cpu_anchor.tick = 0;
    thread->cpu_anchor.cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    this_thread = thread;
}

void fibers_notice_move(void)
{
    spin_acquire(&held);
    forget_if_moved();
    spin_release(&held);
}

void fibers_leave(void)
{
    spin_acquire(&held);
    forget_if_moved();
    if (this_thread && this_thread->open_call && !is_on_own_stack(inside_wrapper.stack))
        set_aside();
    spin_release(&held);
}

bool fibers_switch_away(void)
{
    spin_acquire(&held);
    forget_if_moved();
    if (this_thread)
        set_aside();
    struct thread *thread = spares;
    if (thread) {
        spares = thread->next_idle;
        run_here(thread);
    }
    spin_release(&held);
    if (!thread && made++ < MOST_SUSPENDED && (thread = thread_create(THREAD_OTHER))) {
        run_here(thread);
        thread_write_anchor(thread);
        note_once(thread);
    }
    if (!thread)
        recording_stop(STOP_FIBERS, 0);
    return thread;
}

bool fibers_resume(struct call *call)
{
    struct thread *thread = call->thread;
    spin_acquire(&held);
    forget_if_moved();
    bool is_suspended = thread->suspended_call == call;
    bool resumes = is_suspended || thread->open_call == call;
    if (resumes) {
        struct caller caller = is_suspended ? thread->suspended_caller : *thread->runner;
        if (this_thread)
            set_aside();
        run_here(thread);
        thread->suspended_call = NULL;
        thread->open_call = call;
        inside_wrapper = caller;
    }
    spin_release(&held);
    note_once(thread);
    return resumes;
}
