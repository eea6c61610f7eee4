/* usage: halos MODE. Ranks in a ring swap 512 KiB with both neighbours, and rank 1 has far more to compute. */
#include "cases.h"

enum { STEPS = 10, COUNT = 1 << 17, WORK_US = 2000, LATE_US = 30000 };
static int in[4][COUNT], out[COUNT];
static int left, right;

static void work(int is_before_the_exchange)
{
    usleep(rank == 1 && is_before_the_exchange ? LATE_US : WORK_US);
}

static void post(MPI_Request *requests, int buffer)
{
    MPI_Irecv(in[buffer], COUNT, MPI_INT, left, 0, WORLD, &requests[0]);
    MPI_Irecv(in[buffer + 1], COUNT, MPI_INT, right, 1, WORLD, &requests[1]);
    MPI_Isend(out, COUNT, MPI_INT, right, 0, WORLD, &requests[2]);
    MPI_Isend(out, COUNT, MPI_INT, left, 1, WORLD, &requests[3]);
}

/* A step's requests are completed in the next, so the first Wait after a post is not its own. */
static void pipelined(void)
{
    MPI_Request requests[2][4];
    for (int step = 0; step <= STEPS; step++) {
        if (step < STEPS)
            post(requests[step % 2], step % 2 * 2);
        if (step)
            MPI_Waitall(4, requests[1 - step % 2], MPI_STATUSES_IGNORE);
        work(1);
    }
}

static void exchange(const char *mode)
{
    MPI_Request requests[4];
    if (!strcmp(mode, "blocking")) {
        if (rank == 0)
            MPI_Ssend(out, COUNT, MPI_INT, 1, 0, WORLD);
        else if (rank == 1)
            MPI_Recv(in[0], COUNT, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank < 2 && rank)
            MPI_Send(out, 1, MPI_INT, 0, 1, WORLD);
        else if (rank < 2)
            MPI_Recv(in[0], 1, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE);
        return;
    }
    if (!strcmp(mode, "sendrecv")) {
        MPI_Sendrecv(out, COUNT, MPI_INT, right, 0, in[0], COUNT, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
        return;
    }
    post(requests, 0);
    if (!strcmp(mode, "overlap"))
        work(0);
    for (int done = strcmp(mode, "polls"); !done;)
        MPI_Testall(4, requests, &done, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 4 && !strcmp(mode, "waits"); i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    if (strcmp(mode, "polls") && strcmp(mode, "waits"))
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

int main(int argc, char **argv)
{
    const char *mode = argv[argc - 1];
    start(MPI_THREAD_SINGLE);
    int is_a_line = !strcmp(mode, "line");
    left = is_a_line && rank == 0 ? MPI_PROC_NULL : (rank + size - 1) % size;
    right = is_a_line && rank == size - 1 ? MPI_PROC_NULL : (rank + 1) % size;
    MPI_Barrier(WORLD);
    if (!strcmp(mode, "pipelined"))
        pipelined();
    else
        for (int step = 0; step < STEPS; step++) {
            work(1);
            exchange(mode);
        }
    MPI_Allreduce(out, in[0], 3, MPI_INT, MPI_SUM, WORLD);
    return finish();
}
