/* Shared by the recorder's test programs. Each case is a function, and tests find its calls by that name. */
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define CASE static __attribute__((noinline)) void

#define CHECK(condition)                                                                                     \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                          \
            MPI_Abort(WORLD, 70);                                                                            \
        }                                                                                                    \
    } while (0)

/* GCC takes MPICH's MPI_STATUSES_IGNORE, which is address 1, for an array with no room. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif

static int rank, size, other;

static inline void start(int thread_level)
{
    int provided;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    CHECK(provided >= thread_level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    other = rank ^ 1;
}

static inline int finish(void)
{
    printf("rank %d done\n", rank);
    return MPI_Finalize();
}
