/* Which loaded object holds an address, and whose code that is. */
#pragma once

#include "core/base.h"

enum owner { OWNER_PROGRAM, OWNER_MPI, OWNER_MPI4PY, OWNER_LIBC };

struct module {
    enum owner owner;
    word base;
    char path[1024];
    char build_id[65]; /* hexadecimal; tells a rebuilt binary from the one that ran */
};

struct module module_at(const void *address);
