#include "predict/replay/flows.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Rounding leaves less than this of a finished message. */
static const double CRUMB_BYTES = 1e-3;
/* New shares for every user at every start and end would take quadratic time in an all-to-all. So beyond a
 * few users, a small change in their number waits for others, for at most a small part of a transfer's time.
 */
static const double FEW_USERS = 8, SMALL_CHANGE = 1. / 4, LONGEST_DELAY = 1. / 32;

/* Moves its transfers one after another. */
struct connection {
    struct queued unused;
    struct connection **home;
    struct queue transfers;
    struct transfer *unbuffered; /* the first that has yet to finish in the buffer */
    double added, moved, left;   /* bytes: ever queued, ever moved, and still to move of the first transfer */
    double rate, since;
    /* Of its one valid event. A time late in a long run is too coarse to give the position back. */
    uint32_t plan;
    double planned_moved, planned_left;
    struct member uses[MOST_USES];
    struct gate {
        struct member member;
        struct rank *rank;
        double closes; /* at this value of `moved` */
    } gates[ENDS];
    int gate_count;
};

/* Zeroed. A pool grows by blocks, since its members must stay where they are. */
static void *take(struct kernel *kernel, struct pool *pool, size_t size)
{
    if (!pool->unused.last) {
        char name[64];
        int64_t more = pool->count + 64;
        snprintf(name, sizeof name, "_pool %p %lld", (void *)pool, (long long)pool->count);
        char *block = ARRAY(uint64_t, name, more *size / 8).data;
        FOR (row, more)
            enqueue(&pool->unused, (struct queued *)(block + row * size));
        pool->count += more;
    }
    return memset(dequeue(&pool->unused), 0, size);
}

struct transfer *new_transfer(struct flows *flows)
{
    return take(flows->clock.kernel, &flows->transfers, sizeof(struct transfer));
}

static struct transfer *current(const struct connection *connection)
{
    return first_in(&connection->transfers);
}

static void advance(struct connection *connection, double now)
{
    if (connection->rate) {
        double moved = smaller(connection->left, connection->rate * (now - connection->since));
        connection->moved += moved;
        connection->left -= moved;
    }
    connection->since = now;
}

static double room(const struct connection *connection)
{
    double closes = INFINITY;
    FOR (end, connection->gate_count)
        closes = smaller(closes, connection->gates[end].closes);
    return closes - connection->moved;
}

static void schedule(struct flows *flows, struct connection *connection)
{
    connection->plan = 0;
    if (!connection->rate)
        return;
    double distance = smaller(connection->left, room(connection));
    if (connection->unbuffered)
        distance = smaller(distance, connection->unbuffered->fits_at - connection->moved);
    distance = larger(0, distance);
    connection->planned_moved = connection->moved + distance;
    connection->planned_left = connection->left - distance;
    connection->plan =
        plan(&flows->clock, connection->since + distance / connection->rate, REACH, connection);
}

static void set_rate(struct connection *connection, double now, double rate)
{
    const struct transfer *transfer = current(connection);
    FOR (row, transfer->use_count) {
        const struct use *use = &transfer->uses[row];
        if (use->charged)
            change_rank(use->charged, now, (rate - connection->rate) * use->ns_per_byte, 0);
    }
    connection->rate = rate;
}

static void take_share(struct flows *flows, struct connection *connection)
{
    const struct transfer *transfer = current(connection);
    double slowest = 0;
    FOR (row, transfer->use_count)
        slowest =
            larger(slowest, transfer->uses[row].ns_per_byte * transfer->uses[row].resource->users.count);
    if (1 / slowest != connection->rate) {
        advance(connection, flows->clock.now);
        set_rate(connection, flows->clock.now, 1 / slowest);
        schedule(flows, connection);
    }
}

void share_out(struct flows *flows, struct resource *resource)
{
    resource->shared_among = resource->users.count;
    resource->plan = 0;
    for (struct member *user = resource->users.first; user; user = user->next)
        take_share(flows, user->owner);
}

/* `transfer_ns` is how long the transfer that came or went would take of it alone. */
static void users_changed(struct flows *flows, struct resource *resource, double transfer_ns)
{
    double count = resource->users.count, now = flows->clock.now, delay = LONGEST_DELAY * transfer_ns * count;
    if (count <= FEW_USERS || fabs(count - resource->shared_among) > SMALL_CHANGE * resource->shared_among) {
        share_out(flows, resource);
    } else if (!resource->plan || now + 2 * delay < resource->due) {
        resource->due = now + delay;
        resource->plan = plan(&flows->clock, resource->due, SHARE_OUT, resource);
    }
}

static bool is_moving(const struct connection *connection) { return connection->uses[0].set; }

