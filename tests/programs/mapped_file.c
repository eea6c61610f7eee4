/* Receives by turns into two halves of a shared mapping of a file, which cannot be watched. */
#include "cases.h"

#include <sys/mman.h>

enum { BYTES = 1 << 15, RECEIVES = 20000 };
static char outgoing[BYTES];

int main(void)
{
    start(MPI_THREAD_SINGLE);
    int file = fileno(tmpfile());
    CHECK(!ftruncate(file, 2 * BYTES));
    char *halves = mmap(NULL, 2 * BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    for (int turn = 0; turn < RECEIVES; turn++) {
        MPI_Request request;
        MPI_Irecv(halves + turn % 2 * BYTES, BYTES, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
        MPI_Send(outgoing, BYTES, MPI_BYTE, 0, 0, MPI_COMM_SELF);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return finish();
}
