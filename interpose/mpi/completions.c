#include "mpi/completions.h"

static word variable_at(word requests, int index) { return requests + (word)index * abi.handle_bytes; }

void completions_claim(struct call *call, word requests, int count, struct request **claimed)
{
    struct listing listing = NEW_LISTING;
    for (int i = 0; i < count; i++) {
        struct request *request = claimed[i] =
            request_claim(handle_at(requests, i), variable_at(requests, i), false);
        if (unlikely(!request || !request->active || !request->operation_count))
            continue;
        request->operations[0].listed = list_briefly(call, &request->operations[0], &listing);
        if (unlikely(request->operation_count > 1))
            request->operations[1].listed = list_briefly(call, &request->operations[1], &listing);
    }
    close_listing(call, &listing);
}

/* Some libraries do not fill in the status of these. */
static bool status_is_empty(const struct request *request)
{
    return request->made_by == F_Isendrecv || request->made_by == F_Isendrecv_c ||
           request->made_by == F_Isendrecv_replace || request->made_by == F_Isendrecv_replace_c;
}

/* Another thread may cancel a receive while a Wait holds it, so that only its status can tell. */
static bool came_empty(const struct operation *operation, const void *status)
{
    return kind_of(operation) == OP_RECEIVE && !abi_read_status(status).bytes;
}

static enum outcome outcome_of(bool may_be_cancelled, const void *status)
{
    return may_be_cancelled && abi_was_cancelled(status) ? OUTCOME_CANCELLED : OUTCOME_COMPLETE;
}

static void finish(struct call *call, struct request *request, const void *status, bool failed,
                   struct listing *listing)
{
    bool status_tells = request->active && request->operation_count && !status_is_empty(request) && !failed;
    enum outcome outcome = outcome_of(
        request->cancel_asked || (status_tells && came_empty(request->operations, status)), status);
    for (int k = 0; request->active && k < request->operation_count; k++) {
        struct operation *operation = &request->operations[k];
        bool has_status = !status_is_empty(request) || operation->envelope.peer == PEER_UNKNOWN ||
                          operation->envelope.tag == TAG_UNKNOWN;
        /* After an error the reader trusts no list, only completion records. */
        if (!operation_finish(call, operation, outcome, has_status ? status : NULL) &&
            (failed || !(operation->listed || (listing && list_briefly(call, operation, listing)))))
            operation_write_completion(call, operation);
        operation->listed = false;
    }
    call->found |= request->active;
    request->active = false;
}

/* After an error, the outputs say less. An ordinary request is over if MPI took its handle away. */
static bool ended_despite_error(const struct completing *completing, const struct request *request, int index,
                                int error_class, const void *status)
{
    if (!request->persistent)
        return handle_at(completing->requests, index) == abi.request_null;
    if (error_class == abi.err_in_status)
        return abi_read_status(status).error != abi.err_pending;
    return error_class == abi.err_truncate;
}

static void note_one(struct call *call, struct completing *completing, int index, int status_index,
                     int error_class, struct listing *listing)
{
    if (index < 0 || index >= completing->count)
        return;
    struct request *request =
        completing->claimed ? completing->claimed[index]
                            : request_claim(handle_at((word)call->handles, index),
                                            variable_at(completing->requests, index), !completing->frees);
    if (!request)
        return;
    const void *status = (const char *)completing->statuses + (size_t)status_index * abi.status_bytes;
    bool ended = !error_class || ended_despite_error(completing, request, index, error_class, status);
    if (unlikely(error_class) && ended && request->active && request->operation_count &&
        (error_class != abi.err_in_status || abi_read_status(status).error))
        operation_stop_watching(request->operations);
    if (ended)
        finish(call, request, status, error_class, listing);
    else
        request->operations[0].listed = request->operations[1].listed = false;
    if (!completing->frees)
        return;
    /* Open MPI frees even a persistent request that ends in an error. */
    if (unlikely(error_class) && request->persistent &&
        handle_at(completing->requests, index) == abi.request_null)
        request_release(call->thread, request_remove(request->entry.handle, request->variable));
    else if (!request->persistent)
        ended ? request_release(call->thread, request) : request_put_back(request);
}

static void make_recent_ordinary(struct completing *completing)
{
    for (int i = 0; i < completing->count; i++) {
        const struct recent_request *entry = &completing->claimed_recent[i];
        struct request *request = completing->claimed[entry->index] = recent_to_request(entry);
        if (request)
            request->operations->listed = true;
    }
}

