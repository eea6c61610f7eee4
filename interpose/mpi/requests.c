#include "mpi/requests.h"

#include "sites/sites.h"

#include <stdlib.h>

enum { MOST_SPARES = 4096, MOST_TWINS_SEARCHED = 16 };

static struct handle_map requests_by_handle;

static struct request *request_new(struct call *call, word request_at)
{
    struct thread *thread = call->thread;
    struct request *request = thread->spare_requests;
    if (likely(request)) {
        thread->spare_requests = request->twin;
        thread->spare_request_count--;
    } else if (!(request = allocate(sizeof *request)))
        return NULL;
    request->entry.handle = handle_at(request_at, 0);
    request->variable = request_at;
    request->operation_count = call->operation_count;
    for (int i = 0; i < call->operation_count; i++)
        request->operations[i] = call->operations[i];
    request->active = request->cancel_asked = request->persistent = false;
    request->status_is_empty = call->function == F_Isendrecv || call->function == F_Isendrecv_c ||
                               call->function == F_Isendrecv_replace ||
                               call->function == F_Isendrecv_replace_c;
    return request;
}

void request_release(struct thread *thread, struct request *request)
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

void request_put_back(struct request *request)
{
    struct shard *shard = map_lock(&requests_by_handle, request->entry.handle);
    struct entry **link = shard_find(shard, request->entry.handle);
    struct request *oldest = (struct request *)*link;
    request->twin = NULL;
    request->last_twin = request;
    if (oldest)
        oldest->last_twin = oldest->last_twin->twin = request;
    else
        shard_insert(shard, link, &request->entry);
    unlock(&shard->held);
}

static struct request *take(word handle, word variable, bool keep, bool keep_persistent)
{
    if (handle == abi.request_null)
        return NULL;
    struct shard *shard = map_lock(&requests_by_handle, handle);
    struct entry **link = shard_find(shard, handle);
    struct request *oldest = (struct request *)*link, *request = oldest, *before = NULL;
    /* Among twins, the one that was stored in the same variable, or else the oldest. */
    for (int searched = 0; request && request->variable != variable && searched < MOST_TWINS_SEARCHED;
         searched++)
        request = (before = request)->twin;
    if (!request || request->variable != variable)
        request = oldest;

    if (request && !keep && !(keep_persistent && request->persistent)) {
        if (request != oldest) {
            before->twin = request->twin;
            if (oldest->last_twin == request)
                oldest->last_twin = before;
        } else if (oldest->twin) {
            oldest->twin->entry.next = oldest->entry.next;
            oldest->twin->last_twin = oldest->last_twin;
            *link = &oldest->twin->entry;
        } else
            shard_unlink(shard, link);
    }
    unlock(&shard->held);
    return request;
}

struct request *request_claim(word handle, word variable, bool keep)
{
    return take(handle, variable, keep, true);
}

struct request *request_remove(word handle, word variable) { return take(handle, variable, false, false); }

void request_posted(struct call *call, int result, word request_at)
{
    struct request *request = result ? NULL : request_new(call, request_at);
    struct watch *watch = call->operation_count ? call->operations->watch : NULL;
    if (request) {
        request->active = true;
        if (unlikely(watch))
            watch_name(watch, request->entry.handle);
        request_put_back(request);
    } else if (watch)
        watch_end(call, watch, LENGTH_UNKNOWN);
}

void request_prepared(struct call *call, struct buffer buffer, word request_at)
{
    struct request *request = request_new(call, request_at);
    if (!request)
        return;
    request->persistent = true;
    request->made_by = call->function;
    /* The datatype may be freed before the first Start. */
    const struct layout *layout = receive_layout(call, buffer);
    if (layout && (request->layout = allocate(sizeof *layout)))
        *request->layout = *layout;
    request_put_back(request);
}

static struct request *persistent_at(word requests, int index)
{
    struct request *request =
        request_claim(handle_at(requests, index), requests + (word)index * abi.handle_bytes, true);
    return request && request->persistent ? request : NULL;
}

void requests_start(struct call *call, int count, word requests)
{
    call->starting = NULL;
    for (int i = 0; requests && i < count; i++) {
        struct request *request = persistent_at(requests, i);
        if (!request || request->active || !request->operation_count)
            continue;
        struct operation *operation = request->operations;
        request->active = true;
        request->cancel_asked = false;
        operation->flags |= OP_OUTLIVES_CALL;
        operation_write(call, operation, site_without_place(call->thread, request->made_by));
        /* The program may read a partition before the whole has arrived, so those are never marked. */
        if (request->layout &&
            (operation->watch = watch_begin(call, operation->place, operation->address, request->layout,
                                            kind_of(operation) == OP_RECEIVE)))
            watch_name(operation->watch, request->entry.handle);
        /* Open MPI may swap a persistent send's handle in Start, if the last one is still busy inside. */
        if (abi.family == ABI_OPEN_MPI && kind_of(operation) == OP_SEND) {
            request_remove(request->entry.handle, request->variable);
            request->variable = requests + (word)i * abi.handle_bytes;
            request->twin = call->starting;
            call->starting = request;
        }
    }
}

void requests_started(struct call *call, int result, int count, word requests)
{
    for (struct request *request = call->starting, *next; request; request = next) {
        next = request->twin;
        request->entry.handle = handle_at(request->variable, 0);
        request_put_back(request);
    }
    for (int i = 0; result && requests && i < count; i++) {
        struct request *request = persistent_at(requests, i);
        if (request && request->active && request->operations->place.slot >= call->slot) {
            operation_finish(call, request->operations, OUTCOME_FAILED, NULL);
            request->active = false;
        }
    }
}

void request_cancelling(word request_at)
{
    struct request *request = request_at ? request_claim(handle_at(request_at, 0), request_at, true) : NULL;
    if (!request)
        return;
    request->cancel_asked = true;
    /* A program that is tidying up may have freed the buffer first. */
    if (request->active && request->operation_count && request->operations->watch)
        watch_doubt(request->operations->watch);
}
