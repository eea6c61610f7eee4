/* The life of one wrapped call. Every generated wrapper runs:
 *
 *     call_enter, [describe its operations], call_start, the real function, call_return,
 *     [note what came of them], call_leave
 */
#pragma once

#include "sites/sites.h"
#include "trace/call.h"
#include "watch/watch.h"
#include "wire/wire.h"

/* The thread that is to record this call, or NULL. */
struct thread *call_admit(enum function function, struct caller caller);
/* Finds the call a record where that takes more than an append. Returns the tick of its entry. */
uint64_t call_make_room(struct call *call, uint64_t now);
void call_start_unusually(struct call *call);
void call_return_unusually(struct call *call, int result);
void call_look_at_exit(struct call *call);
/* For a call that has gone on since call_return. */
void call_end_again(struct call *call);
void call_fold(struct call *call);

/* False for a call that is not the program's own, or not to be recorded. */
INLINE bool call_enter(struct call *call, enum function function, enum role role, struct caller caller)
{
    struct thread *thread = this_thread;
    if (unlikely(!thread || inside_wrapper.stack ||
                 atomic_load_explicit(&recorder_state, memory_order_acquire) != RECORDER_ACTIVE) &&
        !(thread = call_admit(function, caller)))
        return false;
    inside_wrapper = caller;
    call->thread = thread;
    struct site site = site_of(thread, function, caller);
    if (is_routine_of_mpi4py(function) && site.python) {
        /* It is priced as the cheapest call that is measured. */
        tally_add(&thread->tally, CHARGE_CALL, 1);
        tally_add(&thread->tally, CHARGE_EMPTY_POLL, 1);
        inside_wrapper.stack = NULL;
        return false;
    }
    struct log *log = &thread->log;
    uint64_t now = clock_ticks();
    if (unlikely(now - thread->cpu_anchor.tick > thresholds.cpu_anchor_age) || unlikely(log_is_full(log)) ||
        unlikely(PEEK(recorder_paused)) || unlikely(PEEK(recording_stopped)))
        now = call_make_room(call, now);
    else {
        call->slot = log->slot++;
        call->record = log->cursor++;
    }
    struct record *record = call->record;
    record->small = site.id;
    record->large = now;
    log_publish(record, RECORD_CALL);

    tally_add(&thread->tally, CHARGE_CALL, 1);
    thread->open_call = call;
    call->start = now;
    call->function = (uint16_t)function;
    call->role = (uint8_t)role;
    call->delayed = call->found = call->small_message = false;
    call->operation_count = 0;
    call->python = site.python;
    return true;
}

/* At receive buffers, or at the wire. */
INLINE bool call_looks(enum role role)
{
    return role != ROLE_LOCAL && unlikely(PEEK(watch_count) | PEEK(wire_looks_left));
}

/* After a gap too short to hold work, the last look still stands. */
INLINE bool call_looks_at_entry(const struct call *call, enum role role)
{
    return call_looks(role) && unlikely(call->start - call->thread->last_exit > thresholds.python_spin);
}

INLINE void call_start(struct call *call, enum role role)
{
    if (unlikely(call->delayed) || call_looks_at_entry(call, role))
        call_start_unusually(call);
}

INLINE void call_return(struct call *call, enum role role, int result)
{
    struct thread *thread = call->thread;
    uint64_t end = call->end = clock_ticks(), ticks = end - call->start;
    if (likely(!result) && likely(ticks - 1 < thresholds.slow_call) && likely(thread->open_call == call) &&
        likely(thread == this_thread))
        call->record->medium = (uint32_t)ticks;
    else
        call_return_unusually(call, result);
    if (call_looks(role))
        call_look_at_exit(call);
}

INLINE void call_leave(struct call *call, enum role role)
{
    struct thread *thread = call->thread;
    if (role >= ROLE_TEST && likely(!call->found) && likely(call->record->kind == RECORD_CALL))
        call_fold(call);
    if (role != ROLE_LOCAL)
        thread->last_exit = call->end;
    thread->open_call = NULL;
    inside_wrapper.stack = NULL;
}

/* One copy of the same four steps, for the hundreds of functions that programs seldom call. */
bool shared_call_enter(struct call *call, enum function function, enum role role, struct caller caller);
void shared_call_start(struct call *call, enum role role);
void shared_call_return(struct call *call, enum role role, int result);
void shared_call_leave(struct call *call, enum role role);
