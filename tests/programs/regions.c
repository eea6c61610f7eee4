/* Marks regions with the header. It is both C and C++. */
#include "overlaptrace.h"

#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#ifdef __cplusplus
#include <string>
#endif

static void *aside(void *unused)
{
    for (int i = 0; i < 100; i++) {
        overlaptrace_begin("aside");
        overlaptrace_end();
    }
    return unused;
}

static void phase(char *name)
{
#ifdef __cplusplus
    try
    {
        const overlaptrace::region guard{std::string(name)};
        MPI_Barrier(MPI_COMM_WORLD);
        throw 0;
    }
    catch(int) {}
#else
    overlaptrace_begin(name);
    MPI_Barrier(MPI_COMM_WORLD);
    overlaptrace_end();
#endif
}

int main(int argc, char **argv)
{
    char name[16];
    pthread_t threads[2];
    int provided;
    overlaptrace_begin("too early");
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    for (int step = 0; step < 6; step++) {
        overlaptrace_begin("each step");
        snprintf(name, sizeof name, "phase %d", step % 2);
        phase(name);
        overlaptrace_end();
    }
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, aside, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    overlaptrace_end();
    overlaptrace_end(); /* one too many */
    MPI_Finalize();
    overlaptrace_begin("too late");
    overlaptrace_end();
    fputs("done\n", stdout); /* puts would write twice, and the ranks' output could mix */
    return 0;
}