static void set_moving(struct flows *flows, struct connection *connection, bool moving)
{
    const struct transfer *transfer = current(connection);
    FOR (row, transfer->use_count) {
        /* A message to oneself has one core at both ends, and counts there once. */
        bool again = row && transfer->uses[row].resource == transfer->uses[row - 1].resource;
        if (moving && !again)
            join_set(&transfer->uses[row].resource->users, &connection->uses[row], connection);
        else
            leave_set(&connection->uses[row]);
    }
    if (moving) {
        take_share(flows, connection);
    } else {
        set_rate(connection, flows->clock.now, 0);
        connection->plan = 0;
    }
    FOR (row, transfer->use_count)
        users_changed(flows, transfer->uses[row].resource, transfer->uses[row].ns_per_byte * transfer->size);
}

static double closing_position(const struct connection *connection, const struct rank *rank)
{
    return rank->attending ? INFINITY : connection->moved + current(connection)->buffer_bytes;
}

/* A gate that the transfer before had too stays as it was. */
static void begin_next(struct connection *connection)
{
    const struct transfer *transfer = current(connection);
    struct gate before[ENDS] = {0};
    FOR (end, connection->gate_count) {
        leave_set(&connection->gates[end].member);
        before[end] = connection->gates[end];
    }
    connection->left = transfer ? transfer->size : 0;
    connection->gate_count = transfer ? transfer->gate_count : 0;
    FOR (end, connection->gate_count) {
        struct gate *gate = &connection->gates[end];
        gate->rank = transfer->gates[end];
        gate->closes = closing_position(connection, gate->rank);
        FOR (old, ENDS) {
            if (before[old].rank == gate->rank)
                gate->closes = before[old].closes;
        }
        join_set(&gate->rank->gated, &gate->member, connection);
    }
}

static void finish_in_buffer(struct flows *flows, struct connection *connection)
{
    struct transfer *transfer = connection->unbuffered;
    plan(&flows->clock, flows->clock.now, BUFFERED, transfer->subject);
    do
        transfer = &transfer->queued == connection->transfers.last ? NULL : (void *)transfer->queued.next;
    while (transfer && !transfer->finishes_in_buffer);
    connection->unbuffered = transfer;
}

static void refresh(struct flows *flows, struct connection *connection)
{
    while (connection->unbuffered && connection->unbuffered->fits_at <= connection->moved + CRUMB_BYTES)
        finish_in_buffer(flows, connection);
    struct transfer *transfer;
    while ((transfer = current(connection)) && (connection->left <= CRUMB_BYTES || !transfer->use_count)) {
        if (is_moving(connection))
            set_moving(flows, connection, false);
        if (transfer == connection->unbuffered)
            finish_in_buffer(flows, connection);
        connection->moved += connection->left;
        plan(&flows->clock, flows->clock.now, TRANSFERRED, transfer->subject);
        enqueue(&flows->transfers.unused, dequeue(&connection->transfers));
        begin_next(connection);
    }
    if (!transfer) {
        if (connection->home)
            *connection->home = NULL;
        enqueue(&flows->connections.unused, &connection->unused);
    } else if ((room(connection) > CRUMB_BYTES) != is_moving(connection)) {
        set_moving(flows, connection, !is_moving(connection));
    } else {
        schedule(flows, connection);
    }
}

void add_transfer(struct flows *flows, struct connection **home, struct transfer *transfer)
{
    struct connection *connection = home ? *home : NULL;
    if (!connection) {
        connection = take(flows->clock.kernel, &flows->connections, sizeof *connection);
        if ((connection->home = home))
            *home = connection;
    }
    advance(connection, flows->clock.now);
    enqueue(&connection->transfers, &transfer->queued);
    connection->added += transfer->size;
    transfer->fits_at = connection->added - transfer->buffer_bytes;
    if (transfer->finishes_in_buffer && !connection->unbuffered)
        connection->unbuffered = transfer;
    if (transfer == current(connection))
        begin_next(connection);
    refresh(flows, connection);
}

void reach(struct flows *flows, struct connection *connection, uint32_t event_number)
{
    if (event_number != connection->plan)
        return;
    connection->moved = connection->planned_moved;
    connection->left = connection->planned_left;
    connection->since = flows->clock.now;
    refresh(flows, connection);
}

void attend(struct flows *flows, struct rank *rank)
{
    /* One that goes on to its next transfer joins the set again, behind the last. */
    struct member *next = rank->gated.first;
    FOR (row, rank->gated.count) {
        struct gate *gate = (struct gate *)next;
        struct connection *connection = next->owner;
        next = next->next;
        advance(connection, flows->clock.now);
        gate->closes = closing_position(connection, rank);
        refresh(flows, connection);
    }
}

double copy_left_ns(struct flows *flows, struct rank *rank)
{
    double soonest = INFINITY;
    for (struct member *user = rank->core.users.first; user; user = user->next) {
        struct connection *connection = user->owner;
        if (!current(connection)->buffer_bytes) {
            advance(connection, flows->clock.now);
            soonest = smaller(soonest, connection->left / connection->rate);
        }
    }
    return soonest < INFINITY ? soonest : 0;
}
