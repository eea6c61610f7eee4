/* Rank 1 waits for a late message in one of several ways. The argument names it; tests find lines by their
 * comments. Rank 0 sleeps meanwhile, so that two cores are enough. */
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "cases.h"

enum { STEPS = 6, LATE_MS = 60, BYTES = 1 << 22 };
static atomic_int received;
static char data[BYTES];

static void rest(long milliseconds) { nanosleep(&(struct timespec){0, milliseconds * 1000000}, NULL); }

CASE crunch(void)
{
    for (volatile double x = 0; !atomic_load(&received);)
        x = x * 0.5 + 1;
}

static void *receive(void *unused)
{
    MPI_Recv(data, 8, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE); /* receive */
    atomic_store(&received, 1);
    return unused;
}

static void *work(void *unused)
{
    crunch();
    return unused;
}

CASE alone(void) { receive(NULL); }

CASE openmp_works(void)
{
#pragma omp parallel num_threads(2)
    (omp_get_thread_num() ? work : receive)(NULL);
}

CASE openmp_spins(void)
{
#pragma omp parallel num_threads(2)
#pragma omp master
    receive(NULL);
}

static void beside(void *(*other_thread)(void *), void *(*this_thread)(void *))
{
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, other_thread, NULL));
    if (this_thread)
        this_thread(NULL);
    CHECK(!pthread_join(thread, NULL));
}

CASE pthread_works(void) { beside(work, receive); }
CASE helper_receives(void) { beside(receive, work); }
CASE joined(void) { beside(receive, NULL); }

CASE naps(void)
{
    MPI_Request request;
    MPI_Irecv(data, 8, MPI_BYTE, 0, 0, WORLD, &request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done;) /* poll */
        rest(25);
}

CASE checkpoint(const char *path)
{
    MPI_File file;
    CHECK(!MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file)); /* open */
    for (MPI_Offset part = rank; part < 4 * STEPS; part += size)
        MPI_File_write_at(file, part * BYTES, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE); /* write */
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
#define WAY(name)                                                                                            \
    {                                                                                                        \
        #name, name                                                                                          \
    }
    const struct {
        const char *name;
        void (*wait)(void);
    } ways[] = {WAY(alone),  WAY(openmp_works), WAY(openmp_spins),   WAY(pthread_works),
                WAY(joined), WAY(naps),         WAY(helper_receives)};
    start(MPI_THREAD_MULTIPLE);
    if (argc > 3 && rank == 0)
        rest(900);
    if (argc > 2)
        checkpoint(argv[2]);
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        for (int step = 0; !strcmp(argv[1], ways[i].name) && step < STEPS; step++) {
            atomic_store(&received, 0);
            if (rank == 0) {
                rest(LATE_MS);
                MPI_Send(data, 8, MPI_BYTE, 1, 0, WORLD);
            } else
                ways[i].wait();
            MPI_Barrier(WORLD);
        }
    return finish();
}
