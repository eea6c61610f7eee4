/* Another PMPI tool: it counts exchanges, and reduces its counts at the end. */
#include <mpi.h>
#include <stdio.h>

static int exchanges;

int MPI_Sendrecv_replace(void *buffer, int count, MPI_Datatype type, int target, int send_tag, int source,
                         int receive_tag, MPI_Comm comm, MPI_Status *status)
{
    exchanges++;
    return PMPI_Sendrecv_replace(buffer, count, type, target, send_tag, source, receive_tag, comm, status);
}

int MPI_Finalize(void)
{
    PMPI_Allreduce(MPI_IN_PLACE, &exchanges, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("the tool saw %d\n", exchanges);
    return PMPI_Finalize();
}
