/* Which loaded object holds an address, and whose code that is. */
#pragma once

#include "core/base.h"

enum owner {
    OWNER_PROGRAM,
    OWNER_MPI,
    OWNER_PYTHON, /* the interpreter, or mpi4py */
    OWNER_JULIA,  /* its runtime, or code that it compiled */
    OWNER_FFI,    /* what lets an interpreter call C */
    OWNER_LIBC,
    OWNER_RECORDER,
};

struct module {
    enum owner owner;
    bool is_code; /* the address lies in an executable segment */
    word base;
    char path[1024];
    char build_id[65]; /* hexadecimal; tells a rebuilt binary from the one that ran */
};

struct module module_at(const void *address);
/* Changes when a library is unloaded, after which another may take its addresses. */
INTERNAL extern atomic_uint modules_unloaded;
