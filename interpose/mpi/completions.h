/* Wait, Test, Request_get_status and Request_free: which requests a call completed. */
#pragma once

#include "mpi/listing.h"
#include "mpi/requests.h"

/* How a call reports its outcome. A single request counts as all of one. */
enum quantifier { COMPLETES_ALL, COMPLETES_ANY, COMPLETES_SOME };

struct completing {
    enum quantifier quantifier;
    bool waits;
    bool frees; /* false for MPI_Request_get_status, which leaves the request to a later Wait */
    int count;
    word requests;
    /* The call's own arguments, or 0 where it has none. */
    word flag_at, done_count_at, indices;
    /* Filled in by completions_expect: */
    word statuses;
    struct request **claimed;
    const struct recent_request *claimed_recent; /* if set, `claimed` is only room for them */
};

/* A Wait for all its requests takes them and lists them on entry, so that a hang shows what it awaits. */
void completions_claim(struct call *call, word requests, int count, struct request **claimed);

/* Before the call. Returns the statuses to pass to MPI. */
INLINE word completions_expect(struct call *call, struct completing *completing, word statuses)
{
    if (completing->waits)
        call->own_statuses = 0;
    size_t count = likely(completing->requests && completing->count > 0) ? (size_t)completing->count : 0;
    char *scratch = likely(count)
                        ? thread_scratch(call->thread, count * (2 * sizeof(word) + sizeof(status_storage)))
                        : NULL;
    if (unlikely(!scratch)) {
        if (count)
            watch_look_away(completing->requests, completing->count);
        completing->count = 0;
        return statuses;
    }
    if (completing->waits && completing->quantifier == COMPLETES_ALL) {
        completing->claimed = (struct request **)(scratch + count * sizeof(word));
        completing->claimed_recent = recent_claim(call, completing->requests, completing->count);
    }
    if (!completing->claimed_recent) {
        /* Most calls name a request or two, for which loops beat memcpy and memset. */
        for (int i = 0; i < completing->count; i++)
            handle_put((word)scratch, i, handle_at(completing->requests, i));
        call->handles = scratch;
        if (completing->claimed)
            completions_claim(call, completing->requests, completing->count, completing->claimed);
    }
    /* Libraries leave some fields of a status unset, and some read its error field back. */
    if (statuses == abi.status_ignore) {
        statuses = (word)(scratch + 2 * count * sizeof(word));
        for (size_t i = 0; i < count; i++)
            memset((char *)statuses + i * abi.status_bytes, 0, sizeof(status_storage));
        if (completing->waits) {
            call->own_statuses = statuses;
            call->own_status_count = completing->count;
        }
    }
    return completing->statuses = statuses;
}

void completions_note_all(struct call *call, struct completing *completing, int result);

/* After the call. */
INLINE void completions_note(struct call *call, const struct completing *completing, int result)
{
    if (likely(!result) && completing->flag_at && likely(!*(const int *)completing->flag_at))
        return;
    if (likely(!result) && completing->claimed_recent &&
        likely(recent_ended_as_posted(completing->claimed_recent, completing->count, completing->statuses)))
        return;
    struct completing copy = *completing; /* lets the original stay in registers */
    completions_note_all(call, &copy, result);
}

void request_freeing(struct call *call, word request_at);
/* For a completion call made from inside another MPI call, as by a callback or by another tool. */
void completions_unfollowed(enum function function, int count, word requests);
