/* Runs that mislead an overlap analysis. The argument names one. Tests find lines by their comments. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { COUNT = 1 << 20, STEPS = 6 };
static double *data, *sums;
static int rank;

/* Asleep, so that each rank's timing holds however busy the machine is. */
static void work(long milliseconds) { nanosleep(&(struct timespec){0, milliseconds * 1000000}, NULL); }

static void idle_sender(void)
{
    MPI_Request request;
    if (rank == 0) {
        MPI_Isend(data, COUNT, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, &request); /* idle send */
        work(60);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else
        MPI_Recv(data, COUNT, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void slow_rank(void)
{
    work(40 * (1 + rank));
    if (rank == 1)
        MPI_Send(data, COUNT, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD); /* slow send */
    else
        MPI_Recv(data, COUNT, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* early receive */
}

static void rare_polls(void)
{
    MPI_Request request;
    int done = 0;
    MPI_Ibcast(data, COUNT, MPI_DOUBLE, 0, MPI_COMM_WORLD, &request); /* polled broadcast */
    for (int poll = 0; poll < 3; poll++) {
        work(5);
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    work(5);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void size_first(void)
{
    int count = COUNT;
    if (rank == 0) {
        MPI_Send(&count, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        MPI_Send(data, count, MPI_DOUBLE, 1, 1, MPI_COMM_WORLD); /* payload send */
    } else {
        MPI_Recv(&count, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        work(40);
        MPI_Recv(data, count, MPI_DOUBLE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* payload receive */
    }
}

static void exchange(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(sums, COUNT / 8, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(data, COUNT / 8, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
    work(60);
    MPI_Waitall(2, requests, statuses);
}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void (*step)(void);
    } cases[] = {{"idle-sender", idle_sender}, {"slow-rank", slow_rank}, {"rare-polls", rare_polls},
                 {"size-first", size_first},   {"exchange", exchange}};
    int steps = getenv("STEPS") ? atoi(getenv("STEPS")) : STEPS;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    data = calloc(COUNT, sizeof *data);
    sums = calloc(COUNT, sizeof *sums);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        for (int step = 1; !strcmp(argv[1], cases[i].name) && step <= steps; step++) {
            for (int k = 0; k < COUNT; k++)
                data[k] = step;
            MPI_Barrier(MPI_COMM_WORLD);
            cases[i].step();
        }
    if (argc > 2)
        abort();
    MPI_Finalize();
    return 0;
}
