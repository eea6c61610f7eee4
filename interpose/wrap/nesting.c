#include "wrap/nesting.h"

#include "mpi/recent_requests.h"
#include "sites/unwind.h"
#include "trace/fibers.h"

#include <signal.h>

/* Two frames that are closer than this are on one stack. */
enum { SMALLEST_STACK = 8 << 10 };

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
        return fibers_seen ? ON_ANOTHER_STACK : AFTER_ABANDONED;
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

bool call_is_nested(struct caller caller)
{
    if (this_thread && this_thread->runner != &inside_wrapper)
        fibers_notice_move();
    if (!inside_wrapper.stack)
        return false;
    enum relation relation = relation_to_open_call(caller);
    if (relation == NESTED || !this_thread)
        return relation == NESTED;
    /* The open call may yet return, and then needs its scratch memory and its requests as it left them. */
    recent_disable();
    if (relation == ON_ANOTHER_STACK && this_thread->open_call)
        return !fibers_switch_away();
    this_thread->open_call = NULL;
    this_thread->scratch = NULL;
    this_thread->scratch_bytes = 0;
    return false;
}
