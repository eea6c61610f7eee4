/* Wait, Test, Request_get_status and Request_free: which requests a call completed. */
#pragma once

#include "mpi/operations.h"

/* How a call reports its outcome. A single request counts as all of one. */
enum quantifier { COMPLETES_ALL, COMPLETES_ANY, COMPLETES_SOME };

struct completing {
    enum quantifier quantifier;
    bool frees; /* false for MPI_Request_get_status, which leaves the request to a later Wait */
    int count;
    word requests;
    /* The call's own arguments, or 0 where it has none. */
    word flag_at, done_count_at, indices;
    /* Filled in by completions_expect: */
    word statuses;
    struct request **claimed;
};

/* Before the call. Returns the statuses to pass to MPI. */
word completions_expect(struct call *call, struct completing *completing, word statuses);
void completions_note(struct call *call, struct completing *completing, int result);

void request_freeing(struct call *call, word request_at);
/* For a completion call made from inside another MPI call, as by a callback or by another tool. */
void completions_unfollowed(enum function function, int count, word requests);
