/* A C program that embeds Julia. */
#include <mpi.h>
#include <stddef.h>

void jl_init(void);
void jl_atexit_hook(int status);

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    jl_init();
    jl_atexit_hook(0);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
