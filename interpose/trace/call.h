/* An open call, and the state that all calls share. wrap/enter_leave.h takes one from its entry to its end.
 */
#pragma once

#include "core/clock.h"
#include "trace/thread.h"

/* An operation as the program described it. */
struct operation {
    uint8_t flags;
    bool listed;      /* by the Wait that is now in progress */
    uint32_t channel; /* of a persistent collective: its place among those of its communicator, from 1 */
    struct envelope envelope;
    uint64_t address, bytes, bytes_received;
    struct grain grain;
    struct place place;
    struct watch *watch;
};

struct call {
    struct thread *thread;
    struct record *record;
    uint64_t slot; /* 0 while recording is paused or stopped */
    uint64_t start, end;
    uint64_t returned; /* while buffers are watched: `end`, before any look was added to it */
    uint16_t function; /* an enum function */
    uint8_t role;      /* an enum role */
    uint8_t operation_count;
    bool delayed;       /* the recorder did slow work since `start` */
    bool found;         /* a poll succeeded */
    bool small_message; /* post_message wrote its one operation in place */
    bool python;        /* made from Python code */
    /* The requests that the program passed, as they were on entry. */
    const void *handles;
    /* Of a Wait for all: the statuses that stand in for MPI_STATUSES_IGNORE, or 0. */
    word own_statuses;
    int own_status_count;
    /* At most two, for MPI_Sendrecv and its kin, with the receive first. */
    struct operation operations[2];
    struct request *starting; /* out of the table while Start may change their handles */
    struct record muted;
};

enum recorder_state { RECORDER_IDLE, RECORDER_ACTIVE, RECORDER_DISABLED };
INTERNAL extern _Atomic enum recorder_state recorder_state;
INTERNAL extern atomic_bool recorder_paused;
/* The caller of the wrapper that this thread is in. Its stack is NULL outside any. */
extern _Thread_local struct caller inside_wrapper;

INTERNAL extern struct thresholds {
    uint64_t cpu_anchor_age, slow_call, longest_fold, native_spin, python_spin;
} thresholds;

void calls_start(void);

/* A record that belongs to this call, and is dropped with it while recording is paused. */
static inline void call_put(struct call *call, struct record record)
{
    if (likely(call->slot))
        log_put(&call->thread->log, record);
}
