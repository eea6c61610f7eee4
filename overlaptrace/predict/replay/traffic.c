#include "predict/replay/traffic.h"

#include <math.h>

struct host {
    struct resource outward, inward;
    double outward_until, inward_until; /* they are taken by small messages, which queue apart */
};

struct collective {
    int64_t absent;
    struct queue waiting;
};

static int64_t row_of(const struct traffic *traffic, const struct operation *operation)
{
    return operation - traffic->operations;
}

static struct operation *peer_of(const struct traffic *traffic, const struct operation *operation)
{
    return &traffic->operations[operation->needs];
}

static struct endpoint *endpoint_of(const struct traffic *traffic, const struct operation *operation)
{
    return &traffic->endpoints[operation->rank];
}

static void after_latency(struct traffic *traffic, struct operation *paying, enum action action,
                          void *subject)
{
    plan(&traffic->flows.clock, traffic->flows.clock.now + paying->latency_ns, action, subject);
}

static void finish(struct traffic *traffic, struct operation *operation)
{
    operation->done = true;
    if (operation->waiting_lane)
        plan(&traffic->flows.clock, traffic->flows.clock.now, RESUME, operation->waiting_lane);
    operation->waiting_lane = NULL;
}

/* When the last byte of a small one has crossed. Each `until` is when a link is free; the second may be NULL.
 */
static double through_queues(struct traffic *traffic, double wire_ns, double *until, double *second_until)
{
    double now = traffic->flows.clock.now, turn = larger(now, *until);
    *until = turn + wire_ns;
    if (second_until) {
        turn = larger(turn, *second_until);
        *second_until = turn + wire_ns;
    }
    return larger(now, turn + wire_ns - traffic->burst_ns);
}

static double crossing_time(struct traffic *traffic, struct operation *send)
{
    if (!send->wire_ns)
        return traffic->flows.clock.now;
    return through_queues(traffic, send->wire_ns, &endpoint_of(traffic, send)->host->outward_until,
                          &endpoint_of(traffic, peer_of(traffic, send))->host->inward_until);
}

static void add_end(struct traffic *traffic, struct transfer *transfer, struct operation *end)
{
    struct endpoint *endpoint = endpoint_of(traffic, end);
    struct rank *rank = &endpoint->rank;
    double cost = traffic->copy_ns[row_of(traffic, end)] / transfer->size;
    if (cost > 0 && traffic->copy_off_core[row_of(traffic, end)])
        transfer->uses[transfer->use_count++] = (struct use){&endpoint->spare_core, cost, NULL};
    else if (cost > 0)
        transfer->uses[transfer->use_count++] = (struct use){&rank->core, cost, rank};
    if (end->gated && transfer->buffer_bytes < INFINITY && transfer->gates[0] != rank)
        transfer->gates[transfer->gate_count++] = rank;
}

/* Of a send to its receive, of a receive that copies its message out, or of one rank of a collective. */
static void start_transfer(struct traffic *traffic, struct operation *operation)
{
    int64_t row = row_of(traffic, operation);
    struct operation *far_end = operation->role == SEND ? peer_of(traffic, operation) : operation;
    struct transfer *transfer = new_transfer(&traffic->flows);
    transfer->subject = operation;
    transfer->size = most(traffic->size[row], 1);
    transfer->buffer_bytes = operation->remote ? traffic->buffer_bytes : 0;
    transfer->finishes_in_buffer = operation->role == SEND && traffic->returns_early[row];
    double cost = operation->wire_ns / transfer->size;
    if (cost > 0 && operation->role != RECEIVE) {
        transfer->uses[0] = (struct use){&endpoint_of(traffic, operation)->host->outward, cost, NULL};
        transfer->uses[1] = (struct use){&endpoint_of(traffic, far_end)->host->inward, cost, NULL};
        transfer->use_count = 2;
    }
    add_end(traffic, transfer, operation);
    if (far_end != operation)
        add_end(traffic, transfer, far_end);
    struct connection **home =
        operation->role == COLLECTIVE ? NULL : &traffic->connections[traffic->pair[row]];
    add_transfer(&traffic->flows, home, transfer);
}

static void move(struct traffic *traffic, struct operation *send)
{
    if (send->remote && !send->bulk)
        plan(&traffic->flows.clock, crossing_time(traffic, send), TRANSFERRED, send);
    else
        start_transfer(traffic, send);
}

static void transferred(struct traffic *traffic, struct operation *operation)
{
    finish(traffic, operation);
    if (operation->role == SEND && operation->eager)
        after_latency(traffic, operation, ARRIVE, operation);
    else if (operation->role == SEND)
        after_latency(traffic, operation, FINISH, peer_of(traffic, operation));
}

