/* Witnessing the wire: while many bytes are about, the kernel's counts of MPI's TCP bytes are read at the
 * entries and exits of calls, and now and then by a thread in between. Nothing is sent, and no byte is read.
 */
#pragma once

#include "wire/sockets.h"

struct call;

/* Not 0 for a while after many bytes were posted, in a process with connections to other hosts. */
INTERNAL extern atomic_uint wire_looks_left;

INLINE bool wire_is_wanted(void) { return PEEK(wire_looks_left) != 0; }

void wire_count_post(struct call *call, uint64_t bytes);

INLINE void wire_note_post(struct call *call, uint64_t bytes)
{
    if (unlikely(PEEK(socket_count)))
        wire_count_post(call, bytes);
}

void wire_at_entry(struct call *call);
void wire_at_exit(struct call *call);
/* Often, in a loop of the recorder's own. */
void wire_within_call(struct call *call);
/* Before MPI closes its connections. */
void wire_end(struct log *log);
/* For a process whose messages take another way. */
void wire_forgo(void);
