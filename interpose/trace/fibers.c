#include "trace/fibers.h"

#include "core/locks.h"
#include "mpi/fresh.h"

#include <pthread.h>
#include <signal.h>

/* Two frames that are closer than this are on one stack. */
enum { SMALLEST_STACK = 8 << 10 };
/* Each takes a file. */
enum { MOST_SUSPENDED = 256 };

static spinlock held;
static struct thread *spares;
static atomic_uint made;
static atomic_bool any_seen;

/* Safe only for a stack that is known to be there. */
__attribute__((no_sanitize("address", "thread"))) static bool seems_nested(struct caller caller)
{
    /* The last call may have been left by an exception or a longjmp. It was if this caller is no deeper in
     * the stack, or if its return address has been overwritten since. */
#if defined(__x86_64__)
    return caller.stack < inside_wrapper.stack &&
           ((const void *const *)inside_wrapper.stack)[-1] == inside_wrapper.address;
#else
    return caller.stack < inside_wrapper.stack;
#endif
}

static bool is_on_own_stack(const char *address)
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

struct search {
    bool found, opaque;
};

static bool look_for_open_call(const struct native_frame *frame, void *argument)
{
    struct search *search = argument;
    *search = (struct search){frame->address == inside_wrapper.address, frame->opaque};
    return !search->found;
}

static bool is_on_signal_stack(void)
{
    stack_t stack;
    return sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_ONSTACK;
}

enum relation { NESTED, AFTER_ABANDONED, ON_ANOTHER_STACK };

static enum relation relation_to_open_call(struct caller caller)
{
    ptrdiff_t deeper = inside_wrapper.stack - caller.stack;
    if (deeper > -SMALLEST_STACK && deeper < SMALLEST_STACK)
        return seems_nested(caller) ? NESTED : AFTER_ABANDONED;
    bool both_own = is_on_own_stack(caller.stack) && is_on_own_stack(inside_wrapper.stack);
    /* Fibers' stacks may be arrays on the thread's own. */
    if (both_own && !seems_nested(caller))
        return any_seen ? ON_ANOTHER_STACK : AFTER_ABANDONED;
    /* MPI-IO makes many nested calls from one place, and unwinding takes microseconds. */
    static _Thread_local const char *last_nested, *last_outer;
    if (both_own && last_nested == caller.stack && last_outer == inside_wrapper.stack)
        return NESTED;
    struct search search = {0};
    if (deeper > 0)
        unwind_from(caller, look_for_open_call, &search);
    if (!search.found && !(both_own && search.opaque) && !is_on_signal_stack())
        return ON_ANOTHER_STACK;
    last_nested = caller.stack;
    last_outer = inside_wrapper.stack;
    return NESTED;
}

static void note_once(struct thread *thread)
{
    if (!atomic_exchange(&any_seen, true))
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

static bool switch_away(void)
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

bool fibers_is_nested(struct caller caller)
{
    if (this_thread && this_thread->runner != &inside_wrapper)
        fibers_notice_move();
    if (!inside_wrapper.stack)
        return false;
    enum relation relation = relation_to_open_call(caller);
    if (relation == NESTED || !this_thread)
        return relation == NESTED;
    /* The open call may yet return, and then needs its scratch memory and its requests as it left them. */
    fresh_retire();
    if (relation == ON_ANOTHER_STACK && this_thread->open_call)
        return !switch_away();
    this_thread->open_call = NULL;
    this_thread->scratch = NULL;
    this_thread->scratch_bytes = 0;
    return false;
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
