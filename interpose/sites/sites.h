/* Call sites. Each pair of a function and a place in the program gets a number once for each thread,
 * and a definition record that the reader turns into a file and line. */
#pragma once

#include "functions.h"
#include "trace/thread.h"

struct caller {
    const void *address; /* the return address */
    const char *stack;   /* the caller's stack pointer */
};

struct site {
    uint16_t id;
    bool python;
};

struct site site_search(struct thread *thread, enum function function, struct caller caller);

/* The program's own frame: past MPI's language bindings, and past mpi4py into the Python code. */
INLINE struct site site_of(struct thread *thread, enum function function, struct caller caller)
{
    __auto_type cached = &thread->direct_sites[cache_index((word)caller.address, CACHED_SITE_BITS)];
    if (likely(cached->address == caller.address && cached->function == function))
        return (struct site){cached->id, false};
    return site_search(thread, function, caller);
}

/* A site that names only the function. */
uint16_t site_without_place(struct thread *thread, enum function function);
/* True on a thread of MPI's own, whose stack holds no frame of the program. */
bool site_is_mpi_thread(struct caller caller);
