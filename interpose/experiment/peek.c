#include "experiment/peek.h"

#include "pmpi/abi.h"
#include "pmpi/library.h"
#include "trace/log.h"

/* MPICH's own, from 4.3. It drives no progress. */
static int (*is_complete)(int request);
static bool spoils_persistent;
static atomic_bool would_call_handler;

/* By one empty message to itself, before the program has posted anything. */
static bool get_status_spoils_persistent(void)
{
    enum { TAG = 1, MOST_POLLS = 1000 };
    int done = 0;
    word request = 0;
    status_storage status = {0};
    if (PMPI(Recv_init, NULL, 0, abi.byte, 0, TAG, abi.comm_self, &request))
        return true;
    PMPI(Start, &request);
    PMPI(Send, NULL, 0, abi.byte, 0, TAG, abi.comm_self);
    for (int polls = 0; !done && polls < MOST_POLLS; polls++)
        PMPI(Request_get_status, handle_at((word)&request, 0), &done, &status);
    PMPI(Wait, &request, &status);
    PMPI(Request_free, &request);
    return !done || abi_read_status(&status).tag != TAG;
}

void peek_start(void)
{
    int has_world = 0;
    PMPI(Initialized, &has_world);
    if (abi.family == ABI_MPICH && has_world)
        is_complete = library_symbol("PMPIX_Request_is_complete");
    spoils_persistent = abi.family != ABI_OPEN_MPI && (!has_world || get_status_spoils_persistent());
}

void peek_note_error_handler(void) { would_call_handler = abi.family != ABI_OPEN_MPI; }

/* NULL if MPI_Request_get_status will do. */
static const char *limit_of_get_status(bool is_persistent)
{
    return would_call_handler ? "handler" : is_persistent && spoils_persistent ? "persistent" : NULL;
}

static void note_limit(struct log *log, const char *limit)
{
    static bool has_said;
    if (!has_said)
        log_fact(log, "experiment_limit=%s", limit);
    has_said = true;
}

bool may_peek(struct log *log, bool at_persistent)
{
    const char *limit = is_complete ? NULL : limit_of_get_status(at_persistent);
    if (limit)
        note_limit(log, limit);
    return !limit;
}

bool may_progress_before_ready(struct log *log, bool leaves_some)
{
    if (abi.family == ABI_OPEN_MPI && leaves_some)
        note_limit(log, "partitions");
    return abi.family != ABI_OPEN_MPI;
}

bool peek_is_done(word handle, bool is_persistent)
{
    enum { UNLIKELY_TAG = 32749 };
    int flag = 0;
    status_storage status = {0};
    if (!is_complete || !limit_of_get_status(is_persistent))
        return PMPI(Request_get_status, handle, &flag, &status) || flag;
    if (!is_complete((int)handle))
        PMPI(Iprobe, log_identity.rank, UNLIKELY_TAG, abi.comm_world, &flag, &status);
    return is_complete((int)handle);
}
