/* A little of everything that a trace can hold, on two ranks. tests/fixtures/format-1 is its trace. */
#include "cases.h"

#include <pthread.h>

static double in[8192], out[8192];

static void *in_thread(void *unused)
{
    MPI_Sendrecv(out, 2, MPI_DOUBLE, other, 3, in, 9, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
                 MPI_STATUS_IGNORE);
    return unused;
}

int main(void)
{
    MPI_Comm reversed;
    MPI_Request requests[2];
    MPI_Message message;
    MPI_Win window;
    pthread_t thread;
    int done, *exposed;
    start(MPI_THREAD_MULTIPLE);
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Recv_init(in, 8192, MPI_DOUBLE, rank, 1, reversed, &requests[0]);
    MPI_Send_init(out, 8192, MPI_DOUBLE, rank, 1, reversed, &requests[1]);
    for (int step = 1; step <= 3; step++) {
        for (int i = 0; i < 8192; i++)
            out[i] = step;
        MPI_Startall(2, requests);
        usleep(1000);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, out, 3, MPI_DOUBLE, MPI_SUM, WORLD);
    }

    MPI_Irecv(in, 1, MPI_DOUBLE, other, 77, WORLD, &requests[0]);
    for (int i = 0; i < 100; i++)
        MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

    MPI_Isend(out, 5, MPI_DOUBLE, other, 2, WORLD, &requests[0]);
    MPI_Mprobe(other, 2, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, 5, MPI_DOUBLE, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

    MPI_Pcontrol(0);
    MPI_Barrier(WORLD);
    MPI_Pcontrol(1);

    MPI_Win_allocate(64, 1, MPI_INFO_NULL, WORLD, &exposed, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, 4, MPI_DOUBLE, other, 0, 4, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);

    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    return finish();
}
