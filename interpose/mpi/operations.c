#include "mpi/operations.h"

#include "core/settings.h"
#include "mpi/pause.h"

struct operation *describe_plain(struct call *call, enum operation_kind kind, int peer, uint32_t id)
{
    struct operation *operation = &call->operations[call->operation_count++];
    *operation = (struct operation){.flags = (uint8_t)kind,
                                    .envelope = {.peer = peer < 0 ? PEER_UNKNOWN : peer, .comm = id}};
    return operation;
}

void describe_buffer(struct call *call, word address, uint64_t bytes)
{
    struct operation *operation = &call->operations[call->operation_count - 1];
    operation->grain = call->thread->finest;
    call->thread->finest.block_bytes = 0;
    operation->address = address;
    operation->bytes = bytes;
    operation->envelope.bytes = saturated(bytes);
    operation->flags |= (uint8_t)(memory_kind_of(address) << MEMORY_SHIFT);
}

void describe_message(struct call *call, enum operation_kind kind, struct buffer buffer, int peer, int tag,
                      word comm)
{
    if (peer == abi.proc_null)
        return;
    struct operation *operation = describe_plain(call, kind, peer, communicator_of(call, comm).id);
    operation->envelope.tag = tag < 0 ? TAG_UNKNOWN : tag;
    describe_buffer(call, buffer.address, datatype_bytes(call, buffer.datatype, buffer.count));
}

void describe_one_sided(struct call *call, enum operation_kind kind, struct buffer buffer, int target,
                        word window)
{
    if (target == abi.proc_null)
        return;
    describe_plain(call, kind, target, holder_id(HOLDER_WINDOW, window));
    describe_buffer(call, buffer.address, datatype_bytes(call, buffer.datatype, buffer.count));
}

void describe_file_access(struct call *call, struct buffer buffer, word file)
{
    describe_plain(call, OP_IO, PEER_UNKNOWN, holder_id(HOLDER_FILE, file));
    describe_buffer(call, buffer.address, datatype_bytes(call, buffer.datatype, buffer.count));
}

void operation_write(struct call *call, struct operation *operation, uint16_t site)
{
    struct log *log = &call->thread->log;
    operation->place = (struct place){0};
    if (unlikely(!call->slot)) {
        pause_count(call, operation);
        return;
    }
    operation->place.thread = log->index;
    if (!call->record->flags && !site) {
        operation->place.slot = call->slot;
        call->record->envelope = operation->envelope;
        __atomic_store_n(&call->record->flags, operation->flags, __ATOMIC_RELEASE);
    } else {
        operation->place.slot = log->slot;
        log_put(log, (struct record){.kind = RECORD_OPERATION,
                                     .flags = operation->flags,
                                     .small = site,
                                     .envelope = operation->envelope});
    }
    unsigned memory = operation->flags >> MEMORY_SHIFT & 7;
    uint64_t bytes =
        operation->bytes > operation->bytes_received ? operation->bytes : operation->bytes_received;
    wire_note_post(call, bytes);
    if (bytes >= SMALLEST_WATCHED || operation->channel || (memory != MEMORY_HOST && operation->address))
        log_put(log, (struct record){.kind = RECORD_DETAIL,
                                     .medium = operation->channel,
                                     .large = operation->address,
                                     .pair = {operation->bytes, operation->bytes_received}});
    if (operation->grain.block_bytes)
        log_put(log, (struct record){.kind = RECORD_GRAIN,
                                     .flags = operation->grain.constructor,
                                     .pair = {operation->grain.block_bytes, operation->grain.stride_bytes}});
}

void operations_post(struct call *call, uint8_t flags)
{
    for (int i = 0; i < call->operation_count; i++) {
        call->operations[i].flags |= flags;
        operation_write(call, &call->operations[i], 0);
    }
}

const struct layout *receive_layout(struct call *call, struct buffer buffer)
{
    if (!call->operation_count || call->operations->bytes < SMALLEST_WATCHED ||
        !is_receive(call->operations) || settings.watch == WATCH_OFF)
        return NULL;
    return datatype_layout(call, buffer.datatype, buffer.count);
}

void receive_watch(struct call *call, struct buffer buffer, bool may_mark)
{
    /* Without a sampler, a blocking receive could only ever be seen to land inside itself. */
    if (call->role == ROLE_BLOCKING && !settings.watch_every_ns)
        return;
    const struct layout *layout = receive_layout(call, buffer);
    if (unlikely(layout))
        call->operations->watch =
            watch_begin(call, call->operations->place, buffer.address, layout, may_mark);
}

void post_any_message(struct call *call, uint8_t flags, struct buffer buffer, int peer, int tag, word comm)
{
    describe_message(call, flags & ~OP_OUTLIVES_CALL, buffer, peer, tag, comm);
    operations_post(call, flags & OP_OUTLIVES_CALL);
    receive_watch(call, buffer, true);
}

