/* Makes an ordinary MPI look like MPICH on Level Zero, for persistent requests. The real MPI moves the bytes
 * inside Start, behind the GPU's back, and this adds the copies from the peer's memory. DOUBLE_MPI says how:
 *   in-test    each Test copies one message, and polls its event until it is done
 *   in-start   Start begins all copies, each on its own engine, and a Test only looks
 *   immediate  on immediate lists, and not on regular ones */
#define _GNU_SOURCE
#include "gpu.h"

#include <dlfcn.h>
#include <mpi.h>

enum { MOST = 16 };

static struct receive {
    char *buffer, *peers;
    size_t bytes;
    struct stream stream;
    ze_event_handle_t done;
} receives[MOST];
static int count_of_receives, copied;

static bool mode_has(const char *word) { return strstr(getenv("DOUBLE_MPI"), word); }

int MPI_Init(int *argc, char ***argv)
{
    open_gpu(false);
    return PMPI_Init(argc, argv);
}

int MPI_Recv_init(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
                  MPI_Request *made)
{
    receives[count_of_receives++] = (struct receive){buffer, peers_memory((size_t)count), (size_t)count,
                                                     new_stream(0, mode_has("immediate")), new_event()};
    return PMPI_Recv_init((char *)buffer + DEVICE_TO_BACKING, count, type, peer, tag, comm, made);
}

int MPI_Send_init(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
                  MPI_Request *made)
{
    return PMPI_Send_init((const char *)buffer + DEVICE_TO_BACKING, count, type, peer, tag, comm, made);
}

static void copy(const struct receive *one)
{
    CHECK(zeEventHostReset(one->done) || (one->stream.queue && zeCommandListReset(one->stream.list)));
    CHECK(zeCommandListAppendMemoryCopy(one->stream.list, one->buffer, one->peers, one->bytes, one->done, 0,
                                        NULL));
    submit(one->stream);
}

int MPI_Startall(int count, MPI_Request *requests)
{
    PMPI_Startall(count, requests);
    /* Straight from the library: this stands for its own progress, which the recorder never sees. */
    __typeof__(PMPI_Request_get_status) *get_status = dlsym(RTLD_NEXT, "PMPI_Request_get_status");
    for (int i = 0, done = 0; i < count; i += done)
        get_status(requests[i], &done, MPI_STATUS_IGNORE);
    for (const struct receive *one = receives; one < receives + count_of_receives; one++)
        memcpy(one->peers + DEVICE_TO_BACKING, one->buffer + DEVICE_TO_BACKING, one->bytes);
    for (copied = 0; mode_has("in-start") && copied < count_of_receives;)
        copy(&receives[copied++]);
    return MPI_SUCCESS;
}

int MPI_Testall(int count, MPI_Request *requests, int *done, MPI_Status *statuses)
{
    if (copied < count_of_receives) {
        copy(&receives[copied]);
        while (zeEventQueryStatus(receives[copied].done))
            ;
        copied++;
    }
    *done = copied == count_of_receives;
    for (int i = 0; *done && i < count_of_receives; i++)
        *done = !zeEventQueryStatus(receives[i].done);
    return *done ? PMPI_Testall(count, requests, done, statuses) : MPI_SUCCESS;
}
