/* Two ranks spawn two more. Each world talks within itself, and then they meet. */
#include "cases.h"

int main(int count, char **words)
{
    MPI_Comm between;
    start(MPI_THREAD_SINGLE);
    MPI_Comm_get_parent(&between);
    int spawned = between != MPI_COMM_NULL;
    if (!spawned)
        MPI_Comm_spawn(words[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &between, MPI_ERRCODES_IGNORE);
    MPI_Sendrecv_replace(&count, 1, MPI_INT, other, spawned, other, spawned, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(between);
    MPI_Comm_disconnect(&between);
    return finish();
}