static void take_eager(struct traffic *traffic, struct operation *receive)
{
    if (receive->bulk && !receive->remote) /* it lies in shared memory */
        start_transfer(traffic, receive);
    else
        finish(traffic, receive);
}

static void join(struct traffic *traffic, struct operation *member);

/* The part of a protocol that needs a call into MPI. */
static void progress(struct traffic *traffic, struct operation *operation)
{
    if (operation->role == RECEIVE)
        after_latency(traffic, peer_of(traffic, operation), ANSWERED, peer_of(traffic, operation));
    else if (operation->role == SEND)
        move(traffic, operation);
    else
        join(traffic, operation);
}

static void progress_in_mpi(struct traffic *traffic, struct operation *operation, bool needs_call)
{
    struct endpoint *endpoint = endpoint_of(traffic, operation);
    if (needs_call && !endpoint->rank.attending)
        enqueue(&endpoint->on_call, &operation->queued);
    else
        progress(traffic, operation);
}

void give_progress(struct traffic *traffic, struct endpoint *endpoint)
{
    attend(&traffic->flows, &endpoint->rank);
    while (endpoint->on_call.last)
        progress(traffic, dequeue(&endpoint->on_call));
}

/* What it needs has been announced. A rank that comes long after the root finds its message waiting. */
static void hear(struct traffic *traffic, struct operation *listener)
{
    if (listener->role == PROBE)
        finish(traffic, listener);
    else if (listener->role == RECEIVE)
        progress_in_mpi(traffic, listener, listener->gated);
    else
        plan(&traffic->flows.clock, peer_of(traffic, listener)->joined_at + listener->latency_ns, EXCHANGE,
             listener);
}

static void listen(struct traffic *traffic, struct operation *listener)
{
    if (peer_of(traffic, listener)->announced)
        hear(traffic, listener);
    else
        enqueue(&peer_of(traffic, listener)->listeners, &listener->queued);
}

static void announce(struct traffic *traffic, struct operation *operation)
{
    operation->announced = true;
    while (operation->listeners.last)
        hear(traffic, dequeue(&operation->listeners));
}

static void arrive(struct traffic *traffic, struct operation *send)
{
    announce(traffic, send);
    send->arrived = true;
    if (peer_of(traffic, send)->posted)
        take_eager(traffic, peer_of(traffic, send));
}

static void exchange(struct traffic *traffic, struct operation *member)
{
    double *until = &endpoint_of(traffic, member)->collectives_until;
    if (member->bulk)
        start_transfer(traffic, member);
    else
        plan(&traffic->flows.clock, through_queues(traffic, member->wire_ns, until, NULL), FINISH, member);
}

static void join(struct traffic *traffic, struct operation *member)
{
    struct collective *collective = &traffic->collectives[traffic->collective[row_of(traffic, member)]];
    member->joined_at = traffic->flows.clock.now;
    announce(traffic, member);
    if (member->needs == EVERYONE)
        enqueue(&collective->waiting, &member->queued);
    collective->absent--;
    while (!collective->absent && collective->waiting.last) {
        struct operation *waiting = dequeue(&collective->waiting);
        after_latency(traffic, waiting, EXCHANGE, waiting);
    }
    if (member->needs == NONE)
        exchange(traffic, member);
    else if (member->needs != EVERYONE)
        listen(traffic, member);
}

static void post_send(struct traffic *traffic, struct operation *send)
{
    struct clock *clock = &traffic->flows.clock;
    if (send->eager && !(send->bulk && send->remote)) {
        double crossed = crossing_time(traffic, send);
        plan(clock, crossed + send->latency_ns, ARRIVE, send);
        if (crossed - traffic->buffer_ns > clock->now)
            plan(clock, crossed - traffic->buffer_ns, FINISH, send);
        else
            finish(traffic, send);
    } else {
        after_latency(traffic, send, ANNOUNCE, send);
        if (send->eager)
            move(traffic, send);
    }
}

void post(struct traffic *traffic, struct operation *operation)
{
    operation->posted = true;
    if (operation->role == SEND)
        post_send(traffic, operation);
    else if (operation->role == COLLECTIVE)
        progress_in_mpi(traffic, operation, operation->joins_later);
    else if (operation->role == PROBE || !operation->eager)
        listen(traffic, operation);
    else if (peer_of(traffic, operation)->arrived)
        take_eager(traffic, operation);
}

