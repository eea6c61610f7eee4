/* The protocols of a replay: what happens from the post of an operation until it is done. */
#pragma once

#include "predict/replay/flows.h"

/* All that the common case needs of a row of Trace.operations, in one cache line. */
struct operation {
    struct queued queued;
    struct queue listeners; /* until it is announced */
    void *waiting_lane;
    double latency_ns, wire_ns;
    double joined_at; /* of a collective */
    int32_t needs, rank;
    uint8_t role;
    bool eager : 1, bulk : 1, remote : 1, joins_later : 1;
    bool gated : 1;     /* it gets on only while its rank is in MPI */
    bool announced : 1; /* its peers can know of it */
    bool posted : 1, arrived : 1, done : 1;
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
/* Once an operation is done, its `waiting_lane` gets a RESUME. */
void post(struct traffic *traffic, struct operation *operation);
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