/* Of a Wait that claimed recent requests and succeeded, where a receive was a wildcard or came short. */
static void note_recent(struct call *call, const struct completing *completing)
{
    for (int i = 0; i < completing->count; i++) {
        const struct recent_request *entry = &completing->claimed_recent[i];
        struct operation operation = recent_operation(entry);
        const char *status = (const char *)completing->statuses + (size_t)entry->index * abi.status_bytes;
        if (is_receive(&operation))
            operation_finish(call, &operation, outcome_of(came_empty(&operation, status), status), status);
    }
}

/* Of a Wait that claimed its requests and succeeded. */
static void note_claimed(struct call *call, struct completing *completing)
{
    for (int i = 0; i < completing->count; i++) {
        struct request *request = completing->claimed[i];
        const char *status = (const char *)completing->statuses + (size_t)i * abi.status_bytes;
        if (likely(request && request->operation_count == 1 && !request->persistent &&
                   !request->cancel_asked && request->operations->listed &&
                   ended_as_posted(request->operations, status)))
            request_release(call->thread, request);
        else
            note_one(call, completing, i, i, 0, NULL);
    }
}

void completions_note_all(struct call *call, struct completing *completing, int result)
{
    if (completing->claimed_recent && likely(!result)) {
        note_recent(call, completing);
        return;
    }
    if (completing->claimed_recent)
        make_recent_ordinary(completing);
    if (completing->claimed && likely(!result)) {
        note_claimed(call, completing);
        return;
    }
    int error_class = unlikely(result) ? abi_error_class(result) : 0;
    bool outputs_are_set =
        !error_class || error_class == abi.err_in_status || error_class == abi.err_truncate;
    struct listing listing = NEW_LISTING, *brief = completing->claimed ? NULL : &listing;
    const int *indices = (const int *)completing->indices;
    if (completing->quantifier == COMPLETES_ALL || !outputs_are_set)
        for (int i = 0; i < completing->count; i++)
            note_one(call, completing, i, completing->quantifier == COMPLETES_ALL ? i : 0, error_class,
                     brief);
    else if (completing->quantifier == COMPLETES_ANY)
        note_one(call, completing, *indices, 0, error_class, brief);
    else
        for (int i = 0; i < *(const int *)completing->done_count_at; i++)
            note_one(call, completing, indices[i], i, error_class, brief);
    close_listing(call, &listing);
}

void request_freeing(struct call *call, word request_at)
{
    struct request *request = request_at ? request_remove(handle_at(request_at, 0), request_at) : NULL;
    if (!request)
        return;
    for (int k = 0; request->active && k < request->operation_count; k++) {
        /* A cancel that was never waited for is taken to have worked on a receive, and not on a send. */
        bool cancelled = request->cancel_asked && is_receive(&request->operations[k]);
        operation_finish(call, &request->operations[k], cancelled ? OUTCOME_CANCELLED : OUTCOME_FREED, NULL);
    }
    request_release(call->thread, request);
}

/* Left in the table, a receive that has ended would be taken for the next one with its handle. */
static void forget_receive(word handle, word variable)
{
    struct request *request = request_claim(handle, variable, true);
    if (!request || !request->active || !request->operation_count || !is_receive(request->operations))
        return;
    for (int k = 0; k < request->operation_count; k++)
        operation_forget(this_thread, &request->operations[k]);
    request->active = false;
    if (!request->persistent && (request = request_remove(handle, variable)))
        request_release(this_thread, request);
}

void completions_unfollowed(enum function function, int count, word requests)
{
    if (recorder_state != RECORDER_ACTIVE || !requests)
        return;
    /* Another tool that passes the open call on to PMPI is followed well enough by that call. */
    const struct call *outer = this_thread && inside_wrapper.stack ? this_thread->open_call : NULL;
    if (outer && outer->function == function)
        return;
    if (watch_pending())
        watch_look_away(requests, count);
    /* An open Wait or Test may be about to report these very requests, and a query leaves them to a later
     * one. */
    if (strncmp(function_names[function], "MPI_Request_get_status", 22) && outer &&
        outer->role != ROLE_WAIT && outer->role != ROLE_TEST)
        for (int i = 0; i < count; i++)
            forget_receive(handle_at(requests, i), variable_at(requests, i));
}
