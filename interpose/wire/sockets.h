/* The TCP connections that MPI has made to other hosts, and the kernel's counts of their bytes. */
#pragma once

#include "core/base.h"

struct log;

/* Since the last reading, over all of them. */
struct crossed {
    uint64_t received;
    /* The most that can have left. Acknowledgements come late, so it counts all that lacks one too. */
    uint64_t sent;
    uint64_t acknowledged;
};

INTERNAL extern atomic_uint socket_count;

/* Guards the rest. Whoever finds it taken goes on without a reading. */
bool sockets_try_lock(void);
void sockets_unlock(void);

struct crossed sockets_read(void);
/* The shortest round trip that the kernel has timed, and the rate that the interface reports. */
void facts_of_sockets(struct log *log);
