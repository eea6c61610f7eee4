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
/* Of the Python code that this thread is running. */
struct site site_in_python(struct thread *thread, enum function function);

/* mpi4py asks this for its own use with every message, so it is not recorded from there. */
INLINE bool is_routine_of_mpi4py(enum function function)
{
    return function == F_Type_get_extent || function == F_Type_get_extent_x ||
           function == F_Type_get_extent_c;
}

INLINE struct site site_past_mpi4py(struct thread *thread, enum function function)
{
    return is_routine_of_mpi4py(function) ? (struct site){0, true} : site_in_python(thread, function);
}

INLINE struct recent_site *site_recent(struct thread *thread, word key, enum function function)
{
    return &thread->recent_sites[cache_index(key + function, CACHED_SITE_BITS)];
}

/* The program's own frame: past MPI's language bindings, and past mpi4py into the Python code. */
INLINE struct site site_of(struct thread *thread, enum function function, struct caller caller)
{
    const struct recent_site *recent = site_recent(thread, (word)caller.address, function);
    if (unlikely(recent->key != (word)caller.address || recent->function != function))
        return site_search(thread, function, caller);
    return likely(!recent->in_mpi4py) ? (struct site){recent->id, false} : site_past_mpi4py(thread, function);
}

/* A site that names only the function. */
uint16_t site_without_place(struct thread *thread, enum function function);
/* True on a thread of MPI's own, whose stack holds no frame of the program. */
bool site_is_mpi_thread(struct caller caller);
