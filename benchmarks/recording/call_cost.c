/* usage: call_cost LOOP ROUNDS CALLS FLOOR_FILE
 *
 * One rank makes the same calls by three routes, in turn, and prints a line of nanoseconds a call for each
 * round: straight into the MPI library, through the floor, and through whichever tracer is preloaded.
 * Taking turns within one process keeps a noisy machine out of the differences.
 */
#define _GNU_SOURCE
#include "loops.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static struct route direct;

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

static inline uint64_t ticks(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
#else
    return now_ns();
#endif
}

/* The floor: two reads of the counter, and 32 bytes appended to a mapped file. */
static struct stamp {
    uint64_t start, end, function, result;
} *cursor;

#define STAMPED(function, call)                                                                              \
    uint64_t start = ticks();                                                                                \
    int result = call;                                                                                       \
    *cursor++ = (struct stamp){start, ticks(), function, (uint64_t)result};                                  \
    return result

static int floor_irecv(void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
                       MPI_Request *request)
{
    STAMPED(1, direct.irecv(data, count, type, peer, tag, comm, request));
}

static int floor_isend(const void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
                       MPI_Request *request)
{
    STAMPED(2, direct.isend(data, count, type, peer, tag, comm, request));
}

static int floor_waitall(int count, MPI_Request *requests, MPI_Status *statuses)
{
    STAMPED(3, direct.waitall(count, requests, statuses));
}

static int floor_test(MPI_Request *request, int *flag, MPI_Status *status)
{
    STAMPED(4, direct.test(request, flag, status));
}

static void map_floor_file(const char *path, size_t bytes)
{
    int file = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    require(file >= 0 && posix_fallocate(file, 0, (off_t)bytes) == 0, path);
    cursor = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(cursor != MAP_FAILED, path);
    close(file);
    unlink(path);
}

/* A look-up in the library's own handle passes by anything that is preloaded. */
static void *in_library(const char *name)
{
    /* dlsym would find the recorder, so the address comes from the library's file. */
    Dl_info home;
    require(dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_version"), &home), "finding the MPI library");
    setenv("LIBRARY", home.dli_fname, 1);
    FILE *symbols = popen("env -u LD_PRELOAD nm --dynamic --defined-only \"$LIBRARY\"", "r");
    unsigned long offset, found = 0;
    for (char symbol[256]; symbols && fscanf(symbols, "%lx %*c %255s", &offset, symbol) == 2;)
        found = strcmp(symbol, name) ? found : offset;
    require(found && !pclose(symbols), name);
    return (char *)home.dli_fbase + found;
}

static struct route library_route(void)
{
    return (struct route){in_library("MPI_Irecv"), in_library("MPI_Isend"), in_library("MPI_Waitall"),
                          in_library("MPI_Test")};
}

static double ns_a_call(const char *loop, const struct route *route, long calls)
{
    uint64_t start = now_ns();
    make_calls(loop, route, calls);
    return (double)(now_ns() - start) / (double)calls;
}

int main(int count, char **words)
{
    MPI_Init(&count, &words);
    require(count == 5, "usage: call_cost LOOP ROUNDS CALLS FLOOR_FILE");
    long rounds = atol(words[2]), calls = atol(words[3]);
    direct = library_route();
    map_floor_file(words[4], (size_t)(rounds * (calls + 3)) * sizeof *cursor);
    enum { ROUTES = 3 };
    const struct route routes[ROUTES] = {
        direct, {floor_irecv, floor_isend, floor_waitall, floor_test}, as_linked};
    for (long round = 0; round < rounds; round++) {
        double ns[ROUTES];
        for (long turn = round; turn < round + ROUTES; turn++)
            ns[turn % ROUTES] = ns_a_call(words[1], &routes[turn % ROUTES], calls);
        printf("round %.2f %.2f %.2f\n", ns[0], ns[1], ns[2]);
    }
    return MPI_Finalize();
}
