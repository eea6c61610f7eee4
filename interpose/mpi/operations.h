/* Operations: what a call posts. A wrapper describes each, and then writes them, or keeps them for Start. */
#pragma once

#include "mpi/communicators.h"
#include "mpi/datatypes.h"
#include "watch/memory.h"
#include "watch/watch.h"
#include "wire/wire.h"

/* The buffer, count and datatype arguments of a call. */
struct buffer {
    word address;
    int64_t count;
    word datatype;
};

/* Each adds one operation to the call, or none for MPI_PROC_NULL. */
void describe_message(struct call *call, enum operation_kind kind, struct buffer buffer, int peer, int tag,
                      word comm);
void describe_one_sided(struct call *call, enum operation_kind kind, struct buffer buffer, int target,
                        word window);
void describe_file_access(struct call *call, struct buffer buffer, word file);
/* An operation with no buffer, on the communicator, window or file numbered `id`. */
struct operation *describe_plain(struct call *call, enum operation_kind kind, int peer, uint32_t id);
/* Gives the call's last operation its buffer, whose datatypes have just been sized. */
void describe_buffer(struct call *call, word address, uint64_t bytes);

static inline enum operation_kind kind_of(const struct operation *operation) { return operation->flags & 15; }

static inline bool is_receive(const struct operation *operation)
{
    return kind_of(operation) == OP_RECEIVE || kind_of(operation) == OP_PARTITIONED_RECEIVE;
}

/* `site` names the function that made a persistent request, and is 0 otherwise. */
void operation_write(struct call *call, struct operation *operation, uint16_t site);
/* Writes all that were described. `flags` is OP_OUTLIVES_CALL or 0. */
void operations_post(struct call *call, uint8_t flags);
/* Where to watch the call's receive, or NULL if it is not to be watched. */
const struct layout *receive_layout(struct call *call, struct buffer buffer);
void receive_watch(struct call *call, struct buffer buffer, bool may_mark);

/* Describes, writes and watches the one message of a call. `flags` is its kind, and maybe OP_OUTLIVES_CALL.
 */
void post_any_message(struct call *call, uint8_t flags, struct buffer buffer, int peer, int tag, word comm);

/* The same, done in place for a small, contiguous message in host memory whose communicator and type are at
 * hand. */
INLINE void post_message(struct call *call, uint8_t flags, struct buffer buffer, int peer, int tag, word comm)
{
    const struct communicator *communicator = communicator_cached(call->thread, comm);
    const struct datatype *datatype = datatype_cached(call->thread, buffer.datatype);
    uint64_t bytes;
    if (unlikely(!communicator) || unlikely(!datatype) || unlikely(datatype->grain.block_bytes) ||
        unlikely(__builtin_mul_overflow((uint64_t)buffer.count, (uint64_t)datatype->size, &bytes)) ||
        unlikely(bytes >= SMALLEST_WATCHED) || unlikely(peer == abi.proc_null) || unlikely(!call->slot) ||
        unlikely(PEEK(gpu_runtimes))) {
        post_any_message(call, flags, buffer, peer, tag, comm);
        return;
    }
    struct envelope envelope = {peer < 0 ? PEER_UNKNOWN : peer, tag < 0 ? TAG_UNKNOWN : tag, (uint32_t)bytes,
                                communicator->id};
    flags |= MEMORY_HOST << MEMORY_SHIFT;
    call->operations[0] = (struct operation){
        .flags = flags, .envelope = envelope, .bytes = bytes, .place = {call->slot, call->thread->log.index}};
    call->operation_count = 1;
    call->small_message = true;
    wire_note_post(call, bytes);
    call->record->envelope = envelope;
    __atomic_store_n(&call->record->flags, flags, __ATOMIC_RELEASE);
}

INLINE bool status_matches(const void *status, const struct envelope *envelope, uint64_t bytes)
{
    struct status actual = abi_read_status(status);
    return actual.source == envelope->peer && actual.tag == envelope->tag && actual.bytes == bytes;
}

/* True of an operation that ended with this status, and about which there is nothing more to record. */
INLINE bool ended_as_posted(const struct operation *operation, const void *status)
{
    return likely(!operation->watch) && (kind_of(operation) != OP_RECEIVE ||
                                         status_matches(status, &operation->envelope, operation->bytes));
}

/* Notes how an operation ended. `status` may be NULL. True if it wrote a completion record; otherwise
 * the operation completed just as it was posted, and the caller may list it more briefly. */
bool operation_finish(struct call *call, struct operation *operation, enum outcome outcome,
                      const void *status);
void operation_write_completion(struct call *call, const struct operation *operation);
/* For a receive that ends in an error: its status may count bytes that were never stored. */
void operation_stop_watching(struct operation *operation);
/* For one whose end the recorder will not see. */
void operation_forget(struct thread *thread, struct operation *operation);

/* The status to pass to MPI: the program's, or `own` in place of MPI_STATUS_IGNORE. */
INLINE word status_or(word status, status_storage *own)
{
    if (status != abi.status_ignore)
        return status;
    *own = (status_storage){0};
    return (word)own;
}

/* After a blocking call that may have received. */
void receive_returned(struct call *call, int result, word status);
