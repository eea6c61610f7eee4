/* Turns one thread's changes of state and samples into records, more coarsely as they add up. */
#pragma once

#include "threads/file.h"

struct history {
    uint16_t slot;
    uint32_t tid;
    uint64_t since; /* all before this is in `span`, or written */
    struct {
        uint64_t start, ns[STATES_OF_A_SPAN];
    } span;
    /* These outlive the thread, so that a slot that is used again and again thins out too. */
    uint64_t samples_seen, records;
    unsigned level; /* each halves the detail */
};

/* The level of detail after this many records of one kind. */
unsigned history_level(uint64_t records);
/* Tells how many threads share the room for detail. */
void history_share_among(unsigned threads);
void history_begin(struct history *history, uint16_t slot, uint32_t tid, uint64_t time);
/* The thread was in this state from the last such call until `time`. */
void history_advance(struct history *history, enum thread_state state, uint64_t time);
/* Likewise, where only the amounts are known and not their order. It was running for the rest. */
void history_advance_mixed(struct history *history, uint64_t asleep_ns, uint64_t queued_ns, uint64_t time);
void history_sample(struct history *history, word address, uint64_t time);
void history_end(struct history *history);
