/* Makes an ordinary MPI look GPU-aware, for persistent requests. The real MPI moves the bytes inside Start,
 * as the stand-in's device memory is host memory, and this adds the GPU copies. DOUBLE_MPI says when:
 *   in-test   each Test copies one message, and waits for the copy
 *   pushed    the same, but the sender makes the copy
 *   by-test   the first Test starts all copies at once, and later ones poll
 *   in-start  Start starts them
 *   staged    Start copies each message to the host, and the last Test copies each back */
#include "double.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 16 };

static struct side {
    int count;
    CUdeviceptr buffers[MOST];
} sends, receives;
static CUstream streams[MOST];
static size_t bytes;
static int copied;

static int mode_is(const char *mode) { return !strcmp(getenv("DOUBLE_MPI"), mode); }

static void note(struct side *side, const void *buffer, int count)
{
    bytes = (size_t)count * sizeof(double);
    if (!streams[side->count])
        cudaStreamCreateWithFlags(&streams[side->count], 0);
    side->buffers[side->count++] = (CUdeviceptr)buffer;
}

int MPI_Recv_init(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
                  MPI_Request *made)
{
    note(&receives, buffer, count);
    return PMPI_Recv_init(buffer, count, type, peer, tag, comm, made);
}

int MPI_Send_init(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
                  MPI_Request *made)
{
    note(&sends, buffer, count);
    return PMPI_Send_init(buffer, count, type, peer, tag, comm, made);
}

/* The far end of a copy is scratch memory. It is given the buffer's bytes first, so that they survive. */
static void copy(int message, int outward, int by_host, int wait)
{
    static void *scratch;
    if (!scratch)
        (by_host ? cudaMallocHost : cudaMalloc)(&scratch, bytes);
    CUdeviceptr own = (outward ? sends : receives).buffers[message], far = (CUdeviceptr)scratch;
    memcpy(scratch, (void *)own, bytes);
    if (mode_is("pushed"))
        cuMemcpyPeerAsync(far, NULL, own, NULL, bytes, streams[message]);
    else
        cuMemcpyAsync(outward ? far : own, outward ? own : far, bytes, streams[message]);
    if (wait)
        cuStreamSynchronize(streams[message]);
}

int MPI_Startall(int count, MPI_Request *requests)
{
    PMPI_Startall(count, requests);
    /* Straight from the library: this stands for its own progress, which the recorder never sees. */
    __typeof__(PMPI_Request_get_status) *get_status =
        dlsym(dlopen("libmpi.so.12", RTLD_LAZY | RTLD_NOLOAD), "PMPI_Request_get_status");
    for (int i = 0, done = 0; i < count; i += done)
        get_status(requests[i], &done, MPI_STATUS_IGNORE);
    copied = 0;
    for (int i = 0; mode_is("staged") && i < sends.count; i++)
        copy(i, 1, 1, 1);
    while (mode_is("in-start") && copied < receives.count)
        copy(copied++, 0, 0, 0);
    return MPI_SUCCESS;
}

int MPI_Testall(int count, MPI_Request *requests, int *done, MPI_Status *statuses)
{
    int one_by_one = mode_is("in-test") || mode_is("pushed");
    while (copied < receives.count) {
        copy(copied++, mode_is("pushed"), mode_is("staged"), !mode_is("by-test"));
        if (one_by_one)
            break;
    }
    *done = copied == receives.count;
    for (int i = 0; i < receives.count; i++)
        *done &= cuStreamQuery(streams[i]) == CUDA_SUCCESS;
    return *done ? PMPI_Testall(count, requests, done, statuses) : MPI_SUCCESS;
}
