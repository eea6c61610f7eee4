/* usage: long_run STEPS HOW. Each message of step n has n % 997 + 1 ints, so a wrong match shows in the sizes.
 * Rank 0 makes more calls than rank 1, and so drops more of its trace. */
#include "cases.h"

#include <pthread.h>
#include <signal.h>

enum { MOST = 1000 };
static int steps;

static void exchange(MPI_Comm comm, int step, int tag, int is_wildcard)
{
    int out[MOST] = {0}, in[MOST];
    MPI_Request requests[2];
    MPI_Irecv(in, MOST, MPI_INT, is_wildcard ? MPI_ANY_SOURCE : other, tag, comm, requests);
    MPI_Isend(out, step % 997 + 1, MPI_INT, other, tag, comm, requests + 1);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

CASE cancel_one(void)
{
    int unused;
    MPI_Request request;
    MPI_Irecv(&unused, 1, MPI_INT, other, 0, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void *exchange_beside(void *comm)
{
    for (int step = 0; step < steps; step++)
        exchange(*(MPI_Comm *)comm, step, 0, 0);
    return NULL;
}

int main(int count, char **words)
{
    CHECK(count == 3);
    steps = atoi(words[1]);
    int fresh_tags = !strcmp(words[2], "tags");
    int threaded = !strcmp(words[2], "threads"), late, sum[MOST] = {0};
    start(threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    MPI_Comm comm = WORLD, second;
    MPI_Comm_dup(WORLD, &second);
    /* Posted before the second thread starts: a later window would read this call without that thread's. */
    MPI_Request lasting, last;
    MPI_Irecv(&late, 1, MPI_INT, other, 32000, WORLD, &lasting);
    pthread_t thread;
    if (threaded)
        pthread_create(&thread, NULL, exchange_beside, &second);
    for (int step = 0; step < steps; step++) {
        if (step == steps / 2)
            MPI_Comm_dup(WORLD, &comm);
        /* No send is under way, as the last step ended in a collective and this one begins with another. */
        if (step % 10 == 0) {
            cancel_one();
            MPI_Barrier(comm);
        }
        exchange(comm, step, fresh_tags ? step % 3001 : 0, step % 3 == 0);
        for (int i = 0; !rank && i < 3; i++)
            MPI_Comm_size(WORLD, &size);
        MPI_Allreduce(MPI_IN_PLACE, sum, step % 97 + 1, MPI_INT, MPI_SUM, comm);
    }
    if (threaded)
        pthread_join(thread, NULL);
    if (!strcmp(words[2], "crash")) {
        if (rank)
            usleep(300000), raise(SIGKILL);
        MPI_Bcast(sum, 1, MPI_INT, 1, comm); /* never returns */
    }
    if (!strcmp(words[2], "late")) {
        if (rank)
            MPI_Irecv(sum, 1, MPI_INT, 0, 1, WORLD, &last);
        for (int i = 0; !rank && i < 100000; i++)
            MPI_Comm_size(WORLD, &size);
        if (rank)
            MPI_Wait(&last, MPI_STATUS_IGNORE);
        else
            usleep(300000), MPI_Send(sum, 1, MPI_INT, 1, 1, WORLD);
    }
    MPI_Send(&rank, 1, MPI_INT, other, 32000, WORLD);
    MPI_Wait(&lasting, MPI_STATUS_IGNORE);
    return finish();
}
