/* Point-to-point traffic that is valid and hard to trace, on two ranks. */
#include "cases.h"

static int in[64], out[64];

CASE send_modes(void)
{
    static char attached[4096];
    void *detached;
    int bytes;
    MPI_Request receives[8], sends[4];
    MPI_Buffer_attach(attached, sizeof attached);
    for (int i = 0; i < 8; i++)
        MPI_Irecv(in + 8 * i, 8, MPI_INT, other, i, WORLD, &receives[i]);
    MPI_Barrier(WORLD);
    MPI_Send(out, 1, MPI_INT, other, 0, WORLD);
    MPI_Bsend(out, 2, MPI_INT, other, 1, WORLD);
    MPI_Ssend(out, 3, MPI_INT, other, 2, WORLD);
    MPI_Rsend(out, 4, MPI_INT, other, 3, WORLD);
    MPI_Isend(out, 5, MPI_INT, other, 4, WORLD, &sends[0]);
    MPI_Ibsend(out, 6, MPI_INT, other, 5, WORLD, &sends[1]);
    MPI_Issend(out, 7, MPI_INT, other, 6, WORLD, &sends[2]);
    MPI_Irsend(out, 8, MPI_INT, other, 7, WORLD, &sends[3]);
    MPI_Waitall(8, receives, MPI_STATUSES_IGNORE);
    MPI_Waitall(4, sends, MPI_STATUSES_IGNORE);
    MPI_Buffer_detach(&detached, &bytes);
}

CASE completion_forms(void)
{
    for (int form = 0; form < 7; form++) {
        MPI_Request requests[3] = {MPI_REQUEST_NULL};
        int flag, index, count, indices[3];
        MPI_Irecv(in, 64, MPI_INT, MPI_ANY_SOURCE, form, WORLD, &requests[1]);
        MPI_Isend(out, form + 1, MPI_INT, other, form, WORLD, &requests[2]);
        while (requests[1] != MPI_REQUEST_NULL || requests[2] != MPI_REQUEST_NULL) {
            MPI_Request *next = &requests[requests[1] == MPI_REQUEST_NULL ? 2 : 1];
            switch (form) {
            case 0: MPI_Wait(next, MPI_STATUS_IGNORE); break;
            case 1: MPI_Waitany(3, requests, &index, MPI_STATUS_IGNORE); break;
            case 2: MPI_Waitsome(3, requests, &count, indices, MPI_STATUSES_IGNORE); break;
            case 3: MPI_Test(next, &flag, MPI_STATUS_IGNORE); break;
            case 4: MPI_Testany(3, requests, &index, &flag, MPI_STATUS_IGNORE); break;
            case 5: MPI_Testsome(3, requests, &count, indices, MPI_STATUSES_IGNORE); break;
            default: MPI_Testall(3, requests, &flag, MPI_STATUSES_IGNORE);
            }
        }
    }
    MPI_Barrier(WORLD);
}

