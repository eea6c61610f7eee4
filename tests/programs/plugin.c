/* A library that makes MPI calls, and starts MPI if its host has not. */
#include <mpi.h>

void run_plugin(void)
{
    int started, value = 1;
    MPI_Initialized(&started);
    if (!started)
        MPI_Init(0, 0);
    for (int i = 0; i < 10; i++)
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    MPI_Finalize();
}
