#include "mpi/calibrate.h"

#include "pmpi/abi.h"
#include "pmpi/library.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PINGS = 200, MOST_REPEATS = 15, LARGEST_EXCHANGE = 4 << 20 };
enum scope { WITHIN_HOST, BETWEEN_HOSTS };

/* With both rounds of pings, these budgets come to 1.5 s. */
static const uint64_t ping_budget_ns = 200000000,
                      exchange_budget_ns[] = {[WITHIN_HOST] = 200000000, [BETWEEN_HOSTS] = 900000000};

static word comm;
static int rank;
/* The lowest rank of each host, in order, and this rank's place among them or -1. */
static int *leaders, host_count, own_host = -1;
static uint32_t pings_sent;

static void send_to(int peer, const void *bytes, size_t length)
{
    PMPI(Send, bytes, length, abi.byte, peer, 0, comm);
}

static void receive_from(int peer, void *bytes, size_t length)
{
    PMPI(Recv, bytes, length, abi.byte, peer, 0, comm, abi.status_ignore);
}

/* Both sides record when they sent and when they received, under the same number. */
static void ping_pong(struct call *call, int peer, bool leads, uint64_t budget_ns)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + budget_ns;
    struct {
        uint32_t number, last;
    } ping = {0};
    for (int round = 1; !ping.last; round++) {
        uint64_t sent = 0;
        if (leads) {
            ping.number = pings_sent++;
            ping.last = round == MOST_PINGS || (round > 1 && clock_ns(CLOCK_MONOTONIC) > deadline);
            sent = clock_ticks();
            send_to(peer, &ping, sizeof ping);
        }
        receive_from(peer, &ping, sizeof ping);
        uint64_t received = clock_ticks();
        if (!leads) {
            sent = received;
            send_to(peer, &ping, sizeof ping);
        }
        log_put(&call->thread->log, (struct record){.kind = RECORD_PING,
                                                    .medium = ping.number,
                                                    .large = (uint64_t)peer,
                                                    .pair = {sent, received}});
    }
}

/* Along a binomial tree of the hosts, so that the time grows with the logarithm of their number. */
static void tie_clocks(struct call *call)
{
    int levels = 0;
    while (1 << levels < host_count)
        levels++;
    for (int stride = 1; own_host >= 0 && stride < host_count; stride *= 2)
        if (own_host < stride && own_host + stride < host_count)
            ping_pong(call, leaders[own_host + stride], true, ping_budget_ns / (uint64_t)levels);
        else if (own_host >= stride && own_host < 2 * stride)
            ping_pong(call, leaders[own_host - stride], false, 0);
}

static int by_value(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static uint64_t median_exchange_ns(int peer, char *buffers, int bytes, int repeats)
{
    uint64_t times[MOST_REPEATS];
    for (int i = 0; i < repeats; i++) {
        uint64_t start = clock_ns(CLOCK_MONOTONIC);
        PMPI(Sendrecv, buffers, bytes, abi.byte, peer, 1, buffers + LARGEST_EXCHANGE, bytes, abi.byte, peer,
             1, comm, abi.status_ignore);
        times[i] = clock_ns(CLOCK_MONOTONIC) - start;
    }
    /* The first ones warm the link up, and use up any burst that it allows. */
    int warm_up = repeats / 3, kept = repeats - warm_up;
    qsort(times + warm_up, (size_t)kept, sizeof *times, by_value);
    return times[warm_up + (kept - 1) / 2];
}

/* The leading rank chooses how many repeats of each size fit in what is left of the budget. */
static void time_link(struct call *call, int peer, bool leads, enum scope scope)
{
    char *buffers = allocate(2 * LARGEST_EXCHANGE), ready = buffers != NULL, peer_ready = 0;
    PMPI(Sendrecv, &ready, 1, abi.byte, peer, 1, &peer_ready, 1, abi.byte, peer, 1, comm, abi.status_ignore);
    if (ready)
        memset(buffers, 1, 2 * LARGEST_EXCHANGE);
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + exchange_budget_ns[scope], last_ns = 0;
    for (int bytes = 16; ready && peer_ready && bytes <= LARGEST_EXCHANGE; bytes *= 4) {
        uint64_t now = clock_ns(CLOCK_MONOTONIC),
                 fit = now < deadline ? (deadline - now) / 2 / (4 * last_ns + 1) : 0;
        int repeats = fit > MOST_REPEATS ? MOST_REPEATS : (int)fit;
        leads ? send_to(peer, &repeats, sizeof repeats) : receive_from(peer, &repeats, sizeof repeats);
        if (repeats < 2)
            break;
        last_ns = median_exchange_ns(peer, buffers, bytes, repeats);
        log_put(&call->thread->log, (struct record){.kind = RECORD_LINK,
                                                    .flags = (uint8_t)scope,
                                                    .large = (uint64_t)peer,
                                                    .pair = {(uint64_t)bytes, last_ns}});
    }
    free(buffers);
}

/* Fills in the leaders, and returns the second rank of the first host, or -1. */
static int find_hosts(const uint64_t *domains, int size)
{
    int second = -1;
    for (int other = 0; other < size; other++) {
        int host = host_count - 1;
        while (host >= 0 && domains[leaders[host]] != domains[other])
            host--;
        if (host == 0 && second < 0)
            second = other;
        if (host < 0 && other == rank)
            own_host = host_count;
        if (host < 0)
            leaders[host_count++] = other;
    }
    return second;
}

void calibrate_at_start(struct call *call)
{
    int size;
    PMPI(Comm_rank, abi.comm_world, &rank);
    PMPI(Comm_size, abi.comm_world, &size);
    uint64_t *domains = allocate((size_t)size * sizeof *domains);
    leaders = allocate((size_t)size * sizeof *leaders);
    if (!domains || !leaders || PMPI(Comm_dup, abi.comm_world, &comm)) {
        free(domains);
        return;
    }
    PMPI(Allgather, &log_identity.clock_domain, sizeof *domains, abi.byte, domains, sizeof *domains, abi.byte,
         comm);
    int second = find_hosts(domains, size);
    free(domains);

    /* First, since the bound on a clock widens with the time that lies outside the two rounds of pings. */
    tie_clocks(call);
    if (second > 0 && (rank == 0 || rank == second))
        time_link(call, rank ? 0 : second, rank == 0, WITHIN_HOST);
    if (host_count > 1 && (own_host == 0 || own_host == 1))
        time_link(call, leaders[1 - own_host], own_host == 0, BETWEEN_HOSTS);
    PMPI(Barrier, comm); /* or the ranks that took no part would start early, and then seem to wait */
}

void calibrate_at_end(struct call *call)
{
    if (!comm)
        return;
    tie_clocks(call);
    PMPI(Comm_free, &comm);
    comm = 0;
}
