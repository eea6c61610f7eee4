/* A serial stand-in for MPI, as some applications ship. */
#include <stdio.h>

int MPI_Init(int *count, char ***words)
{
    (void)count, (void)words;
    return puts("stub started") < 0;
}

int MPI_Finalize(void) { return puts("stub ended") < 0; }
