/* The loops that are measured: one rank, sending to itself. */
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct route {
    __typeof__(MPI_Irecv) *irecv;
    __typeof__(MPI_Isend) *isend;
    __typeof__(MPI_Waitall) *waitall;
    __typeof__(MPI_Test) *test;
};

static const struct route as_linked = {MPI_Irecv, MPI_Isend, MPI_Waitall, MPI_Test};

static void require(int condition, const char *what)
{
    if (!condition) {
        perror(what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static __attribute__((noinline)) void exchange(const struct route *route, long calls)
{
    double incoming, outgoing = 1;
    MPI_Request requests[2];
    for (long done = 0; done < calls; done += 3) {
        route->irecv(&incoming, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[0]);
        route->isend(&outgoing, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[1]);
        route->waitall(2, requests, MPI_STATUSES_IGNORE);
    }
}

enum { WATCHED_BYTES = 64 << 10 };

static __attribute__((noinline)) void poll_receive(const struct route *route, long calls, int bytes)
{
    static char incoming[WATCHED_BYTES], outgoing[WATCHED_BYTES];
    MPI_Request requests[2];
    route->irecv(incoming, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[0]);
    for (int done; calls--;)
        route->test(&requests[0], &done, MPI_STATUS_IGNORE);
    route->isend(outgoing, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[1]);
    route->waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* `loop` is exchange, poll, or watched_poll, whose receive is large enough to be watched. */
static void make_calls(const char *loop, const struct route *route, long calls)
{
    if (!strcmp(loop, "exchange"))
        exchange(route, calls);
    else
        poll_receive(route, calls, strcmp(loop, "poll") ? WATCHED_BYTES : 8);
}
