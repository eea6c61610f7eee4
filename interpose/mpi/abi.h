/* The three ABIs: MPICH's (also Intel MPI, MVAPICH and Cray), Open MPI's, and the MPI-5 standard's.
 * Everything that differs between them is in this file and abi.c. */
#pragma once

#include "core/base.h"

enum abi_family { ABI_UNKNOWN, ABI_MPICH, ABI_OPEN_MPI, ABI_STANDARD };

enum combiner {
    COMBINER_NAMED,
    COMBINER_DUP,
    COMBINER_CONTIGUOUS,
    COMBINER_VECTOR,
    COMBINER_HVECTOR,
    COMBINER_INDEXED,
    COMBINER_HINDEXED,
    COMBINER_INDEXED_BLOCK,
    COMBINER_HINDEXED_BLOCK,
    COMBINER_STRUCT,
    COMBINER_SUBARRAY,
    COMBINER_RESIZED,
    COMBINER_F90_REAL,
    COMBINER_F90_COMPLEX,
    COMBINER_F90_INTEGER,
    COMBINER_OTHER,
};

extern struct abi {
    enum abi_family family;
    const char *name;
    size_t handle_bytes, status_bytes;
    size_t source_offset; /* in a status; the tag and the error follow it */
    word comm_world, comm_self, comm_null, request_null, datatype_null, byte, no_op, in_place, status_ignore;
    int proc_null, root, thread_multiple, order_c, cart, graph, dist_graph;
    int err_truncate, err_in_status, err_pending, err_unsupported;
    int combiners[COMBINER_OTHER];
} abi;

/* Room for one status in any ABI. */
typedef struct {
    uint64_t room[4];
} status_storage;

struct status {
    int source, tag, error;
    uint64_t bytes;
};

void abi_select(void *library, const char *path);

static inline word handle_of(word argument) { return abi.handle_bytes == 4 ? (uint32_t)argument : argument; }

static inline word handle_at(word array, ptrdiff_t index)
{
    return abi.handle_bytes == 4 ? ((const uint32_t *)array)[index] : ((const word *)array)[index];
}

/* False for a handle that MPI would refuse. Asking MPI about one would raise an error of the recorder's own.
 */
bool abi_is_communicator(word handle);
bool abi_is_datatype(word handle);

struct status abi_read_status(const void *status);
bool abi_was_cancelled(const void *status);
int abi_error_class(int code);
