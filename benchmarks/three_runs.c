/* The three-run experiment: communication alone, work alone, and both.
 *
 *     three_runs MODE STYLE BYTES ROUNDS STEPS
 *
 * MODE   interleaved  prints the three median times, taking the three in turn in each step
 *        blocks       the same, each in a block of its own after eight warm-up steps
 *        both         only runs "both", for tracing
 * STYLE  wait         Irecv, Isend, work, Waitall
 *        persistent   the same with Startall
 *        partitioned  the same with four partitions, all ready before the work
 *        varying      one to four messages each way, their number drawn anew in each step
 *        chunks       four sends, each before a quarter of the work
 *        one-way      the first rank only sends, and the others only receive
 *        allreduce, alltoall
 *        With "-poll" after it, the work tests the requests.
 * ROUNDS the work, as a fixed count of operations
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COMMUNICATION = 1, WORK = 2, BOTH = 3, WARM_UP = 8, PARTS = 4 };
/* About 100 µs of work between polls, and never fewer than this many polls. */
enum { ROUNDS_BETWEEN_POLLS = 40000, FEWEST_POLLS = 8 };

static const char *style;
static double *outgoing, *incoming;
static int count, rank, size;
static long rounds, stamp;
static volatile double sink;
static MPI_Request requests[2 * PARTS];

static int is(const char *name) { return !strncmp(style, name, strlen(name)); }

static void compute(long operations)
{
    double x = 1;
    for (long i = 0; i < operations; i++)
        x = x * 0.999999 + 1e-6 * (double)(i & 1);
    sink = x;
}

static void post_receive(int part, int length, MPI_Request *request)
{
    MPI_Irecv(incoming + part * length, length, MPI_DOUBLE, (rank + size - 1) % size, part, MPI_COMM_WORLD, request);
}

static void post_send(int part, int length, MPI_Request *request)
{
    MPI_Isend(outgoing + part * length, length, MPI_DOUBLE, (rank + 1) % size, part, MPI_COMM_WORLD, request);
}

static void prepare(void)
{
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    if (is("persistent")) {
        MPI_Recv_init(incoming, count, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Send_init(outgoing, count, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, &requests[1]);
    } else if (is("partitioned")) {
        MPI_Precv_init(incoming, PARTS, count / PARTS, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
        MPI_Psend_init(outgoing, PARTS, count / PARTS, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    }
}

/* Returns how many requests the step has. */
static int post(int number)
{
    if (is("allreduce"))
        return MPI_Iallreduce(outgoing, incoming, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, requests), 1;
    if (is("alltoall"))
        return MPI_Ialltoall(outgoing, count, MPI_DOUBLE, incoming, count, MPI_DOUBLE, MPI_COMM_WORLD, requests), 1;
    if (is("one-way"))
        return rank ? post_receive(0, count, requests) : post_send(0, count, requests), 1;
    if (is("persistent") || is("partitioned")) {
        MPI_Startall(2, requests);
        for (int part = 0; is("partitioned") && part < PARTS; part++)
            MPI_Pready(part, requests[1]);
        return 2;
    }
    unsigned drawn = (unsigned)number * 2654435761u;
    int parts = is("chunks") ? PARTS : is("varying") ? 1 + (int)((drawn ^ drawn >> 15) * 2246822519u >> 30) : 1;
    int length = is("chunks") || is("varying") ? count / PARTS : count;
    for (int part = 0; part < parts; part++)
        post_receive(part, length, &requests[part]);
    for (int part = 0; part < parts; part++)
        if (is("chunks"))
            requests[parts + part] = MPI_REQUEST_NULL;
        else
            post_send(part, length, &requests[parts + part]);
    return 2 * parts;
}

static double step(int parts, int number)
{
    MPI_Status statuses[2 * PARTS];
    stamp++;
    for (long i = 0, length = (is("alltoall") ? size : 1L) * count; i < length; i++)
        outgoing[i] = (double)stamp;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    int posted = parts & COMMUNICATION ? post(number) : 0, done = !posted || !strstr(style, "poll");
    long chunks = (rounds / ROUNDS_BETWEEN_POLLS + FEWEST_POLLS) / PARTS;
    for (int part = 0; part < PARTS; part++) {
        if (posted && is("chunks"))
            post_send(part, count / PARTS, &requests[PARTS + part]);
        for (long chunk = 0; parts & WORK && chunk < chunks; chunk++) {
            compute(rounds / chunks / PARTS);
            if (!done)
                MPI_Testall(posted, requests, &done, statuses);
        }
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
        double seconds = number < 0 && !interleaved && run + 1 == WORK ? 0 : step(run + 1, number);
        if (number >= 0)
            times[run * steps + number] = seconds;
    }
    MPI_Allreduce(MPI_IN_PLACE, times, 3 * steps, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int run = 0; rank == 0 && run < 3; run++) {
        qsort(times + run * steps, (size_t)steps, sizeof *times, by_value);
        double sum = 0;
        for (int number = 0; number < steps; number++)
            sum += times[run * steps + number];
        /* Steps that differ by design have no typical one. */
        printf("%.9f\n", (is("varying") ? sum / steps : times[run * steps + steps / 2]) / size);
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
    prepare();
    if (strcmp(argv[1], "both"))
        experiment(!strcmp(argv[1], "interleaved"), atoi(argv[5]));
    else
        for (int number = atoi(argv[5]); number > 0; number--)
            step(BOTH, number);
    for (int i = 0; i < 2 && (is("persistent") || is("partitioned")); i++)
        MPI_Request_free(&requests[i]);
    free(incoming);
    free(outgoing);
    MPI_Finalize();
    return 0;
}
