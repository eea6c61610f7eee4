/* The life of one wrapped call. Every generated wrapper runs:
 *
 *     call_enter, [describe its operations], call_start, the real function, call_return,
 *     [note what came of them], call_leave
 */
#pragma once

#include "core/clock.h"
#include "functions.h"
#include "trace/thread.h"
#include "watch/watch.h"

struct caller {
    const void *address; /* the return address */
    const char *stack;   /* the caller's stack pointer */
};

/* An operation as the program described it. */
struct operation {
    uint8_t flags;
    bool listed; /* by the Wait that is now in progress */
    struct envelope envelope;
    uint64_t address, bytes, bytes_received;
    uint32_t channel; /* of a persistent collective: its place among those of its communicator, from 1 */
    struct place place;
    struct watch *watch;
};

struct call {
    struct thread *thread;
    struct record *record;
    uint64_t slot; /* 0 while recording is paused or stopped */
    uint64_t start, end;
    enum function function;
    enum role role;
    bool python;  /* made from Python code */
    bool delayed; /* the recorder did slow work since `start` */
    bool found;   /* a poll succeeded */
    /* The requests that the program passed, as they were on entry. */
    const void *handles;
    int handle_count;
    /* At most two, for MPI_Sendrecv and its kin, with the receive first. */
    struct operation operations[2];
    int operation_count;
    struct request *starting; /* out of the table while Start may change their handles */
    struct record muted;
};

enum recorder_state { RECORDER_IDLE, RECORDER_ACTIVE, RECORDER_DISABLED };
extern _Atomic enum recorder_state recorder_state;
extern atomic_bool recorder_paused;
/* The stack pointer of the caller of the wrapper that this thread is in, or NULL. */
extern _Thread_local const char *inside_wrapper;

extern struct thresholds {
    uint64_t fresh_cpu_anchor, slow_call, longest_fold, native_spin, python_spin;
} thresholds;

void calls_start(void);

/* False for a call that is not the program's own, or not to be recorded. */
bool call_enter(struct call *call, enum function function, struct caller caller);
void call_finish_slow(struct call *call);
void call_fold(struct call *call);

static inline void call_start(struct call *call)
{
    if (unlikely(watch_pending()) && call->role != ROLE_LOCAL)
        watch_at_entry(call);
    if (unlikely(call->delayed))
        call->record->large = call->start = clock_ticks();
    log_flush(&call->thread->log, NULL);
}

static inline void call_return(struct call *call, int result)
{
    call->end = clock_ticks();
    if (unlikely(call->thread->open_call != call))
        call->record = &call->muted; /* taken for abandoned, as when the program switched stacks */
    uint64_t ticks = call->end > call->start ? call->end - call->start : 1;
    call->record->medium = saturated(ticks);
    if (unlikely(result))
        log_publish(call->record, RECORD_FAILED_CALL);
    if (unlikely(ticks > thresholds.slow_call))
        call_finish_slow(call);
    if (unlikely(watch_pending()) && call->role != ROLE_LOCAL)
        watch_at_exit(call);
}

static inline void call_leave(struct call *call)
{
    struct thread *thread = call->thread;
    if (call->role >= ROLE_TEST && !call->found && call->record->kind == RECORD_CALL)
        call_fold(call);
    log_flush(&thread->log, call->record);
    if (call->role != ROLE_LOCAL)
        thread->last_exit = call->end;
    thread->open_call = NULL;
    thread->log.pinned = NULL;
    inside_wrapper = NULL;
}

/* A record that belongs to this call, and is dropped with it while recording is paused. */
static inline void call_put(struct call *call, struct record record)
{
    if (likely(call->slot))
        log_put(&call->thread->log, record);
}