CASE wildcards(void)
{
    MPI_Request request;
    if (rank == 0) {
        MPI_Recv(in, 64, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv_init(in, 64, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
        for (int i = 0; i < 2; i++) {
            MPI_Start(&request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE); /* inactive by now */
        MPI_Request_free(&request);
    } else
        for (int i = 0; i < 3; i++)
            MPI_Send(out, 3 + i, MPI_INT, 0, 70 - i, WORLD);
    MPI_Barrier(WORLD);
}

CASE shared_handle(void)
{
    MPI_Request requests[40], copied;
    for (int i = 0; i < 40; i++) {
        MPI_Isend(out, 1, MPI_INT, other, i, WORLD, &copied);
        requests[i] = copied;
    }
    for (int i = 0; i < 40; i++)
        MPI_Recv(in, 1, MPI_INT, other, i, WORLD, MPI_STATUS_IGNORE);
    for (int i = 39; i >= 0; i--)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

/* mpi4py waits on copies of its handles. The two batches of sends may all share one handle. */
CASE copied_handles(void)
{
    MPI_Request posted[4], copies[4], other_request;
    for (int i = 0; i < 4; i++) {
        MPI_Isend(out, 1, MPI_INT, other, i, WORLD, &posted[i]);
        if (i == 1) { /* a persistent request puts the first batch in the recorder's table */
            MPI_Recv_init(in, 1, MPI_INT, other, 0, WORLD, &other_request);
        }
    }
    for (int i = 0; i < 4; i++)
        MPI_Recv(in, 1, MPI_INT, other, i, WORLD, MPI_STATUS_IGNORE);
    memcpy(copies, posted, sizeof posted);
    MPI_Waitall(2, copies, MPI_STATUSES_IGNORE);
    MPI_Waitall(2, copies + 2, MPI_STATUSES_IGNORE);
    MPI_Request_free(&other_request);
}

/* Request i has tag i / 2, and is a receive if i is even. */
CASE post_one_of_many(int i, int room, MPI_Request *request)
{
    static int places[80][2];
    if (i % 2)
        MPI_Isend(out, 1, MPI_INT, other, i / 2, WORLD, request);
    else
        MPI_Irecv(places[i / 2], room, MPI_INT, other, i / 2, WORLD, request);
}

/* Waits for the latest posts, for earlier ones, and for a mix that is stored where the latest were. */
CASE batches(void)
{
    MPI_Request requests[160], swapped;
    for (const int *next = (const int[]){2, 20, 64, 160, 0}; *next; next++) {
        int count = *next;
        for (int i = 0; i < count; i++)
            post_one_of_many(i, 1 + (i == 6), &requests[count - 1 - i]);
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    }
    for (int first = 0; first <= 2; first += 2) {
        for (int i = 0; i < 4; i++)
            post_one_of_many(i, 1, &requests[i]);
        MPI_Waitall(2, requests + first, MPI_STATUSES_IGNORE);
        MPI_Waitall(2, requests + 2 - first, MPI_STATUSES_IGNORE);
    }
    for (int i = 0; i < 4; i++)
        post_one_of_many(i, 1, &requests[i]);
    swapped = requests[0], requests[0] = requests[2], requests[2] = swapped;
    MPI_Waitall(2, requests + 2, MPI_STATUSES_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

CASE null_process(void)
{
    MPI_Request requests[3];
    MPI_Message message;
    MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Isend(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[1]);
    MPI_Send_init(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[2]);
    MPI_Start(&requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[2]);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    /* A shift along an open chain: one real message. */
    MPI_Sendrecv(out, 2, MPI_INT, rank ? MPI_PROC_NULL : 1, 0, in, 2, MPI_INT, rank ? 0 : MPI_PROC_NULL, 0,
                 WORLD, MPI_STATUS_IGNORE);
}

CASE cancelled_receive(void)
{
    MPI_Request request;
    MPI_Irecv(in, 9, MPI_INT, other, 5, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Sendrecv_replace(in, 2, MPI_INT, other, 5, other, 5, WORLD, MPI_STATUS_IGNORE);
}

CASE freed_send(void)
{
    MPI_Request request;
    MPI_Issend(out, 3, MPI_INT, other, 6, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Recv(in, 3, MPI_INT, other, 6, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

CASE reused_handles(void)
{
    MPI_Request requests[4];
    for (int i = 0; i < 2; i++) {
        MPI_Comm comm;
        MPI_Datatype type;
        MPI_Comm_split(WORLD, 0, i ? -rank : rank, &comm);
        MPI_Type_contiguous(3 + i, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Irecv(in + 32 * i, 2, type, MPI_ANY_SOURCE, i, comm, &requests[2 * i]);
        MPI_Isend(out, 1, type, i ? rank : other, i, comm, &requests[2 * i + 1]);
        MPI_Type_free(&type);
        MPI_Comm_free(&comm);
    }
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

CASE matched_probes(void)
{
    MPI_Message first, second;
    MPI_Request request;
    if (rank == 0) {
        MPI_Send(out, 1, MPI_INT, 1, 8, WORLD);
        MPI_Send(out, 2, MPI_INT, 1, 8, WORLD);
        return;
    }
    MPI_Mprobe(MPI_ANY_SOURCE, 8, WORLD, &first, MPI_STATUS_IGNORE);
    for (int found = 0; !found;)
        MPI_Improbe(0, MPI_ANY_TAG, WORLD, &found, &second, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, 64, MPI_INT, &second, MPI_STATUS_IGNORE);
    MPI_Imrecv(in, 64, MPI_INT, &first, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE peeked_request(void)
{
    MPI_Request request;
    MPI_Irecv(in, 64, MPI_INT, other, 9, WORLD, &request);
    MPI_Send(out, 5, MPI_INT, other, 9, WORLD);
    for (int done = 0; !done;)
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void print_class(const char *what, int error)
{
    int class;
    MPI_Error_class(error, &class);
    printf("rank %d: %s gave class %d\n", rank, what, class);
}

CASE refused_calls(void)
{
    MPI_Request request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    print_class("a bad rank", MPI_Send(out, 1, MPI_INT, 99, 10, WORLD));
    print_class("a bad count", MPI_Isend(out, -1, MPI_INT, other, 10, WORLD, &request));
    print_class("a null type", MPI_Irecv(in, 1, MPI_DATATYPE_NULL, other, 10, WORLD, &request));
    print_class("a null communicator", MPI_Barrier(MPI_COMM_NULL));
}

CASE truncated_receives(void)
{
    MPI_Request request;
    MPI_Status status;
    if (rank == 0) {
        for (int count = 4; count < 8; count++)
            MPI_Send(out, count, MPI_INT, 1, 10, WORLD);
        return;
    }
    print_class("MPI_Recv", MPI_Recv(in, 1, MPI_INT, 0, 10, WORLD, MPI_STATUS_IGNORE));
    MPI_Irecv(in, 1, MPI_INT, 0, 10, WORLD, &request);
    print_class("MPI_Wait", MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Irecv(in, 1, MPI_INT, 0, 10, WORLD, &request);
    print_class("MPI_Waitall", MPI_Waitall(1, &request, &status));
    MPI_Recv(in, 7, MPI_INT, 0, 10, WORLD, MPI_STATUS_IGNORE);
}

CASE ignored_arguments(void)
{
    int counts[2] = {1, 2}, starts[2] = {0, 1}, *volatile unmapped = (int *)64;
    MPI_Datatype junk = (MPI_Datatype)0x4c7777f0, null = MPI_DATATYPE_NULL;
#ifdef MPI_ABI_VERSION
    junk = null; /* MPICH's layer for this ABI converts every handle, and would crash by itself */
#endif
    if (rank == 0) {
        MPI_Gather(MPI_IN_PLACE, 77, null, in, 3, MPI_INT, 0, WORLD);
        MPI_Gatherv(MPI_IN_PLACE, 77, null, in, counts, starts, MPI_INT, 0, WORLD);
        MPI_Scatterv(out, counts, starts, MPI_INT, MPI_IN_PLACE, 77, null, 0, WORLD);
    } else {
        MPI_Gather(out, 3, MPI_INT, unmapped, 77, junk, 0, WORLD);
        MPI_Gatherv(out, 2, MPI_INT, unmapped, unmapped, unmapped, junk, 0, WORLD);
        MPI_Scatterv(unmapped, unmapped, unmapped, junk, in, 2, MPI_INT, 0, WORLD);
    }
    MPI_Allgather(MPI_IN_PLACE, 77, null, in, 5, MPI_INT, WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 77, null, in, 2, MPI_INT, WORLD);
}

#if MPI_VERSION >= 4
CASE large_counts(void)
{
    MPI_Request requests[2];
    MPI_Irecv_c(in, 64, MPI_INT, other, 11, WORLD, &requests[0]);
    MPI_Isend_c(out, 6, MPI_INT, other, 11, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    /* Room for 8 GiB, which no int can count. It is never filled. */
    MPI_Irecv_c(in, (MPI_Count)1 << 33, MPI_BYTE, other, 12, WORLD, &requests[0]);
    MPI_Send_c(out, 7, MPI_INT, other, 12, WORLD);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}
#endif

int main(void)
{
    start(MPI_THREAD_SINGLE);
    send_modes();
    completion_forms();
    wildcards();
    shared_handle();
    copied_handles();
    batches();
    null_process();
    cancelled_receive();
    freed_send();
    reused_handles();
    matched_probes();
    MPI_Barrier(WORLD);
    peeked_request();
    ignored_arguments();
#if MPI_VERSION >= 4
    large_counts();
#endif
    refused_calls();
    truncated_receives();
    return finish();
}
