#include "mpi/probes.h"

#include "core/handles.h"
#include "mpi/communicators.h"
#include "mpi/datatypes.h"

#include <stdlib.h>

struct message {
    struct entry entry;
    struct envelope envelope;
    struct place probe;
};

static struct handle_map messages;

void probe_awaits(struct call *call, int source, int tag, word comm)
{
    describe_message(call, OP_PROBE, (struct buffer){0}, source, tag, comm);
    operations_post(call, 0);
}

void probe_found(struct call *call, word comm, word status, word message_at)
{
    call->found = true;
    struct status found = abi_read_status((const void *)status);
    if (found.source < 0) /* MPI_PROC_NULL */
        return;
    /* This replaces what probe_awaits wrote into the call's own record. */
    call->operation_count = 0;
    call->record->flags = 0;
    struct operation *probe = describe_plain(call, OP_PROBE, found.source, communicator_of(call, comm).id);
    probe->envelope.tag = found.tag;
    probe->envelope.bytes = saturated(probe->bytes = found.bytes);
    operations_post(call, 0);

    struct message *message = message_at ? allocate(sizeof *message) : NULL;
    if (message) {
        *message = (struct message){{handle_at(message_at, 0), NULL}, probe->envelope, probe->place};
        free(map_put(&messages, &message->entry));
    }
}

void probed_receive(struct call *call, struct buffer buffer, word message_at, uint8_t flags)
{
    struct message *message =
        message_at ? (struct message *)map_take(&messages, handle_at(message_at, 0)) : NULL;
    if (!message)
        return;
    struct operation *receive =
        describe_plain(call, OP_RECEIVE, message->envelope.peer, message->envelope.comm);
    receive->envelope.tag = message->envelope.tag;
    describe_buffer(call, buffer.address, datatype_bytes(call, buffer.datatype, buffer.count));
    operations_post(call, flags);
    if (message->probe.slot)
        call_put(call, (struct record){.kind = RECORD_PROBED_BY,
                                       .medium = message->probe.thread,
                                       .large = message->probe.slot});
    free(message);
}
