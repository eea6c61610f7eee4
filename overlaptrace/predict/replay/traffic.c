#include "predict/replay/traffic.h"

#include <math.h>

struct host {
    struct resource outward, inward;
    double outward_until, inward_until; /* they are taken by small messages, which queue apart */
};

struct collective {
    int64_t absent;
    double last_joined;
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

static void finish_at(struct traffic *traffic, struct operation *operation, double time)
{
    if (operation->done)
        return;
    operation->done = true;
    operation->done_at = time;
    if (operation->waiting_lane)
        plan(&traffic->flows.clock, time, RESUME, operation->waiting_lane);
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

static void exchange_at(struct traffic *traffic, struct operation *member, double time)
{
    if (member->bulk || member->wire_ns)
        plan(&traffic->flows.clock, time, EXCHANGE, member);
    else
        finish_at(traffic, member, time);
}

static void exchange(struct traffic *traffic, struct operation *member)
{
    double *until = &endpoint_of(traffic, member)->collectives_until;
    if (member->bulk)
        start_transfer(traffic, member);
    else
        finish_at(traffic, member, through_queues(traffic, member->wire_ns, until, NULL));
}

/* It has been posted, and what it needs has been announced. */
static void hear(struct traffic *traffic, struct operation *listener)
{
    /* A rank that comes long after the root finds its message waiting. */
    double flight_ns = listener->role == COLLECTIVE ? listener->latency_ns : 0;
    double time = larger(listener->announced_at, peer_of(traffic, listener)->announced_at + flight_ns);
    if (listener->role == COLLECTIVE)
        exchange_at(traffic, listener, time);
    else if (listener->role == RECEIVE && !listener->eager)
        plan(&traffic->flows.clock, time, PROGRESS, listener);
    else if (listener->role == RECEIVE && listener->bulk && !listener->remote)
        plan(&traffic->flows.clock, time, COPY_OUT, listener);
    else if (listener->role == PROBE || !(peer_of(traffic, listener)->bulk && listener->remote))
        finish_at(traffic, listener, time);
}

static void listen(struct traffic *traffic, struct operation *listener)
{
    if (peer_of(traffic, listener)->announced)
        hear(traffic, listener);
    else
        enqueue(&peer_of(traffic, listener)->listeners, &listener->queued);
}

static void announce_at(struct traffic *traffic, struct operation *operation, double time)
{
    operation->announced = true;
    operation->announced_at = time;
    while (operation->listeners.last)
        hear(traffic, dequeue(&operation->listeners));
}

static void join_at(struct traffic *traffic, struct operation *member, double time)
{
    struct collective *collective = &traffic->collectives[traffic->collective[row_of(traffic, member)]];
    announce_at(traffic, member, time);
    collective->last_joined = larger(collective->last_joined, time);
    collective->absent--;
    if (member->needs == EVERYONE)
        enqueue(&collective->waiting, &member->queued);
    while (!collective->absent && collective->waiting.last) {
        struct operation *waiting = dequeue(&collective->waiting);
        exchange_at(traffic, waiting, collective->last_joined + waiting->latency_ns);
    }
    if (member->needs == NONE)
        exchange_at(traffic, member, time);
    else if (member->needs != EVERYONE)
        listen(traffic, member);
}

static void send_whole(struct traffic *traffic, struct operation *send, double posted, double crossed)
{
    announce_at(traffic, send, crossed + send->latency_ns);
    finish_at(traffic, send, larger(posted, crossed - traffic->buffer_ns));
}

static void leave(struct traffic *traffic, struct operation *send)
{
    double now = traffic->flows.clock.now;
    if (send->bulk && send->remote) {
        announce_at(traffic, send, now + send->latency_ns);
        start_transfer(traffic, send);
    } else {
        send_whole(traffic, send, now, crossing_time(traffic, send));
    }
}

static void transferred_at(struct traffic *traffic, struct operation *operation, double time)
{
    finish_at(traffic, operation, time);
    if (operation->role == SEND)
        finish_at(traffic, peer_of(traffic, operation), time + operation->latency_ns);
}

/* A receive answers its rendezvous, and the send then starts its bytes. A rank joins a collective. */
static void progress(struct traffic *traffic, struct operation *operation)
{
    struct clock *clock = &traffic->flows.clock;
    if (operation->role == COLLECTIVE)
        join_at(traffic, operation, clock->now);
    else if (operation->role == RECEIVE)
        plan(clock, clock->now + operation->latency_ns, PROGRESS, peer_of(traffic, operation));
    else if (operation->remote && !operation->bulk)
        transferred_at(traffic, operation, crossing_time(traffic, operation));
    else
        start_transfer(traffic, operation);
}

void give_progress(struct traffic *traffic, struct endpoint *endpoint)
{
    attend(&traffic->flows, &endpoint->rank);
    while (endpoint->on_call.last)
        progress(traffic, dequeue(&endpoint->on_call));
}

/* Only what depends on the state of links and ranks at that time takes an event. */
void post(struct traffic *traffic, struct operation *operation, double time)
{
    if (operation->role == COLLECTIVE && operation->needs_call) {
        plan(&traffic->flows.clock, time, PROGRESS, operation);
    } else if (operation->role == COLLECTIVE) {
        join_at(traffic, operation, time);
    } else if (operation->role != SEND) {
        operation->announced_at = time;
        listen(traffic, operation);
    } else if (!operation->eager) {
        announce_at(traffic, operation, time + operation->latency_ns);
    } else if (operation->wire_ns || (operation->bulk && operation->remote)) {
        plan(&traffic->flows.clock, time, LEAVE, operation);
    } else {
        send_whole(traffic, operation, time, time);
    }
}

void handle(struct traffic *traffic, const struct event *event)
{
    struct operation *operation = event->subject;
    switch (event->action) {
    case LEAVE: leave(traffic, operation); break;
    case COPY_OUT: start_transfer(traffic, operation); break;
    case EXCHANGE: exchange(traffic, operation); break;
    case BUFFERED: finish_at(traffic, operation, traffic->flows.clock.now); break;
    case TRANSFERRED: transferred_at(traffic, operation, traffic->flows.clock.now); break;
    case PROGRESS:
        if (operation->needs_call && !endpoint_of(traffic, operation)->rank.attending)
            enqueue(&endpoint_of(traffic, operation)->on_call, &operation->queued);
        else
            progress(traffic, operation);
        break;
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
        bool needs_call = graph_role[row] == COLLECTIVE ? protocols_needs_attention[row] : gated;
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
            .needs_call = needs_call && !model_progresses[row],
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
        if (graph_collective[row] == NONE)
            continue;
        collectives[graph_collective[row]].absent++;
        collectives[graph_collective[row]].last_joined = now;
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
