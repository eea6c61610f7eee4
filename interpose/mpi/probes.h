/* Probes, and the message handles that tie a matched probe to its receive. */
#pragma once

#include "mpi/operations.h"

/* Before a blocking probe, so that a hang shows whom it waits for. */
void probe_awaits(struct call *call, int source, int tag, word comm);
/* After any probe that succeeded. `message_at` is 0 unless it is a matched probe. */
void probe_found(struct call *call, word comm, word status, word message_at);
/* Describes and posts the receive of a matched message. */
void probed_receive(struct call *call, struct buffer buffer, word message_at, uint8_t flags);
