/* On four ranks. Every message's tag is its sender's rank in the world. */
#include "cases.h"

static void shift(MPI_Comm comm, int by)
{
    int me, peers, inter, value = 0;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_test_inter(comm, &inter);
    inter ? MPI_Comm_remote_size(comm, &peers) : MPI_Comm_size(comm, &peers);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, (me + by) % peers, rank, MPI_ANY_SOURCE, MPI_ANY_TAG, comm,
                         MPI_STATUS_IGNORE);
}

CASE between_groups(MPI_Comm inter)
{
    /* The even group is {2, 0} and the odd one {3, 1}. World rank 0 is the root. */
    int root = rank == 0 ? MPI_ROOT : rank == 2 ? MPI_PROC_NULL : 1, in[8], out[8] = {0};
    MPI_Bcast(out, 3, MPI_INT, root, inter);
    MPI_Gather(out, 2, MPI_INT, in, 2, MPI_INT, root, inter);
    MPI_Scatter(out, 1, MPI_INT, in, 1, MPI_INT, root, inter);
    MPI_Reduce(out, in, 5, MPI_INT, MPI_SUM, root, inter);
    MPI_Allgather(out, 1 + rank % 2, MPI_INT, in, 2 - rank % 2, MPI_INT, inter);
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    MPI_Comm halves, twins[2], grid, row, inter, merged, three;
    MPI_Request request;
    MPI_Comm_split(WORLD, rank % 2, -rank, &halves);
    shift(halves, 1);

    MPI_Comm_dup(WORLD, &twins[0]);
    MPI_Comm_idup(WORLD, &twins[1], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    shift(twins[1], 1);
    shift(twins[0], 3);

    MPI_Cart_create(WORLD, 2, (int[]){2, 2}, (int[]){1, 1}, 0, &grid);
    MPI_Cart_sub(grid, (int[]){0, 1}, &row);
    shift(row, 1);

    MPI_Comm_split(WORLD, rank ? 0 : MPI_UNDEFINED, rank, &three);
    if (three != MPI_COMM_NULL)
        shift(three, 1);

    MPI_Intercomm_create(halves, 0, WORLD, 3 - rank % 2, 99, &inter);
    shift(inter, 1);
    between_groups(inter);
    MPI_Intercomm_merge(inter, rank % 2, &merged);
    shift(merged, 1);
    return finish();
}
