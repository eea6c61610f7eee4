#include "analysis/evidence.h"

#include <math.h>

/* `size` is of all that the call sent, or of all that it took in. */
TABLE(waits, int64_t *row, *call, *began, *end, *size; bool *is_polled);

static inline double longest_copy_ns(const struct thresholds *thresholds, int64_t size)
{
    return size / thresholds->SLOWEST_COPY + thresholds->COPY_CALL_NS;
}

/* The operations whose last call, or whose polling, outlasted a copy of their bytes. */
KERNEL(long_waits)
{
    READ(thresholds);
    READ(calls);
    READ(operations);
    READ(lifetimes);
    MAKE_UNSET(waits, operations.rows);
    struct of_call {
        int64_t met, bytes[2];
    };
    SCRATCH(struct of_call, of_call, calls.rows);
    int64_t count = 0, kept = 0;
    FOR (row, operations.rows) {
        int64_t call = operations.complete_call[row], end = lifetimes.complete[row],
                size = lifetimes.size[row];
        bool is_polled = call != NONE && calls.role[call] == CALL_TEST;
        int64_t began =
            most(lifetimes.ready[row], is_polled ? lifetimes.posted[row] : lifetimes.last_call[row]);
        /* Some libraries wait for the target in the access itself. */
        if ((operations.kind[row] == KIND_PUT || operations.kind[row] == KIND_GET) &&
            lifetimes.posted[row] - lifetimes.post[row] > end - most(began, lifetimes.last_call[row])) {
            call = operations.post_call[row];
            began = lifetimes.post[row];
            end = lifetimes.posted[row];
            is_polled = false;
        }
        if (call == NONE)
            continue;
        of_call[call].bytes[lifetimes.is_send[row]] += size;
        if (!is_polled && lifetimes.awaited[row] != NONE)
            of_call[call].met = most(of_call[call].met, lifetimes.peer_post[row]);
        bool is_lock = operations.kind[row] == KIND_OTHER && lifetimes.selected[row];
        if (end - began > longest_copy_ns(&thresholds, size) && (lifetimes.communicates[row] || is_lock)) {
            waits.row[count] = row;
            waits.call[count] = call;
            waits.began[count] = began;
            waits.end[count] = end;
            waits.is_polled[count++] = is_polled;
        }
    }
    FOR (wait, count) {
        struct of_call all = of_call[waits.call[wait]];
        int64_t row = waits.row[kept] = waits.row[wait];
        waits.call[kept] = waits.call[wait];
        /* Until the last of its peers had posted, the call was waiting anyway. */
        waits.began[kept] = most(waits.began[wait], all.met);
        waits.end[kept] = waits.end[wait];
        waits.is_polled[kept] = waits.is_polled[wait];
        waits.size[kept] = most(all.bytes[0], all.bytes[1]);
        /* A small send is buffered, and so is not what holds up a call with larger ones. */
        kept += !(lifetimes.is_send[row] && lifetimes.size[row] < thresholds.LARGE_BYTES &&
                  waits.size[kept] >= thresholds.LARGE_BYTES);
    }
    RESIZE_TABLE(waits, kept);
}

/* For each wait: when the peer came back to MPI, and whether its absence explains the wait. */
KERNEL(returns_of_peers)
{
    READ(axis);
    READ(thresholds);
    READ(operations);
    READ(lifetimes);
    READ(waits);
    INPUTS(busy, int64_t *row; int32_t *rank);
    INPUT(double, link_ns);
    MEASURED_INTERVALS(away);
    MEASURED_INTERVALS(off_cpu);
    MEASURED_INTERVALS(in_tests);
    OUTPUT(int64_t, back, waits.rows);
    OUTPUT(bool, is_held, waits.rows);
    struct intervals peer_off_cpu = off_cpu;
    FOR (wait, waits.rows) {
        int64_t row = waits.row[wait], began = waits.began[wait], end = waits.end[wait],
                size = waits.size[wait];
        /* Times with this added are the peer's. */
        int64_t shift = axis.origins[busy.rank[wait]] - axis.origins[operations.rank[row]];
        int64_t over =
            busy.row[wait] != NONE ? least(lifetimes.complete[busy.row[wait]], end + shift) : end + shift;
        int64_t absence = first_ending_after(&away, over) - 1;
        if (absence == NONE)
            continue;
        int64_t left = clamp(away.start[absence] - shift, began, end);
        int64_t until = back[wait] = clamp(away.end[absence] - shift, began, end);
        int64_t ns = waits.is_polled[wait] ? time_within(&in_tests, left, until) : until - left;
        ns -= time_within(&off_cpu, left, until) + time_within(&peer_off_cpu, left + shift, until + shift);
        double copy_ns = longest_copy_ns(&thresholds, size);
        if (ns <= copy_ns || end - until < lifetimes.size[row] / thresholds.QUICK_COPY ||
            2 * time_within(&away, began + shift, until + shift) < until - began)
            continue;
        int64_t rest_ns = end - until - time_within(&off_cpu, until, end) -
                          time_within(&peer_off_cpu, until + shift, end + shift);
        /* The link goes on meanwhile, so a long wait for it is no stall, unless far less time finished the
         * job. */
        if (!lifetimes.inter_node[row] || size < thresholds.LARGE_BYTES)
            is_held[wait] = rest_ns < ns;
        else if (isnan(link_ns[wait]))
            is_held[wait] = ns > 2 * rest_ns;
        else
            is_held[wait] = 2 * ns > rest_ns && ns + rest_ns > thresholds.SLOWER_THAN_LINK * link_ns[wait];
    }
}
