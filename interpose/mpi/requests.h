/* The table of requests: which operations each handle stands for. */
#pragma once

#include "core/handles.h"
#include "functions.h"
#include "mpi/recent_requests.h"

#include <stdlib.h>

struct request {
    struct entry entry;
    word variable; /* where the program first stored the handle */
    /* Sends that finish at once share one handle. The oldest is in the table, and the rest queue behind it.
     */
    struct request *twin, *last_twin;
    struct operation operations[2];
    uint8_t operation_count;
    bool active, cancel_asked, persistent;
    uint16_t made_by;      /* an enum function, or FUNCTION_COUNT if it was a recent request */
    int partitions;        /* of a partitioned request */
    struct layout *layout; /* of a persistent receive that is watched */
};

/* After an _init call. `buffer` is the receive buffer, if it has one. */
void request_prepared(struct call *call, struct buffer buffer, int partitions, word request_at);
void requests_start(struct call *call, int count, word requests);
/* After the Start call. */
void requests_started(struct call *call, int result, int count, word requests);
void request_cancelling(word request_at);
/* Before MPI_Pready and its kin, after which another thread may complete the request. */
void request_marked_ready(struct call *call, word handle);

enum { MOST_SPARES = 4096, MOST_TWINS_SEARCHED = 16 };

INTERNAL extern struct handle_map requests_by_handle;

/* An inactive request with no operations. NULL if memory ran out. */
INLINE struct request *request_blank(struct thread *thread, word handle, word variable)
{
    struct request *request = thread->spare_requests;
    if (likely(request)) {
        thread->spare_requests = request->twin;
        thread->spare_request_count--;
    } else if (!(request = allocate(sizeof *request)))
        return NULL;
    request->entry.handle = handle;
    request->variable = variable;
    request->operation_count = 0;
    request->partitions = 0;
    request->active = request->cancel_asked = request->persistent = false;
    request->made_by = FUNCTION_COUNT;
    return request;
}

INLINE struct request *request_new(struct call *call, word request_at)
{
    struct request *request = request_blank(call->thread, handle_at(request_at, 0), request_at);
    if (unlikely(!request))
        return NULL;
    request->operation_count = call->operation_count;
    if (likely(call->operation_count))
        request->operations[0] = call->operations[0];
    if (unlikely(call->operation_count > 1))
        request->operations[1] = call->operations[1];
    request->made_by = call->function;
    return request;
}

INLINE void request_release(struct thread *thread, struct request *request)
{
    if (unlikely(request->layout)) {
        free(request->layout);
        request->layout = NULL;
    }
    if (unlikely(thread->spare_request_count == MOST_SPARES)) {
        free(request);
        return;
    }
    request->twin = thread->spare_requests;
    thread->spare_requests = request;
    thread->spare_request_count++;
}

INLINE void request_insert(struct request *request)
{
    struct shard *shard = map_lock(&requests_by_handle, request->entry.handle);
    struct entry **link = shard_find(shard, request->entry.handle);
    struct request *oldest = (struct request *)*link;
    request->twin = NULL;
    request->last_twin = request;
    if (unlikely(oldest))
        oldest->last_twin = oldest->last_twin->twin = request;
    else
        shard_insert(shard, link, &request->entry);
    unlock(&shard->held);
}

INLINE void request_put_back(struct request *request)
{
    recent_flush();
    request_insert(request);
}

INLINE struct request *request_take(word handle, word variable, bool keep, bool keep_persistent)
{
    if (unlikely(handle == abi.request_null))
        return NULL;
    recent_flush();
    struct shard *shard = map_lock(&requests_by_handle, handle);
    struct entry **link = shard_find(shard, handle);
    struct request *oldest = (struct request *)*link, *request = oldest, *before = NULL;
    /* Among twins, the one that was stored in the same variable, or else the oldest. */
    if (unlikely(request && request->variable != variable)) {
        for (int searched = 0; request && request->variable != variable && searched < MOST_TWINS_SEARCHED;
             searched++)
            request = (before = request)->twin;
        if (!request || request->variable != variable)
            request = oldest;
    }

    if (likely(request && !keep && !(keep_persistent && request->persistent))) {
        if (unlikely(request != oldest)) {
            before->twin = request->twin;
            if (oldest->last_twin == request)
                oldest->last_twin = before;
        } else if (unlikely(oldest->twin)) {
            oldest->twin->entry.next = oldest->entry.next;
            oldest->twin->last_twin = oldest->last_twin;
            *link = &oldest->twin->entry;
        } else
            shard_unlink(shard, link);
    }
    unlock(&shard->held);
    return request;
}

/* The request behind a handle that the program keeps at `variable`. Unless it is persistent or `keep` is
 * set, it leaves the table and is the caller's to release or put back. */
INLINE struct request *request_claim(word handle, word variable, bool keep)
{
    return request_take(handle, variable, keep, true);
}

/* Takes any request out of the table, persistent or not. */
INLINE struct request *request_remove(word handle, word variable)
{
    return request_take(handle, variable, false, false);
}

void request_enter_in_table(struct call *call, int result, word request_at);

/* After a call that posted its operations and gave the program a request for them. */
INLINE void request_posted(struct call *call, int result, word request_at)
{
    if (unlikely(result) || !recent_add(call, request_at))
        request_enter_in_table(call, result, request_at);
}
