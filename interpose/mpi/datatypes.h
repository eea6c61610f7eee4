/* The sizes and grains of datatypes, cached for each thread until any datatype is freed. */
#pragma once

#include "pmpi/abi.h"
#include "trace/call.h"

/* MPI is not asked about a type when the count is 0, since it may then be junk. The type counts
 * towards the thread's `finest`. */
uint64_t datatype_bytes(struct call *call, word datatype, int64_t count);
/* Where the watched words of such a buffer lie, or NULL. Valid until the thread's next look-up. */
const struct layout *datatype_layout(struct call *call, word datatype, int64_t count);
void datatype_committed(word handle_address);
/* A copy of a committed type needs no commit of its own. */
void datatype_copied(word original, word copy_address);
/* Before a datatype is freed, since MPI may reuse its handle at once. */
void datatype_forget(word handle_address);

/* Threads cache what they looked up, for as long as this stays the same. */
INTERNAL extern _Atomic uint64_t datatypes_generation;

/* NULL unless the thread has it at hand. */
INLINE const struct datatype *datatype_cached(const struct thread *thread, word argument)
{
    __auto_type cached = &thread->datatypes[cache_index(argument, CACHED_HANDLE_BITS)];
    if (unlikely(cached->handle != handle_of(argument)) ||
        unlikely(cached->generation != PEEK(datatypes_generation)))
        return NULL;
    return &cached->value;
}
