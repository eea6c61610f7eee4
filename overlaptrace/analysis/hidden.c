#include "analysis/evidence.h"
#include "arrays/order.h"

enum { BOUNDS = 3 };
enum { IN, OUT, BOTH, DIRECTIONS };

/* Operations that are in flight together form an episode, whose time alone is that of its busier direction.
 * A time that is not known is NaN, and so is any sum with it. */
KERNEL(find_episodes)
{
    READ(operations);
    READ(lifetimes);
    INPUTS(exposure, double *transfer_ns, *overhead_ns, *lost_ns, *stalled_ns, *beside_compute_ns;
           int64_t *weight);
    MEASURED_INTERVALS(compute);
    INPUT(bool, wanted);
    INPUT(double, alone_ns); /* a row for each bound */
    INPUT(double, latency_ns);
    INPUT(bool, is_measured);
    int64_t count = 0, found = 0, joined = 0;
    UNSET_SCRATCH(struct timed, sorted, operations.rows + 1);
    UNSET_SCRATCH(struct timed, spare, operations.rows / 2 + 1);
    FOR (row, operations.rows) {
        sorted[count] =
            (struct timed){lifetimes.is_send[row] ? lifetimes.post[row] : lifetimes.ready[row], row};
        count += wanted[row];
    }
    sort_by_time(sorted, count, spare);
    /* `claim` is a member's share of what its episode hid. `most_ns` is the time alone, without the latency.
     */
    UNSET_OUTPUTS(members, count, int64_t *row, *episode; double *claim);
    UNSET_OUTPUTS(episodes, count, int64_t *first_row, *start, *end; bool *is_measured;
                  double *paid_ns, *latency_ns, *most_ns, *low_ns, *best_ns, *high_ns, *least_ns, *room_ns);
    double *const bounds[BOUNDS] = {episodes.low_ns, episodes.best_ns, episodes.high_ns};

    for (int64_t at = 0; at < count;) {
        int64_t first = at, first_member = joined, reach = 0;
        double claims = 0;
        bool all_measured = true;
        for (; at < count && (at == first || sorted[at].time < reach); at++, joined++) {
            int64_t row = sorted[at].code, partner = lifetimes.partner[row], end = lifetimes.complete[row];
            /* A send whose Wait comes long after its message was received hides nothing in between. */
            if (lifetimes.is_send[row] && partner != NONE)
                end -= most(operations.complete_ns[row] - operations.complete_ns[partner], 0);
            end = most(end, sorted[at].time + 1);
            reach = most(reach, end);
            all_measured &= is_measured[row];
            members.row[joined] = row;
            members.episode[joined] = found;
            /* Only those with compute beside them can hide anything. */
            claims += members.claim[joined] =
                touches(&compute, sorted[at].time, end) ? exposure.weight[row] : 0;
        }
        /* One that hid nothing matters only on a measured link, where it can offset what others hid. */
        if (!claims && !all_measured) {
            joined = first_member;
            continue;
        }
        double alone[DIRECTIONS][BOUNDS] = {0}, paid = 0, stalled = 0, beside = 0, latency = 0;
        for (int64_t member = first_member; member < joined; member++) {
            int64_t row = members.row[member], kind = operations.kind[row];
            int direction = kind == KIND_COLLECTIVE ? BOTH : kind == KIND_SEND || kind == KIND_PUT ? OUT : IN;
            FOR (bound, BOUNDS)
                alone[direction][bound] += alone_ns[bound * operations.rows + row];
            paid += exposure.transfer_ns[row] + exposure.overhead_ns[row] + exposure.lost_ns[row];
            stalled += exposure.stalled_ns[row];
            beside += exposure.beside_compute_ns[row];
            latency = larger(latency, latency_ns[row]);
            members.claim[member] /= larger(claims, 1);
        }
        double room = episodes.room_ns[found] = time_within(&compute, sorted[first].time, reach);
        FOR (bound, BOUNDS) {
            double busier = isnan(alone[OUT][bound]) ? NAN : larger(alone[IN][bound], alone[OUT][bound]);
            double unpaid = (episodes.most_ns[found] = alone[BOTH][bound] + busier) + latency - paid;
            /* Waiting for a busy peer leaves nothing to hide, but offsets nothing that others hid. */
            bounds[bound][found] = smaller(unpaid < 0 ? smaller(unpaid + stalled, 0) : unpaid, room);
        }
        episodes.first_row[found] = sorted[first].code;
        episodes.start[found] = sorted[first].time;
        episodes.end[found] = reach;
        episodes.is_measured[found] = all_measured;
        episodes.paid_ns[found] = larger(paid - stalled, 0);
        episodes.latency_ns[found] = latency;
        episodes.least_ns[found++] = beside;
    }
    RESIZE_TABLE(members, joined);
    RESIZE_TABLE(episodes, found);
}
