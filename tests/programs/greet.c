/* Prints one line from rank 0, and exits with the code that its argument gives. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int total_of_ranks(int rank)
{
    MPI_Allreduce(MPI_IN_PLACE, &rank, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return rank;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int total = total_of_ranks(rank);
    if (rank == 0)
        printf("total %d\n", total);
    MPI_Finalize();
    return argc > 1 ? atoi(argv[1]) : 0;
}
