/* The recorder gives MPI_Waitall statuses in place of MPI_STATUSES_IGNORE. Open MPI 5 then raises errors that
 * it would have overlooked, such as a truncated receive. So before its error handler runs, the recorder asks
 * it again as the program did. A call that succeeds never comes here. */
#include "pmpi/abi.h"
#include "pmpi/library.h"
#include "trace/call.h"

static bool is_overlooked(int count, word requests)
{
    const struct call *call = this_thread ? this_thread->open_call : NULL;
    int (*wait_all)(size_t, word, word) = library_symbol("ompi_request_default_wait_all");
    if (!call || call->function != F_Waitall || !call->own_statuses || call->own_status_count != count ||
        !wait_all || !HAS_PMPI(Session_init))
        return false;
    /* Those that are not done would make it wait, and are an error either way. */
    for (int i = 0; i < count; i++)
        if (abi_read_status((const char *)call->own_statuses + (size_t)i * abi.status_bytes).error ==
            abi.err_pending)
            return false;
    return wait_all((size_t)count, requests, abi.status_ignore) == 0;
}

EXPORT int ompi_errhandler_request_invoke(int count, word requests, const char *function)
{
    int (*invoke)(int, word, const char *) = library_symbol("ompi_errhandler_request_invoke");
    return is_overlooked(count, requests) ? 0 : invoke ? invoke(count, requests, function) : 1;
}
