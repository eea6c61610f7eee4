/* usage: truncated fatal|returns. Messages that are too long for their receives, whose statuses are ignored. */
#include "cases.h"

int main(int count, char **words)
{
    CHECK(count == 2);
    start(MPI_THREAD_SINGLE);
    int returns = !strcmp(words[1], "returns"), data[8] = {0};
    if (returns) {
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    }
    for (int way = 0; way < (returns ? 8 : 1); way++) {
        MPI_Request request;
        int done, index, result = 0;
        if (rank)
            MPI_Send(data, 8, MPI_INT, 0, way, WORLD);
        else
            MPI_Irecv(data, 4, MPI_INT, 1, way, WORLD, &request);
        MPI_Barrier(WORLD);
        switch (rank ? -1 : way) {
        case 0: result = MPI_Waitall(1, &request, MPI_STATUSES_IGNORE); break;
        case 1: result = MPI_Wait(&request, MPI_STATUS_IGNORE); break;
        case 2: result = MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE); break;
        case 3: result = MPI_Waitsome(1, &request, &done, &index, MPI_STATUSES_IGNORE); break;
        case 4: result = MPI_Test(&request, &done, MPI_STATUS_IGNORE); break;
        case 5: result = MPI_Testall(1, &request, &done, MPI_STATUSES_IGNORE); break;
        case 6: result = MPI_Testany(1, &request, &index, &done, MPI_STATUS_IGNORE); break;
        case 7: result = MPI_Testsome(1, &request, &done, &index, MPI_STATUSES_IGNORE); break;
        }
        MPI_Error_class(result, &result);
        printf("rank %d, way %d: error class %d\n", rank, way, result);
    }
    return finish();
}
