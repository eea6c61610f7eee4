/* The three ABIs: MPICH's (also Intel MPI, MVAPICH and Cray), Open MPI's, and the MPI-5 standard's.
 * Everything that differs between them is in this file and abi.c. */
#pragma once

#include "core/base.h"

#include <string.h>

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

INTERNAL extern struct abi {
    enum abi_family family;
    const char *name;
    size_t handle_bytes, status_bytes;
    word handle_mask;     /* the bits of an argument that are its handle */
    size_t source_offset; /* in a status; the tag and the error follow it */
    word comm_world, comm_self, comm_null, request_null, datatype_null, byte, no_op, in_place, status_ignore;
    int proc_null, root, order_c, cart, graph, dist_graph;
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

INLINE word handle_of(word argument) { return argument & abi.handle_mask; }

INLINE word handle_at(word array, ptrdiff_t index)
{
    return abi.handle_bytes == 4 ? ((const uint32_t *)array)[index] : ((const word *)array)[index];
}

INLINE void handle_put(word array, ptrdiff_t index, word handle)
{
    if (abi.handle_bytes == 4)
        ((uint32_t *)array)[index] = (uint32_t)handle;
    else
        ((word *)array)[index] = handle;
}

/* False for a handle that MPI would refuse. Asking MPI about one would raise an error of the recorder's own.
 */
bool abi_is_communicator(word handle);
bool abi_is_datatype(word handle);

uint64_t abi_ask_bytes(const void *status);

INLINE struct status abi_read_status(const void *status)
{
    const int *fields = (const int *)((const char *)status + abi.source_offset);
    struct status result = {fields[0], fields[1], fields[2], 0};
    if (abi.family == ABI_MPICH) {
        const uint32_t *count = status; /* the lowest bit of the upper half says "cancelled" */
        result.bytes = count[0] | (uint64_t)(count[1] >> 1) << 32;
    } else if (abi.family == ABI_OPEN_MPI)
        memcpy(&result.bytes, (const char *)status + 16, sizeof result.bytes);
    else
        result.bytes = abi_ask_bytes(status);
    return result;
}

bool abi_was_cancelled(const void *status);
int abi_error_class(int code);