static struct record completion_of(const struct operation *operation, enum outcome outcome)
{
    return (struct record){.kind = RECORD_COMPLETION,
                           .flags = (uint8_t)outcome,
                           .medium = operation->place.thread,
                           .large = operation->place.slot};
}

/* trace/condense.c counts each operation on the channel that it was posted on, unless that call failed. */
static void recount(struct call *call, const struct operation *operation, struct envelope envelope,
                    int change)
{
    if (!operation_has_channel(kind_of(operation), envelope))
        return;
    envelope.bytes = (uint32_t)change;
    log_put(&call->thread->log, (struct record){.kind = RECORD_RECOUNT,
                                                .flags = (uint8_t)kind_of(operation),
                                                .medium = operation->place.thread,
                                                .large = operation->place.slot,
                                                .envelope = envelope});
}

static void recount_ended(struct call *call, const struct operation *operation,
                          const struct record *completion)
{
    bool was_counted = operation_has_channel(kind_of(operation), operation->envelope) &&
                       !(call->record->kind == RECORD_FAILED_CALL && operation->place.slot >= call->slot &&
                         operation->place.thread == call->thread->log.index);
    enum outcome outcome = completion->flags & 15;
    bool is_void = outcome == OUTCOME_CANCELLED || outcome == OUTCOME_FAILED;
    struct envelope envelope = operation->envelope;
    if (completion->flags & COMPLETION_HAS_STATUS) {
        envelope.peer = completion->status.peer;
        envelope.tag = completion->status.tag;
    }
    if (was_counted == is_void)
        recount(call, operation, envelope, is_void ? -1 : 1);
}

void operation_write_completion(struct call *call, const struct operation *operation)
{
    log_put(&call->thread->log, completion_of(operation, OUTCOME_COMPLETE));
}

void operation_stop_watching(struct operation *operation)
{
    if (operation->watch)
        watch_end(NULL, operation->watch, LENGTH_UNKNOWN);
    operation->watch = NULL;
}

void operation_forget(struct thread *thread, struct operation *operation)
{
    operation_stop_watching(operation);
    if (operation->place.slot)
        log_put(&thread->log, completion_of(operation, OUTCOME_FREED));
}

bool operation_finish(struct call *call, struct operation *operation, enum outcome outcome,
                      const void *status)
{
    struct record completion = completion_of(operation, outcome);
    uint64_t received = outcome == OUTCOME_COMPLETE ? operation->bytes : LENGTH_UNKNOWN;
    if (status && outcome == OUTCOME_COMPLETE && kind_of(operation) == OP_RECEIVE) {
        struct status actual = abi_read_status(status);
        received = actual.bytes < received ? actual.bytes : received; /* more, if it was truncated */
        if (actual.source >= 0 && (actual.source != operation->envelope.peer ||
                                   actual.tag != operation->envelope.tag || received != operation->bytes)) {
            completion.flags |= COMPLETION_HAS_STATUS;
            completion.status.peer = actual.source;
            completion.status.tag = actual.tag;
            completion.status.bytes = received;
        }
        if (unlikely(!operation->place.slot))
            pause_count_wildcard(call, operation, actual);
    }
    if (unlikely(operation->watch)) {
        completion.small = (uint16_t)watch_end(call, operation->watch, received);
        operation->watch = NULL;
    }
    if (unlikely(!operation->place.slot) && (outcome == OUTCOME_CANCELLED || outcome == OUTCOME_FAILED))
        pause_uncount(operation);
    /* An operation that was posted before a pause gets its end even during it. */
    if (!operation->place.slot)
        return true;
    if (unlikely(PEEK(spools_have_parts)))
        recount_ended(call, operation, &completion);
    if (likely(!completion.flags && !completion.small && call->slot))
        return false;
    log_put(&call->thread->log, completion);
    return true;
}

void receive_returned(struct call *call, int result, word status)
{
    if (!call->operation_count || !is_receive(call->operations))
        return;
    if (likely(!result && call->slot && ended_as_posted(call->operations, (const void *)status)))
        return;
    /* A truncated receive still consumed its message, and the call's send went out. */
    bool matched = !result || abi_error_class(result) == abi.err_truncate;
    if (result)
        operation_stop_watching(call->operations);
    bool written = operation_finish(call, call->operations, matched ? OUTCOME_COMPLETE : OUTCOME_FAILED,
                                    (const void *)status);
    for (int i = written; result && matched && i < call->operation_count; i++) {
        operation_write_completion(call, &call->operations[i]);
        if (i && call->slot && PEEK(spools_have_parts))
            recount(call, &call->operations[i], call->operations[i].envelope, 1);
    }
}
