/* The three-run experiment: communication alone, work alone, and both.
 *
 *     three_runs MODE STYLE BYTES ROUNDS STEPS
 *
 * MODE   interleaved  prints the three median times, taking the three in turn in each step
 *        blocks       the same, each in a block of its own after eight warm-up steps
 *        both         only runs "both", for tracing
 * STYLE  wait, poll, allreduce, allreduce-poll, alltoall
 * ROUNDS the work, as a fixed count of operations
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COMMUNICATION = 1, WORK = 2, BOTH = 3, WARM_UP = 8 };
/* About 100 µs of work between polls, and never fewer than this many polls. */
enum { ROUNDS_BETWEEN_POLLS = 40000, FEWEST_POLLS = 8 };

static const char *style;
static double *outgoing, *incoming;
static int count, rank, size;
static long rounds, stamp;
static volatile double sink;

static void compute(long operations)
{
    double x = 1;
    for (long i = 0; i < operations; i++)
        x = x * 0.999999 + 1e-6 * (double)(i & 1);
    sink = x;
}

static int post(MPI_Request *requests)
{
    if (!strncmp(style, "allreduce", 9))
        return MPI_Iallreduce(outgoing, incoming, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, requests), 1;
    if (!strcmp(style, "alltoall"))
        return MPI_Ialltoall(outgoing, count, MPI_DOUBLE, incoming, count, MPI_DOUBLE, MPI_COMM_WORLD, requests), 1;
    MPI_Irecv(incoming, count, MPI_DOUBLE, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(outgoing, count, MPI_DOUBLE, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
    return 2;
}

static double step(int parts)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    stamp++;
    for (long i = 0; i < (strcmp(style, "alltoall") ? 1L : size) * count; i++)
        outgoing[i] = (double)stamp;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    int posted = parts & COMMUNICATION ? post(requests) : 0, done = !posted || !strstr(style, "poll");
    long chunks = rounds / ROUNDS_BETWEEN_POLLS + FEWEST_POLLS;
    for (long chunk = 0; parts & WORK && chunk < chunks; chunk++) {
        compute(rounds / chunks);
        if (!done)
            MPI_Testall(posted, requests, &done, statuses);
    }
    if (posted)
        MPI_Waitall(posted, requests, statuses);
    return MPI_Wtime() - start;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void experiment(int interleaved, int steps)
{
    double *times = calloc(3 * (size_t)steps, sizeof *times);
    for (int turn = 0; turn < 3 * (WARM_UP + steps); turn++) {
        int run = interleaved ? turn % 3 : turn / (WARM_UP + steps);
        int number = (interleaved ? turn / 3 : turn % (WARM_UP + steps)) - WARM_UP;
        /* Work alone over a network has nothing to warm up. */
        double seconds = number < 0 && !interleaved && run + 1 == WORK ? 0 : step(run + 1);
        if (number >= 0)
            times[run * steps + number] = seconds;
    }
    MPI_Allreduce(MPI_IN_PLACE, times, 3 * steps, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int run = 0; rank == 0 && run < 3; run++) {
        qsort(times + run * steps, (size_t)steps, sizeof *times, by_value);
        printf("%.9f\n", times[run * steps + steps / 2] / size);
    }
    free(times);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc != 6)
        MPI_Abort(MPI_COMM_WORLD, 2);
    style = argv[2];
    count = atoi(argv[3]) / 8;
    rounds = atol(argv[4]);
    outgoing = calloc((size_t)count * (size_t)size, 8);
    incoming = calloc((size_t)count * (size_t)size, 8);
    if (strcmp(argv[1], "both"))
        experiment(!strcmp(argv[1], "interleaved"), atoi(argv[5]));
    else
        for (int number = atoi(argv[5]); number > 0; number--)
            step(BOTH);
    free(incoming);
    free(outgoing);
    MPI_Finalize();
    return 0;
}
