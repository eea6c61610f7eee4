/* usage: steady ROUNDS. One rank repeats the commonest calls, between two system calls that mark the stretch,
 * and prints how often the recorder allocated memory in it. */
#define _GNU_SOURCE
#include "cases.h"

#include <dlfcn.h>

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

static _Thread_local int counting, allocations;

static void note(void *caller)
{
    Dl_info home;
    allocations += counting && dladdr(caller, &home) && strstr(home.dli_fname, "liboverlaptrace");
}

void *malloc(size_t bytes) { return note(__builtin_return_address(0)), __libc_malloc(bytes); }

void *calloc(size_t count, size_t bytes)
{
    return note(__builtin_return_address(0)), __libc_calloc(count, bytes);
}

void *realloc(void *old, size_t bytes)
{
    return note(__builtin_return_address(0)), __libc_realloc(old, bytes);
}

/* Nine calls a round. The second exchange goes through the table of requests. */
CASE repeat(long rounds)
{
    int incoming, outgoing = 1, done;
    MPI_Request requests[2];
    while (rounds--) {
        MPI_Irecv(&incoming, 1, MPI_INT, 0, 0, WORLD, &requests[0]);
        MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
        MPI_Isend(&outgoing, 1, MPI_INT, 0, 0, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Irecv(&incoming, 1, MPI_INT, 0, 0, WORLD, &requests[0]);
        MPI_Isend(&outgoing, 1, MPI_INT, 0, 0, WORLD, &requests[1]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        MPI_Allreduce(&outgoing, &incoming, 1, MPI_INT, MPI_SUM, WORLD);
    }
}

static void print_peak_memory(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; fgets(line, sizeof line, status);)
        if (!strncmp(line, "VmHWM:", 6))
            printf("peak_kib %ld\n", atol(line + 6));
    fclose(status);
}

int main(int count, char **words)
{
    CHECK(count == 2);
    start(MPI_THREAD_SINGLE);
    counting = 1;
    /* Both passes from one line, since a new call stack is a new site. */
    for (volatile int pass = 0; pass < 2; pass++) {
        allocations = 0;
        CHECK(!pass || access("stretch-begins", F_OK));
        repeat(pass ? atol(words[1]) : 10);
        CHECK(!pass || access("stretch-ends", F_OK));
        printf("%sallocations %d\n", pass ? "" : "first_", allocations);
    }
    print_peak_memory();
    usleep(50000);
    return MPI_Finalize();
}
