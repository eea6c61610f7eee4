/* Waves of short-lived threads, each with messages of its own tag, large ones among them. */
#include "cases.h"

#include <pthread.h>

enum { WAVES = 2, THREADS = 4, ROUNDS = 25, LARGE = 1 << 15, LOCAL_CALLS = 3000 };

static void *exchange(void *argument)
{
    int tag = (int)(long)argument, unused;
    char *in = calloc(2, LARGE), *out = in + LARGE;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[2];
        int bytes = round % 5 ? 8 : LARGE;
        memset(out, round + 1, LARGE);
        MPI_Irecv(in, LARGE, MPI_BYTE, other, tag, WORLD, &requests[0]);
        MPI_Isend(out, bytes, MPI_BYTE, other, tag, WORLD, &requests[1]);
        for (int done = 0; !done; usleep(50))
            MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
        CHECK(!memcmp(in, out, (size_t)bytes));
    }
    for (int i = 0; i < LOCAL_CALLS; i++) /* enough to outgrow a file's first window */
        MPI_Query_thread(&unused);
    free(in);
    return NULL;
}

int main(void)
{
    start(MPI_THREAD_MULTIPLE);
    other %= size;
    for (int wave = 0; wave < WAVES; wave++) {
        pthread_t threads[THREADS];
        for (long i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, exchange, (void *)(wave * THREADS + i));
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    return finish();
}
