/* Preloaded under Open MPI: spoils one double of what the samples send, to prove their own checks. */
#include <mpi.h>

enum { LARGE = 64 };

static void spoil(const void *buffer, long index) { ((double *)buffer)[index] += 1; }

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm) {
    if (type == MPI_DOUBLE && count >= LARGE) spoil(buffer, count / 2);
    return PMPI_Send(buffer, count, type, peer, tag, comm);
}

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request *request) {
    if (count == 1) {
        /* A face of the halo. */
        MPI_Aint first, extent;
        PMPI_Type_get_true_extent(type, &first, &extent);
        spoil(buffer, first / (long)sizeof(double));
    } else if (type != MPI_BYTE) {
        /* The weights of the search's queries. */
        for (int query = 0; query < count; query++) spoil(buffer, 2 * query + 1);
    }
    return PMPI_Isend(buffer, count, type, peer, tag, comm, request);
}

int MPI_Iallreduce(const void *mine, void *total, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                   MPI_Request *request) {
    spoil(mine, count / 2);
    return PMPI_Iallreduce(mine, total, count, type, op, comm, request);
}