void handle(struct traffic *traffic, const struct event *event)
{
    struct operation *operation = event->subject;
    switch (event->action) {
    case ANNOUNCE: announce(traffic, operation); break;
    case ARRIVE: arrive(traffic, operation); break;
    case ANSWERED: progress_in_mpi(traffic, operation, operation->gated); break;
    case TRANSFERRED: transferred(traffic, operation); break;
    case FINISH: finish(traffic, operation); break;
    case EXCHANGE: exchange(traffic, operation); break;
    case REACH: reach(&traffic->flows, event->subject, event->number); break;
    case SHARE_OUT:
        if (((struct resource *)event->subject)->plan == event->number)
            share_out(&traffic->flows, event->subject);
        break;
    case RESUME: break;
    }
}

static int64_t count_of(const int64_t *numbers, int64_t length)
{
    int64_t count = 0;
    FOR (row, length)
        count = most(count, numbers[row] + 1);
    return count;
}

static struct endpoint *new_endpoints(struct kernel *kernel, double now)
{
    COLUMN(int64_t, model, host);
    SCRATCH(struct endpoint, endpoints, LENGTH(model_host));
    SCRATCH(struct host, hosts, count_of(model_host, LENGTH(model_host)));
    FOR (rank, LENGTH(model_host)) {
        endpoints[rank].host = &hosts[model_host[rank]];
        endpoints[rank].rank.since = endpoints[rank].collectives_until = now;
        endpoints[rank].host->outward_until = endpoints[rank].host->inward_until = now;
    }
    return endpoints;
}

static struct operation *new_operations(struct kernel *kernel, double ns_per_byte)
{
    COLUMN(int8_t, graph, role);
    COLUMN(int64_t, graph, needs);
    COLUMN(int64_t, graph, rank);
    COLUMN(bool, graph, bulk);
    COLUMN(bool, graph, inter_node);
    COLUMN(bool, model, on_network);
    COLUMN(bool, model, progresses);
    COLUMN(double, model, rounds);
    COLUMN(double, model, wire_bytes);
    COLUMN(double, network, latency_ns);
    COLUMN(double, within_host, latency_ns);
    COLUMN(bool, protocols, eager);
    COLUMN(bool, protocols, unattended);
    COLUMN(bool, protocols, needs_sender);
    COLUMN(bool, protocols, needs_attention);
    SCRATCH(struct operation, operations, LENGTH(graph_role));
    FOR (row, LENGTH(graph_role)) {
        bool gated = graph_role[row] == SEND ? protocols_needs_sender[row] : !protocols_unattended[row];
        double latency_ns = model_on_network[row] ? *network_latency_ns : *within_host_latency_ns;
        operations[row] = (struct operation){
            .latency_ns = latency_ns * model_rounds[row],
            .wire_ns = model_on_network[row] ? model_wire_bytes[row] * ns_per_byte : 0,
            .needs = graph_needs[row],
            .rank = graph_rank[row],
            .role = graph_role[row],
            .eager = protocols_eager[row],
            .bulk = graph_bulk[row],
            .remote = graph_inter_node[row],
            .joins_later = protocols_needs_attention[row] && !model_progresses[row],
            .gated = gated && !model_progresses[row],
        };
    }
    return operations;
}

void start_traffic(struct traffic *traffic, struct kernel *kernel, double now)
{
    COLUMN(int64_t, graph, size);
    COLUMN(int64_t, graph, pair);
    COLUMN(int64_t, graph, collective);
    COLUMN(double, model, copy_ns);
    COLUMN(bool, model, copy_off_core);
    COLUMN(bool, protocols, returns_early);
    COLUMN(double, network, ns_per_byte);
    COLUMN(double, network, buffer_bytes);
    COLUMN(double, network, burst_bytes);
    SCRATCH(struct connection *, connections, count_of(graph_pair, LENGTH(graph_pair)));
    SCRATCH(struct collective, collectives, count_of(graph_collective, LENGTH(graph_collective)));
    FOR (row, LENGTH(graph_collective)) {
        if (graph_collective[row] != NONE)
            collectives[graph_collective[row]].absent++;
    }
    *traffic = (struct traffic){
        .flows.clock = {.kernel = kernel, .now = now},
        .operations = new_operations(kernel, *network_ns_per_byte),
        .endpoints = new_endpoints(kernel, now),
        .collectives = collectives,
        .connections = connections,
        .size = graph_size,
        .pair = graph_pair,
        .collective = graph_collective,
        .copy_ns = model_copy_ns,
        .copy_off_core = model_copy_off_core,
        .returns_early = protocols_returns_early,
        .buffer_bytes = *network_buffer_bytes,
        .buffer_ns = *network_ns_per_byte ? *network_buffer_bytes * *network_ns_per_byte : INFINITY,
        .burst_ns = *network_burst_bytes * *network_ns_per_byte,
    };
}
