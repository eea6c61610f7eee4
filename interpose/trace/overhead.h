/* What the recorder costs this process. Quick steps are only counted, at prices that are measured as MPI
 * starts. Slower upkeep is timed as it happens. */
#pragma once

#include "core/base.h"

struct log;

enum charge {
    CHARGE_CALL,
    CHARGE_EMPTY_POLL,
    CHARGE_STACK_WORD,
    CHARGE_TRAIL,
    CHARGE_PYTHON_SITE,
    CHARGE_PYTHON_FRAME,
    CHARGE_UPKEEP_TICKS,
    CHARGES
};

/* One thread adds to it, and the one that ends MPI reads it. */
struct tally {
    _Atomic uint64_t amounts[CHARGES];
    struct tally *next;
};

INLINE void tally_add(struct tally *tally, enum charge charge, uint64_t amount)
{
    atomic_store_explicit(&tally->amounts[charge], PEEK(tally->amounts[charge]) + amount,
                          memory_order_relaxed);
}

/* Nanoseconds for one of each. An empty poll and a Python site count as calls too. */
struct prices {
    double call_ns, empty_poll_ns, stack_word_ns, trail_ns, python_site_ns, python_frame_ns;
};

void overhead_enrol(struct tally *tally);
/* Forgets what the calling thread has spent so far, since the run begins when MPI has started. */
void overhead_start(struct prices measured);
/* Charges the calling thread for a brief piece of upkeep between these ticks. */
void overhead_charge(uint64_t start, uint64_t end);
/* And for learning a stack since this tick, which takes longer. */
void overhead_charge_learning(uint64_t start);
/* And for all the time since this tick, in which it may have waited for the file system. */
void overhead_charge_stall(uint64_t start);
void overhead_write(struct log *log);
