/* Bytes in motion: connections that share links and cores, and ranks that must be in MPI to move them. */
#pragma once

#include "predict/kinds.h"
#include "predict/replay/clock.h"
#include "predict/replay/lists.h"

/* A core, or one direction of a link. The connections that are moving get equal parts of its time. */
struct resource {
    struct set users;
    int64_t shared_among;
    double due;    /* when it is next shared out, if `plan` is not 0 */
    uint32_t plan; /* the number of that event */
};

/* Copies that run while it computes are owed: its core makes up for them in its next call. */
struct rank {
    int attending; /* how many of its threads give MPI progress */
    int idle;      /* how many only wait */
    double load;   /* the share of its core that copies take */
    double owed, since;
    struct set gated; /* the connections with bytes queued that need it */
    struct resource core;
};

enum { ENDS = 2, MOST_USES = 2 * ENDS };

/* It belongs to its connection from add_transfer until its last byte has moved. */
struct transfer {
    struct queued queued;
    void *subject; /* of its events, TRANSFERRED and BUFFERED */
    double size, buffer_bytes;
    bool finishes_in_buffer; /* BUFFERED comes once the rest of it fits into the buffer */
    int use_count, gate_count;
    struct use {
        struct resource *resource;
        double ns_per_byte;
        struct rank *charged; /* which would otherwise compute there, or NULL */
    } uses[MOST_USES];
    struct rank *gates[ENDS]; /* it stops `buffer_bytes` after any of these has left MPI */
    double fits_at;           /* the connection's position at which it is in the buffer */
};

struct connection;

struct pool {
    struct queue unused;
    int64_t count;
};

struct flows {
    struct clock clock;
    struct pool transfers, connections;
};

struct transfer *new_transfer(struct flows *flows);
/* `home` holds the connection for as long as it has bytes queued. With NULL the transfer gets its own. */
void add_transfer(struct flows *flows, struct connection **home, struct transfer *transfer);
void reach(struct flows *flows, struct connection *connection, uint32_t event_number);
void share_out(struct flows *flows, struct resource *resource);
/* Tells its gated connections that it has entered or left MPI. */
void attend(struct flows *flows, struct rank *rank);
/* Until the first of the messages that only its core holds up is copied, or 0. */
double copy_left_ns(struct flows *flows, struct rank *rank);

static inline void change_rank(struct rank *rank, double now, double load, int idle)
{
    rank->owed = larger(0, rank->owed + (rank->load - (rank->idle > 0)) * (now - rank->since));
    rank->since = now;
    rank->load += load;
    rank->idle += idle;
}

static inline double pay(struct rank *rank, double now)
{
    if (!rank->load && !rank->owed)
        return 0;
    change_rank(rank, now, 0, 0);
    double owed = rank->owed;
    rank->owed = 0;
    return owed;
}
