/* usage: endings HOW. After ROUNDS of traffic the job dies or hangs. */
#include "cases.h"

#include <signal.h>

enum { ROUNDS = 20, LOCAL_CALLS = 5000 };
static char data[1 << 20];

static void crash(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)in, (void)out, (void)count, (void)type;
    raise(SIGSEGV);
}

static void die(const char *how)
{
    if (!strcmp(how, "kill"))
        raise(SIGKILL);
    if (!strcmp(how, "segfault"))
        raise(SIGSEGV);
    if (!strcmp(how, "abort"))
        MPI_Abort(WORLD, 3);
    _exit(5);
}

int main(int count, char **words)
{
    const char *how = words[count - 1];
    MPI_Request request;
    start(MPI_THREAD_SINGLE);
    signal(SIGSEGV, SIG_DFL); /* some libraries take seconds to print a backtrace */
    for (int i = 0; i < ROUNDS; i++)
        MPI_Sendrecv_replace(data, 8, MPI_BYTE, other, 0, other, 0, WORLD, MPI_STATUS_IGNORE);

    if (!strcmp(how, "cycle"))
        MPI_Ssend(data, 16, MPI_BYTE, (rank + 1) % size, 7, WORLD); /* the cycle */
    else if (!strcmp(how, "mismatch"))
        rank ? MPI_Barrier(WORLD) : MPI_Bcast(data, 1, MPI_BYTE, 1, WORLD);
    else if (!strcmp(how, "straggler")) {
        MPI_Irecv(data, sizeof data, MPI_BYTE, other, 4, WORLD, &request);
        rank ? pause() : MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (!strcmp(how, "inside")) {
        MPI_Op op;
        MPI_Op_create(crash, 1, &op);
        MPI_Allreduce(MPI_IN_PLACE, data, 64, MPI_BYTE, op, WORLD);
    } else if (rank == 1) {
        for (int i = 0; i < LOCAL_CALLS; i++)
            MPI_Comm_size(WORLD, &size); /* the last call */
        die(how);
    }
    for (;;)
        pause();
}
