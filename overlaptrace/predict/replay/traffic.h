/* The protocols of a replay: what happens from the post of an operation until it is done. */
#pragma once

#include "predict/replay/flows.h"

/* What the common case needs of a row of Trace.operations. Its times are set as soon as they are known, which
 * can be before the clock gets there. */
struct operation {
    struct queued queued;
    struct queue listeners; /* until it is announced */
    void *waiting_lane;
    double latency_ns, wire_ns;
    /* When its peers can know of it. That of a receive is its post. */
    double announced_at;
    double done_at;
    int32_t needs;
    int32_t rank;
    uint8_t role;
    bool eager : 1, bulk : 1, remote : 1;
    bool gated : 1;      /* its bytes move only while its rank is in MPI */
    bool needs_call : 1; /* so does the protocol before them */
    bool announced : 1, done : 1;
};

/* A rank, with what only its protocols need. */
struct endpoint {
    struct rank rank;
    struct queue on_call; /* operations that go on when it is next in MPI */
    struct host *host;
    double collectives_until; /* its part of the link is taken by small collectives */
    struct resource spare_core;
};

struct traffic {
    struct flows flows;
    struct operation *operations;
    struct endpoint *endpoints;
    struct collective *collectives;
    struct connection **connections; /* for each pair of ranks */
    /* For each operation. */
    const int64_t *size, *pair, *collective;
    const double *copy_ns;
    const bool *copy_off_core, *returns_early;
    /* The network's. A small send that finds more than `buffer_ns` ahead of it waits for room. */
    double buffer_bytes, buffer_ns, burst_ns;
};

/* Sets it up from the kernel's arguments. */
void start_traffic(struct traffic *traffic, struct kernel *kernel, double now);
/* `time` is now or later. When the operation is done, its `waiting_lane` gets a RESUME. */
void post(struct traffic *traffic, struct operation *operation, double time);
/* Any event but RESUME. */
void handle(struct traffic *traffic, const struct event *event);
void give_progress(struct traffic *traffic, struct endpoint *endpoint);

static inline void enter_mpi(struct traffic *traffic, struct endpoint *endpoint)
{
    if (!endpoint->rank.attending++ && (endpoint->rank.gated.count || endpoint->on_call.last))
        give_progress(traffic, endpoint);
}

static inline void leave_mpi(struct traffic *traffic, struct endpoint *endpoint)
{
    if (!--endpoint->rank.attending && endpoint->rank.gated.count)
        attend(&traffic->flows, &endpoint->rank);
}
