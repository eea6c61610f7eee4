#include "mpi/requests.h"

#include "sites/sites.h"

struct handle_map requests_by_handle;

void request_enter_in_table(struct call *call, int result, word request_at)
{
    struct request *request = unlikely(result) ? NULL : request_new(call, request_at);
    struct watch *watch = call->operation_count ? call->operations->watch : NULL;
    if (likely(request)) {
        request->active = true;
        if (unlikely(watch))
            watch_name(watch, request->entry.handle);
        request_put_back(request);
    } else if (watch)
        watch_end(call, watch, LENGTH_UNKNOWN);
}

void request_prepared(struct call *call, struct buffer buffer, int partitions, word request_at)
{
    struct request *request = request_new(call, request_at);
    if (!request)
        return;
    request->persistent = true;
    request->partitions = partitions;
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
    if (request)
        request->cancel_asked = true;
}

void request_marked_ready(struct call *call, word handle)
{
    const struct request *request = request_claim(handle_of(handle), 0, true);
    if (request && request->active && request->operation_count && request->operations->place.slot)
        call_put(call, (struct record){.kind = RECORD_READY,
                                       .medium = request->operations->place.thread,
                                       .large = request->operations->place.slot});
}
