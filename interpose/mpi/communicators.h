/* Communicators, windows and files. Each gets a number within its process, and a definition record that
 * lets the reader recognise it on the other ranks. */
#pragma once

#include "pmpi/abi.h"
#include "trace/call.h"

/* What sets a new communicator apart from others with the same members. */
enum origin { ORIGIN_UNSEEN, ORIGIN_WORLD, ORIGIN_SELF, ORIGIN_DERIVED, ORIGIN_COPY };
enum group_holder { HOLDER_COMMUNICATOR, HOLDER_WINDOW, HOLDER_FILE };

void communicators_start_world(struct call *call);
void communicators_end_world(void);
/* Gives this process's rank and the size of the session's world, if it can tell. */
void communicators_start_session(word session, int *rank, int *size);
void communicators_end_session(word session_at);

struct communicator communicator_of(struct call *call, word argument);
/* The number of a window or a file, or 0. */
uint32_t holder_id(enum group_holder holder, word handle);
/* Counts one more persistent collective on the communicator, from 1. */
uint32_t communicator_next_channel(word argument);

/* `parent` is 0 where the members did not all pass the same one. `tag` tells apart those that threads
 * may make at the same time. */
void communicator_created(struct call *call, word parent, uint64_t tag, word handle_at);
/* A communicator, window or file with the members of `parent`. It is not queried: after MPI_Comm_idup it
 * cannot be. */
void holder_copied(struct call *call, enum group_holder holder, word parent, word handle_at);
/* Before the handle is freed, since MPI may reuse it at once. */
void holder_forget(enum group_holder holder, word handle_at);
/* A file handle is a pointer in every ABI. */
word holder_handle_at(enum group_holder holder, word address);

/* Threads cache what they looked up, for as long as this stays the same. */
INTERNAL extern _Atomic uint64_t communicators_generation;

/* NULL unless the thread has it at hand. */
INLINE const struct communicator *communicator_cached(const struct thread *thread, word argument)
{
    __auto_type cached = &thread->communicators[cache_index(argument, CACHED_HANDLE_BITS)];
    if (unlikely(cached->handle != handle_of(argument)) ||
        unlikely(cached->generation != PEEK(communicators_generation)))
        return NULL;
    return &cached->value;
}
