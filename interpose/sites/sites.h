/* Call sites. Each pair of a function and a place in the program gets a number once for each thread,
 * and a definition record that the reader turns into a file and line. */
#pragma once

#include "trace/call.h"

struct site {
    uint16_t id;
    bool python;
};

/* The program's own frame: past MPI's language bindings, and past mpi4py into the Python code. */
struct site site_of(struct thread *thread, enum function function, struct caller caller);
/* A site that names only the function. */
uint16_t site_without_place(struct thread *thread, enum function function);
/* True on a thread of MPI's own, whose stack holds no frame of the program. */
bool site_is_mpi_thread(struct caller caller);
