/* Locks that cost the thread that started MPI no atomic operation, for as long as no other thread wants one.
 * mpi4py asks for MPI_THREAD_MULTIPLE, yet most programs call MPI from one thread.
 *
 * That thread marks its critical sections with plain stores. The first other thread to lock anything ends the
 * favour for good: it has the kernel run a memory barrier on all cores, and waits for the mark to go. */
#pragma once

#include "core/base.h"

#include <sched.h>

typedef atomic_bool spinlock;

/* These two are always atomic, and do not end the favour. */
static inline void spin_acquire(spinlock *held)
{
    while (unlikely(atomic_exchange_explicit(held, true, memory_order_acquire)))
        sched_yield();
}

static inline void spin_release(spinlock *held) { atomic_store_explicit(held, false, memory_order_release); }

/* Call it as the library loads: with other threads running it takes milliseconds. */
void locks_prepare(void);
/* Once at most. It does nothing where the kernel has no such barrier. */
void locks_favour_this_thread(void);

extern _Thread_local bool is_favoured;
INTERNAL extern struct favour {
    atomic_uint depth; /* of the favoured thread's critical sections; no other writes it */
    atomic_bool ending;
} favour;

INLINE void alone_end(void)
{
    atomic_store_explicit(&favour.depth, PEEK(favour.depth) - 1, memory_order_release);
}

/* If true, no other thread holds any lock or gets one before alone_end. */
INLINE bool alone_begin(void)
{
    if (unlikely(!is_favoured))
        return false;
    atomic_store_explicit(&favour.depth, PEEK(favour.depth) + 1, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (likely(!PEEK(favour.ending)))
        return true;
    alone_end();
    return false;
}

void lock_among_threads(spinlock *held);

INLINE void lock(spinlock *held)
{
    if (unlikely(!alone_begin()))
        lock_among_threads(held);
}

INLINE void unlock(spinlock *held)
{
    if (unlikely(PEEK(*held)))
        spin_release(held);
    else
        alone_end();
}
