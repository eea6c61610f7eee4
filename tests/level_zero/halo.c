/* Persistent halo messages between device buffers, tested while a kernel runs or after it.
 * usage: halo beside|after STEPS KERNEL_MICROSECONDS */
#include "double/gpu.h"

#include <mpi.h>

enum { FACES = 3, BYTES = 1 << 20 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank, size, wrong = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    open_gpu(true);
    struct stream stream = new_stream(0, true);
    char *ghosts[FACES];
    MPI_Request requests[2 * FACES];
    MPI_Status statuses[2 * FACES];
    for (int face = 0; face < FACES; face++) {
        char *own = device_memory(0, BYTES);
        memset(own + DEVICE_TO_BACKING, 1 + face, BYTES);
        ghosts[face] = device_memory(0, BYTES);
        MPI_Recv_init(ghosts[face], BYTES, MPI_BYTE, size - 1 - rank, face, MPI_COMM_WORLD, &requests[face]);
        MPI_Send_init(own, BYTES, MPI_BYTE, size - 1 - rank, face, MPI_COMM_WORLD, &requests[FACES + face]);
    }
    for (int step = 0; step < atoi(argv[2]); step++) {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Startall(2 * FACES, requests);
        launch(stream, "interior", (uint32_t)atoi(argv[3]), NULL);
        if (!strcmp(argv[1], "after"))
            CHECK(zeCommandListHostSynchronize(stream.list, UINT64_MAX));
        for (int done = 0; !done;)
            MPI_Testall(2 * FACES, requests, &done, statuses);
        CHECK(zeCommandListHostSynchronize(stream.list, UINT64_MAX));
    }
    for (int face = 0; face < FACES; face++) {
        wrong |= ghosts[face][DEVICE_TO_BACKING + BYTES - 1] != 1 + face;
        MPI_Request_free(&requests[face]);
        MPI_Request_free(&requests[FACES + face]);
    }
    MPI_Finalize();
    return wrong;
}
