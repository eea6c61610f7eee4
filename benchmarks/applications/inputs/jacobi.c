/* Jacobi sweeps in MPI and OpenMP. The master thread exchanges the halos while the others begin on the
 * interior, and every tenth sweep sums the residual. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 100, ROWS = 64, COLUMNS = 1 << 16 };
typedef double Row[COLUMNS];

static void exchange_halos(Row *field, int up, int down)
{
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Irecv(field[0], COLUMNS, MPI_DOUBLE, up, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(field[ROWS + 1], COLUMNS, MPI_DOUBLE, down, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(field[ROWS], COLUMNS, MPI_DOUBLE, down, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(field[1], COLUMNS, MPI_DOUBLE, up, 1, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);
}

static double relax(Row *old, Row *new, int row)
{
    double residual = 0;
    for (int at = 1; at < COLUMNS - 1; at++) {
        new[row][at] = (old[row - 1][at] + old[row + 1][at] + old[row][at - 1] + old[row][at + 1]) / 4;
        residual += (new[row][at] - old[row][at]) * (new[row][at] - old[row][at]);
    }
    return residual;
}

static double sweep(Row *old, Row *new, int up, int down)
{
    double residual = 0;
#pragma omp parallel reduction(+ : residual)
    {
#pragma omp master
        exchange_halos(old, up, down);
#pragma omp for schedule(dynamic)
        for (int row = 2; row < ROWS; row++)
            residual += relax(old, new, row);
#pragma omp for
        for (int row = 1; row <= ROWS; row += ROWS - 1)
            residual += relax(old, new, row);
    }
    return residual;
}

int main(int argc, char **argv)
{
    int provided, rank, size;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    Row *fields[] = {calloc(ROWS + 2, sizeof(Row)), calloc(ROWS + 2, sizeof(Row))};
    if (!fields[0] || !fields[1])
        MPI_Abort(MPI_COMM_WORLD, 1);
    for (int row = 1; row <= ROWS; row++)
        for (int at = 1; at < COLUMNS - 1; at++)
            fields[0][row][at] = (rank + row + at) % 7;

    double residual = 0;
    for (int step = 0; step < STEPS; step++) {
        residual = sweep(fields[step % 2], fields[1 - step % 2], (rank + size - 1) % size, (rank + 1) % size);
        if (step % 10 == 9)
            MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("%d steps, residual %g\n", STEPS, residual);
    free(fields[0]);
    free(fields[1]);
    MPI_Finalize();
    return 0;
}
