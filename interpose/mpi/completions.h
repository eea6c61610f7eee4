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
};

INLINE word variable_at(const struct completing *completing, int index)
{
    return completing->requests + (word)index * abi.handle_bytes;
}

/* A Wait for all its requests lists them on entry, so that a hang shows what it awaits. */
INLINE void claim_all(struct call *call, struct completing *completing)
{
    struct listing listing = NEW_LISTING;
    for (int i = 0; i < completing->count; i++) {
        struct request *request = completing->claimed[i] =
            request_claim(handle_at(completing->requests, i), variable_at(completing, i), false);
        if (unlikely(!request || !request->active || !request->operation_count))
            continue;
        request->operations[0].listed = list_briefly(call, &request->operations[0], &listing);
        if (unlikely(request->operation_count > 1))
            request->operations[1].listed = list_briefly(call, &request->operations[1], &listing);
    }
    close_listing(call, &listing);
}

/* Before the call. Returns the statuses to pass to MPI. */
INLINE word completions_expect(struct call *call, struct completing *completing, word statuses)
{
    size_t count = completing->requests && completing->count > 0 ? (size_t)completing->count : 0;
    char *scratch =
        count ? thread_scratch(call->thread, count * (2 * sizeof(word) + sizeof(status_storage))) : NULL;
    if (unlikely(!scratch)) {
        if (count)
            watch_look_away(completing->requests, completing->count);
        completing->count = 0;
        return statuses;
    }
    /* Most calls name a request or two, for which loops beat memcpy and memset. */
    for (int i = 0; i < completing->count; i++)
        handle_put((word)scratch, i, handle_at(completing->requests, i));
    call->handles = scratch;
    call->handle_count = completing->count;
    if (completing->waits && completing->quantifier == COMPLETES_ALL) {
        completing->claimed = (struct request **)(scratch + count * sizeof(word));
        claim_all(call, completing);
    }
    /* Libraries leave some fields of a status unset, and some read its error field back. */
    if (statuses == abi.status_ignore) {
        statuses = (word)(scratch + 2 * count * sizeof(word));
        for (size_t i = 0; i < count; i++)
            memset((char *)statuses + i * abi.status_bytes, 0, sizeof(status_storage));
    }
    return completing->statuses = statuses;
}

void completions_note_all(struct call *call, struct completing *completing, int result);
/* For one request of a Wait that claimed them all and succeeded. */
void completions_note_claimed(struct call *call, struct completing *completing, int index);

/* After the call. Functions get a copy of `completing`, which lets the original stay in registers. */
INLINE void completions_note(struct call *call, const struct completing *completing, int result)
{
    if (!result && completing->flag_at && likely(!*(const int *)completing->flag_at))
        return;
    if (result || !completing->claimed) {
        struct completing copy = *completing;
        completions_note_all(call, &copy, result);
        return;
    }
    for (int i = 0; i < completing->count; i++) {
        struct request *request = completing->claimed[i];
        const char *status = (const char *)completing->statuses + (size_t)i * abi.status_bytes;
        if (likely(request && request->operation_count == 1 && !request->persistent &&
                   !request->cancel_asked && request->operations->listed &&
                   ended_as_posted(request->operations, status)))
            request_release(call->thread, request);
        else if (request) {
            struct completing copy = *completing;
            completions_note_claimed(call, &copy, i);
        }
    }
}

void request_freeing(struct call *call, word request_at);
/* For a completion call made from inside another MPI call, as by a callback or by another tool. */
void completions_unfollowed(enum function function, int count, word requests);
