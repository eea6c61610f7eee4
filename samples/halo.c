/* The halo reproducer: persistent requests, Start, compute, then a Test loop.
 *
 * It looks overlapped, since the requests span the compute. Many MPI libraries move no byte until the
 * Tests: deferred-start, and often blocking-test and serialized-messages too.
 *
 *     mpicc -g -O2 halo.c -o halo && overlaptrace run -- mpiexec -n 2 ./halo
 */
#include <getopt.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] = "usage: halo [options]\n"
                            "  --bytes N      size of each message (8388608)\n"
                            "  --messages N   messages to the next rank in each step (4)\n"
                            "  --steps N      (20)\n"
                            "  --work-ms N    compute between Start and the first Test (30)\n"
                            "  --one-way      even ranks send and odd ranks receive, instead of a ring\n"
                            "  --same-data    send the same values in every step\n";

struct options {
    long bytes, messages, steps;
    double work_ms;
    int one_way, same_data;
};

static volatile double sink;

static void compute(long rounds)
{
    double x = 1;
    for (long i = 0; i < rounds; i++)
        x = x * 0.999999 + 1e-6 * (double)(i & 1);
    sink = x;
}

/* The work is a fixed count of operations: a deadline would absorb whatever the transfer steals. */
static long rounds_for(double milliseconds)
{
    const long trial = 1000000;
    double fastest = 1e9;
    for (int repeat = 0; repeat < 5; repeat++) {
        double start = MPI_Wtime();
        compute(trial);
        double took = MPI_Wtime() - start;
        fastest = took < fastest ? took : fastest;
    }
    MPI_Allreduce(MPI_IN_PLACE, &fastest, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
    return (long)(milliseconds * 1e-3 / fastest * (double)trial);
}

static double value(const struct options *options, int sender, long step)
{
    return options->same_data ? 0 : 1 + sender + 1000.0 * (double)step;
}

static long exchange(const struct options *options, int rank, int size)
{
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, count = (int)(options->bytes / 8);
    int sends = !options->one_way || (rank % 2 == 0 && rank + 1 < size),
        receives = !options->one_way || rank % 2 == 1;
    long values = count * options->messages, wrong = 0, rounds = rounds_for(options->work_ms);
    double *outgoing = calloc((size_t)values, 8), *incoming = calloc((size_t)values, 8);
    MPI_Request *requests = malloc(2 * (size_t)options->messages * sizeof *requests);
    MPI_Status *statuses = malloc(2 * (size_t)options->messages * sizeof *statuses);
    if (!outgoing || !incoming || !requests || !statuses)
        MPI_Abort(MPI_COMM_WORLD, 1);

    for (long i = 0; i < values; i++) /* or the first transfer would pay for the page faults */
        incoming[i] = value(options, previous, -1);

    int posted = 0;
    for (int m = 0; receives && m < options->messages; m++)
        MPI_Recv_init(incoming + (long)m * count, count, MPI_DOUBLE, previous, m, MPI_COMM_WORLD,
                      &requests[posted++]);
    for (int m = 0; sends && m < options->messages; m++)
        MPI_Send_init(outgoing + (long)m * count, count, MPI_DOUBLE, next, m, MPI_COMM_WORLD,
                      &requests[posted++]);

    for (long step = 0; step < options->steps; step++) {
        for (long i = 0; sends && i < values; i++)
            outgoing[i] = value(options, rank, step);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Startall(posted, requests);
        compute(rounds);
        for (int done = 0; !done;)
            MPI_Testall(posted, requests, &done, statuses);
        for (long i = 0; receives && i < values; i++)
            wrong += incoming[i] != value(options, previous, step);
    }

    while (posted)
        MPI_Request_free(&requests[--posted]);
    free(statuses);
    free(requests);
    free(incoming);
    free(outgoing);
    return wrong;
}

/* Returns -1 to go on, or the exit code. */
static int parse(int argc, char **argv, struct options *options)
{
    const struct option known[] = {
        {"bytes", 1, NULL, 'b'},
        {"messages", 1, NULL, 'm'},
        {"steps", 1, NULL, 's'},
        {"work-ms", 1, NULL, 'w'},
        {"one-way", 0, &options->one_way, 1},
        {"same-data", 0, &options->same_data, 1},
        {"help", 0, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        char *rest = "";
        switch (option) {
        case 0: break;
        case 'b': options->bytes = strtol(optarg, &rest, 10); break;
        case 'm': options->messages = strtol(optarg, &rest, 10); break;
        case 's': options->steps = strtol(optarg, &rest, 10); break;
        case 'w': options->work_ms = strtod(optarg, &rest); break;
        default: return option == 'h' ? 0 : 2;
        }
        if (*rest)
            return 2;
    }
    return optind < argc || options->bytes < 8 || options->messages < 1 || options->steps < 1 ? 2 : -1;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    struct options options = {.bytes = 8 << 20, .messages = 4, .steps = 20, .work_ms = 30};
    int code = parse(argc, argv, &options);
    if (code < 0) {
        long wrong = exchange(&options, rank, size);
        MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        if (rank == 0)
            printf("halo: %ld steps on %d ranks, %s\n", options.steps, size,
                   wrong ? "WRONG values" : "all values correct");
        code = wrong != 0;
    } else if (rank == 0)
        fputs(usage, code ? stderr : stdout);
    MPI_Finalize();
    return code;
}
