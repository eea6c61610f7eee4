/* Preloaded, it lets a program that cannot be rewritten do its work alone: while `no_peers` is set, every
 * nonblocking message goes to MPI_PROC_NULL. It also counts the bytes that are really sent. */
#include <mpi.h>

int no_peers;
long bytes_sent;

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request)
{
    int size;
    MPI_Type_size(type, &size);
    to = no_peers ? MPI_PROC_NULL : to;
    bytes_sent += to == MPI_PROC_NULL ? 0 : (long)count * size;
    return PMPI_Isend(buffer, count, type, to, tag, comm, request);
}

int MPI_Irecv(void *buffer, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Request *request)
{
    return PMPI_Irecv(buffer, count, type, no_peers ? MPI_PROC_NULL : from, tag, comm, request);
}
