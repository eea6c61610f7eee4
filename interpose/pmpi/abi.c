#include "pmpi/abi.h"

#include "pmpi/library.h"

#include <dlfcn.h>
#include <string.h>

struct abi abi;

static const struct abi mpich = {
    .family = ABI_MPICH,
    .name = "MPICH",
    .handle_bytes = 4,
    .handle_mask = UINT32_MAX,
    .status_bytes = 20,
    .source_offset = 8,
    .comm_world = 0x44000000,
    .comm_self = 0x44000001,
    .comm_null = 0x04000000,
    .request_null = 0x2c000000,
    .datatype_null = 0x0c000000,
    .byte = 0x4c00010d,
    .no_op = 0x5800000e,
    .in_place = (word)-1,
    .status_ignore = 1,
    .proc_null = -1,
    .root = -3,
    .order_c = 56,
    .cart = 2,
    .graph = 1,
    .dist_graph = 3,
    .err_truncate = 14,
    .err_in_status = 17,
    .err_pending = 18,
    .err_unsupported = 44,
    .combiners = {1, 2, 3, 4, 6, 7, 9, 10, 19, 12, 13, 18, 15, 16, 17},
};

static const struct abi open_mpi = {
    .family = ABI_OPEN_MPI,
    .name = "Open MPI",
    .handle_bytes = 8,
    .handle_mask = UINT64_MAX,
    .status_bytes = 24,
    .in_place = 1,
    .proc_null = -2,
    .root = -4,
    .order_c = 0,
    .cart = 1,
    .graph = 2,
    .dist_graph = 3,
    .err_truncate = 15,
    .err_in_status = 18,
    .err_pending = 19,
    .err_unsupported = 52,
    .combiners = {0, 1, 2, 3, 5, 6, 8, 9, 18, 11, 12, 17, 14, 15, 16},
};

static const struct abi standard = {
    .family = ABI_STANDARD,
    .name = "standard",
    .handle_bytes = 8,
    .handle_mask = UINT64_MAX,
    .status_bytes = 32,
    .comm_world = 0x101,
    .comm_self = 0x102,
    .comm_null = 0x100,
    .request_null = 0x180,
    .datatype_null = 0x200,
    .byte = 0x247,
    .no_op = 0x3d,
    .in_place = 1,
    .proc_null = -3,
    .root = -4,
    .order_c = 12,
    .cart = 211,
    .graph = 212,
    .dist_graph = 213,
    .err_truncate = 15,
    .err_in_status = 19,
    .err_pending = 18,
    .err_unsupported = 55,
    .combiners = {101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 116, 113, 114, 115},
};

/* Open MPI's constants are addresses of its globals. A program that names one gets its own copy, which
 * the library then uses too, so the global scope comes first. */
static word global(void *library, const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);
    return (word)(address ? address : dlsym(library, name));
}

void abi_select(void *library, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!strncmp(slash ? slash + 1 : path, "libmpi_abi", 10)) /* the standard fixes this name */
        abi = standard;
    else if (dlsym(library, "ompi_mpi_comm_world")) {
        abi = open_mpi;
        abi.comm_world = global(library, "ompi_mpi_comm_world");
        abi.comm_self = global(library, "ompi_mpi_comm_self");
        abi.comm_null = global(library, "ompi_mpi_comm_null");
        abi.request_null = global(library, "ompi_request_null");
        abi.datatype_null = global(library, "ompi_mpi_datatype_null");
        abi.byte = global(library, "ompi_mpi_byte");
        abi.no_op = global(library, "ompi_mpi_op_no_op");
    } else if (dlsym(library, "MPIR_Dup_fn")) /* MPI_DUP_FN, in every mpi.h of this ABI */
        abi = mpich;
}

/* An MPICH handle has its storage class in the top two bits, 0 if invalid, and its kind in the next four. */
static bool plausible(word handle, word null)
{
    if (abi.family == ABI_MPICH)
        return handle >> 30 && (handle & 0x3c000000) == null;
    return handle && handle != null;
}

bool abi_is_communicator(word handle) { return plausible(handle, abi.comm_null); }

bool abi_is_datatype(word handle) { return plausible(handle, abi.datatype_null); }

uint64_t abi_ask_bytes(const void *status)
{
    uint64_t bytes = 0;
    PMPI(Get_count_c, status, abi.byte, &bytes);
    return bytes;
}

bool abi_was_cancelled(const void *status)
{
    int cancelled = 0;
    PMPI(Test_cancelled, status, &cancelled);
    return cancelled;
}

int abi_error_class(int code)
{
    int class = 0;
    PMPI(Error_class, code, &class);
    return class;
}
