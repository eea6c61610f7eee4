#include "mpi/completions.h"

#include "mpi/requests.h"

#include <string.h>

/* The first operations that a call completes go in its own record, and the rest in records behind it. */
struct listing {
    struct record more;
    int listed;
};
#define NEW_LISTING                                                                                          \
    {                                                                                                        \
        .more = {.kind = RECORD_OPERATION, .flags = OP_AWAITS}                                               \
    }

/* Lists an operation among those that the call completes, in two bytes. False if it does not fit. */
static inline bool list_briefly(struct call *call, const struct operation *operation, struct listing *listing)
{
    uint64_t distance = call->slot - operation->place.slot;
    if (!call->slot || !operation->place.slot || operation->place.thread != call->thread->log.index ||
        distance > UINT16_MAX)
        return false;
    if (listing->listed < AWAITS_PER_RECORD) {
        call->record->awaits[listing->listed++] = (uint16_t)distance;
        call->record->flags = OP_AWAITS;
        return true;
    }
    listing->more.awaits[listing->listed++ % AWAITS_PER_RECORD] = (uint16_t)distance;
    if (listing->listed % AWAITS_PER_RECORD == 0) {
        call_put(call, listing->more);
        memset(listing->more.awaits, 0, sizeof listing->more.awaits);
    }
    return true;
}

static void close_listing(struct call *call, struct listing *listing)
{
    if (listing->listed > AWAITS_PER_RECORD && listing->listed % AWAITS_PER_RECORD)
        call_put(call, listing->more);
}

static inline word variable_at(const struct completing *completing, int index)
{
    return completing->requests + (word)index * abi.handle_bytes;
}

/* A Wait for all its requests lists them on entry, so that a hang shows what it awaits. */
static void claim_all(struct call *call, struct completing *completing)
{
    struct listing listing = NEW_LISTING;
    for (int i = 0; i < completing->count; i++) {
        struct request *request = completing->claimed[i] =
            request_claim(handle_at(completing->requests, i), variable_at(completing, i), false);
        for (int k = 0; request && request->active && k < request->operation_count; k++)
            request->operations[k].listed = list_briefly(call, &request->operations[k], &listing);
    }
    close_listing(call, &listing);
}

word completions_expect(struct call *call, struct completing *completing, word statuses)
{
    size_t count = completing->requests && completing->count > 0 ? (size_t)completing->count : 0;
    char *scratch =
        count ? thread_scratch(call->thread, count * (2 * sizeof(word) + sizeof(status_storage))) : NULL;
    if (!scratch) {
        if (count)
            watch_look_away(completing->requests, completing->count);
        completing->count = 0;
        return statuses;
    }
    call->handles = memcpy(scratch, (const void *)completing->requests, count * abi.handle_bytes);
    call->handle_count = completing->count;
    if (call->role == ROLE_WAIT && completing->quantifier == COMPLETES_ALL) {
        completing->claimed = (struct request **)(scratch + count * sizeof(word));
        claim_all(call, completing);
    }
    /* Libraries leave some fields of a status unset, and some read its error field back. */
    if (statuses == abi.status_ignore)
        statuses = (word)memset(scratch + 2 * count * sizeof(word), 0, count * abi.status_bytes);
    return completing->statuses = statuses;
}

static inline void finish(struct call *call, struct request *request, const void *status, bool failed,
                          struct listing *listing)
{
    enum outcome outcome =
        request->cancel_asked && abi_was_cancelled(status) ? OUTCOME_CANCELLED : OUTCOME_COMPLETE;
    for (int k = 0; request->active && k < request->operation_count; k++) {
        struct operation *operation = &request->operations[k];
        bool has_status = !request->status_is_empty || operation->envelope.peer == PEER_UNKNOWN ||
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

static inline void note_one(struct call *call, struct completing *completing, int index, int status_index,
                            int error_class, struct listing *listing)
{
    if (index < 0 || index >= completing->count)
        return;
    struct request *request = completing->claimed
                                  ? completing->claimed[index]
                                  : request_claim(handle_at((word)call->handles, index),
                                                  variable_at(completing, index), !completing->frees);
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

void completions_note(struct call *call, struct completing *completing, int result)
{
    int error_class = unlikely(result) ? abi_error_class(result) : 0;
    bool outputs_are_set =
        !error_class || error_class == abi.err_in_status || error_class == abi.err_truncate;
    if (!result && completing->flag_at && !*(const int *)completing->flag_at)
        return;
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
    const struct call *outer = this_thread && inside_wrapper ? this_thread->open_call : NULL;
    if (outer && outer->function == function)
        return;
    if (watch_pending())
        watch_look_away(requests, count);
    /* An open Wait or Test may be about to report these very requests. */
    if (outer && outer->role != ROLE_WAIT && outer->role != ROLE_TEST)
        for (int i = 0; i < count; i++)
            forget_receive(handle_at(requests, i), requests + (word)i * abi.handle_bytes);
}
