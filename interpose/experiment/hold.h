/* Holds: polling pending requests until they are done, with calls that complete and free nothing.
 *
 * Callers hold the experiment's lock. */
#pragma once

#include "mpi/requests.h"

struct hold {
    word site; /* of the call that it is in */
    uint32_t burst, block;
    bool is_last; /* no more posts are foreseen in the burst */
    /* How many more receives, or partitions of them, to wait for. Peers may not have sent the others yet. */
    unsigned receives;
    uint64_t deadline;
};

enum hold_outcome { NOTHING_TO_HOLD, HELD, HELD_TO_DEADLINE };

/* Lists a request that has just been posted or started. */
void hold_list(const struct request *request, word variable, word site, uint32_t burst);
void hold_forget_all(void);
/* Before a call that may complete or free these requests. They are not polled until it gives them back. */
void hold_lend(const struct call *call, int count, word requests);
/* After that call. Those whose handles it left alone are pending still. */
void hold_take_back(const struct call *call);
void hold_forget(int count, word requests);

/* Adds the receives that it saw arrive to `received`. */
enum hold_outcome hold_requests(struct call *call, struct hold hold, unsigned *received);
/* Once the call's time takes in the hold: records that it saw these requests complete. */
void hold_record_completions(struct call *call);
