/* A second thread cancels a receive that the main thread is waiting for. */
#include "cases.h"

#include <pthread.h>

static char buffer[1 << 16];

static void *cancel(void *request)
{
    usleep(50000);
    MPI_Cancel(request);
    return NULL;
}

int main(void)
{
    start(MPI_THREAD_MULTIPLE);
    for (int bytes = 8; bytes <= (int)sizeof buffer; bytes *= 8192) {
        MPI_Request request;
        MPI_Status status;
        pthread_t thread;
        int cancelled;
        MPI_Irecv(buffer, bytes, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
        MPI_Request copy = request;
        pthread_create(&thread, NULL, cancel, &copy);
        MPI_Wait(&request, &status);
        pthread_join(thread, NULL);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled);
    }
    return finish();
}
