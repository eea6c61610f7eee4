/* Sessions, and no MPI_COMM_WORLD. With an argument, it starts a second after the first has ended, and dies
 * in it. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **words)
{
    (void)words;
    for (int round = 0; round < count; round++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Comm comm;
        int rank;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Comm_rank(comm, &rank);
        int value = rank;
        MPI_Sendrecv_replace(&value, 1, MPI_INT, 1 - rank, round, 1 - rank, round, comm, MPI_STATUS_IGNORE);
        printf("%d got %d\n", rank, value);
        if (round == 1)
            _exit(1);
        MPI_Group_free(&group);
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
    }
    return 0;
}
