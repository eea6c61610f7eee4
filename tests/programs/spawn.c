/* Two ranks spawn a world of one, then a world of two. Each world talks within itself, with its number as
 * the tag. */
#include "cases.h"

int main(int count, char **words)
{
    MPI_Comm between;
    start(MPI_THREAD_SINGLE);
    MPI_Comm_get_parent(&between);
    int world = between == MPI_COMM_NULL ? 0 : size;
    other %= size;
    MPI_Sendrecv_replace(&count, 1, MPI_INT, other, world, other, world, WORLD, MPI_STATUS_IGNORE);
    if (world)
        MPI_Comm_disconnect(&between);
    for (int ranks = 1; !world && ranks <= 2; ranks++) {
        MPI_Comm_spawn(words[0], MPI_ARGV_NULL, ranks, MPI_INFO_NULL, 0, WORLD, &between,
                       MPI_ERRCODES_IGNORE);
        MPI_Comm_disconnect(&between);
    }
    return finish();
}
