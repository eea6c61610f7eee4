/* A healthy ring exchange, polled during its compute. benchmarks/regressions.py plants faults in a copy.
 *
 *     exchange BYTES STEPS PIECES    the compute of a step is PIECES pieces of about 0.1 ms
 */
#include <mpi.h>
#include <stdlib.h>

static volatile double sink;

static void compute(long pieces)
{
    double x = 1;
    for (long i = 0; i < pieces * 40000; i++)
        x = x * 0.999999 + 1e-6 * (double)(i & 1);
    sink = x;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc != 4)
        MPI_Abort(MPI_COMM_WORLD, 2);
    int count = atoi(argv[1]) / 8, steps = atoi(argv[2]), pieces = atoi(argv[3]);
    double *outgoing = calloc((size_t)count, 8), *incoming = calloc((size_t)count, 8);
    if (!outgoing || !incoming)
        MPI_Abort(MPI_COMM_WORLD, 1);

    for (int step = 0; step < steps; step++) {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        int done = 0;
        for (int i = 0; i < count; i++)
            outgoing[i] = 1 + rank + 1000.0 * step;
        MPI_Irecv(incoming, count, MPI_DOUBLE, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(outgoing, count, MPI_DOUBLE, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
        for (int piece = 0; piece < pieces; piece++) {
            compute(1);
            if (!done)
                MPI_Testall(2, requests, &done, statuses);
        }
        MPI_Waitall(2, requests, statuses);
        double sum = incoming[0];
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }

    free(incoming);
    free(outgoing);
    MPI_Finalize();
    return 0;
}
