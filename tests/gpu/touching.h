/* Shows whether the watcher touched a receive buffer. */
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <sys/mman.h>

enum { BYTES = 1 << 20 };

/* A receive that only an empty message answers, into pages that are not resident until something reads one.
 */
static void receive_untouched(void *buffer, int tag)
{
    MPI_Request request;
    MPI_Irecv(buffer, BYTES, MPI_BYTE, 0, tag, MPI_COMM_SELF, &request);
    MPI_Send(NULL, 0, MPI_BYTE, 0, tag, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    unsigned char resident[BYTES / 4096] = {0};
    mincore(buffer, BYTES, resident);
    int pages = 0;
    for (size_t i = 0; i < sizeof resident; i++)
        pages += resident[i] & 1;
    printf("%d:%s\n", tag, pages ? "touched" : "untouched");
}

static void *anonymous(void)
{
    void *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, BYTES, MADV_NOHUGEPAGE);
    return memory;
}
