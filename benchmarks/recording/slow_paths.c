/* usage: slow_paths small|large|mappings CALLS. Prints the seconds that a loop of messages to itself takes. */
#include "loops.h"

#include <sys/mman.h>

enum { LARGE = 16 << 10, MAPPINGS = 20000 };

static void exchange_large(long calls, int new_mappings)
{
    static char out[LARGE], same[LARGE];
    for (long i = 0; i < calls / 3; i++) {
        char *in = same;
        if (new_mappings)
            in = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        MPI_Request request;
        MPI_Irecv(in, LARGE, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
        MPI_Send(out, LARGE, MPI_BYTE, 0, 0, MPI_COMM_SELF);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (new_mappings && i < MAPPINGS)
            mprotect(in, LARGE / 2, PROT_NONE); /* keeps it apart from its neighbours */
    }
}

int main(int count, char **words)
{
    MPI_Init(&count, &words);
    require(count == 3, "usage: slow_paths small|large|mappings CALLS");
    double start = MPI_Wtime();
    if (!strcmp(words[1], "small"))
        make_calls("exchange", &as_linked, atol(words[2]));
    else
        exchange_large(atol(words[2]), !strcmp(words[1], "mappings"));
    printf("seconds %.9f\n", MPI_Wtime() - start);
    return MPI_Finalize();
}
