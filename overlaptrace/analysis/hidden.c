#include "arrays/intervals.h"
#include "arrays/order.h"
#include "trace/codes.h"

enum { BOUNDS = 3 };

static inline double larger(double a, double b) { return a > b || a != a ? a : b; }

/* Operations that are in flight together form an episode, whose time alone is that of its busier direction.
 * A time that is not known is NaN, and so is any sum with it. */
KERNEL(find_episodes)
{
    COLUMN(int8_t, operations, kind);
    COLUMN(int64_t, operations, complete_ns);
    COLUMN(int32_t, lifetimes, partner);
    COLUMN(int64_t, lifetimes, post);
    COLUMN(int64_t, lifetimes, ready);
    COLUMN(int64_t, lifetimes, complete);
    COLUMN(double, exposure, transfer_ns);
    COLUMN(double, exposure, overhead_ns);
    COLUMN(double, exposure, lost_ns);
    COLUMN(double, exposure, stalled_ns);
    COLUMN(double, exposure, beside_compute_ns);
    COLUMN(int64_t, exposure, weight);
    MEASURED_INTERVALS(compute);
    INPUT(bool, wanted);
    INPUT(double, alone_ns); /* a row for each bound */
    INPUT(double, latency_ns);
    INPUT(bool, is_measured);
    int64_t operations = LENGTH(wanted), count = 0, episodes = 0;
    UNSET_SCRATCH(struct timed, sorted, operations + 1);
    UNSET_SCRATCH(struct timed, spare, operations / 2 + 1);
    UNSET_OUTPUT(int32_t, episode, operations);
    FOR (row, operations) {
        episode[row] = NONE;
        sorted[count] = (struct timed){
            operations_kind[row] == KIND_SEND ? lifetimes_post[row] : lifetimes_ready[row], row};
        count += wanted[row];
    }
    sort_by_time(sorted, count, spare);
    /* Only those with compute beside them, which alone can hide anything. */
    UNSET_COLUMN(int32_t, members, row, count);
    UNSET_COLUMN(double, members, claim, count);
    UNSET_COLUMN(int32_t, episodes, first_row, count);
    UNSET_COLUMN(int64_t, episodes, start, count);
    UNSET_COLUMN(int64_t, episodes, end, count);
    UNSET_COLUMN(double, episodes, paid_ns, count);
    UNSET_COLUMN(double, episodes, latency_ns, count);
    UNSET_COLUMN(double, episodes, most_ns, count); /* alone, without the latency */
    UNSET_COLUMN(double, episodes, low_ns, count);
    UNSET_COLUMN(double, episodes, best_ns, count);
    UNSET_COLUMN(double, episodes, high_ns, count);
    UNSET_COLUMN(double, episodes, least_ns, count);
    UNSET_COLUMN(double, episodes, room_ns, count);
    UNSET_COLUMN(bool, episodes, is_measured, count);
    double *const bounds[BOUNDS] = {episodes_low_ns, episodes_best_ns, episodes_high_ns};

    struct intervals at_ends = compute;
    int64_t members = 0;
    for (int64_t at = 0; at < count; episodes++) {
        double alone[3][BOUNDS] = {0}, paid = 0, stalled = 0, beside = 0, latency = 0,
               claims = 0; /* by direction */
        int64_t first = at, first_member = members, reach = 0, before = 0, through = 0;
        episodes_is_measured[episodes] = true;
        for (; at < count && (at == first || sorted[at].time < reach); at++) {
            int64_t row = sorted[at].code, kind = operations_kind[row], partner = lifetimes_partner[row];
            int64_t end = lifetimes_complete[row];
            /* A send whose Wait comes long after its message was received hides nothing in between. */
            if (kind == KIND_SEND && partner != NONE)
                end -= most(operations_complete_ns[row] - operations_complete_ns[partner], 0);
            end = most(end, sorted[at].time + 1);
            int64_t from = time_before(&compute, sorted[at].time), to = time_before(&at_ends, end);
            before = at == first ? from : before;
            through = most(through, to);
            reach = most(reach, end);
            FOR (bound, BOUNDS)
                alone[kind == KIND_COLLECTIVE ? 2 : kind == KIND_SEND || kind == KIND_PUT][bound] +=
                    alone_ns[bound * operations + row];
            paid += exposure_transfer_ns[row] + exposure_overhead_ns[row] + exposure_lost_ns[row];
            stalled += exposure_stalled_ns[row];
            beside += exposure_beside_compute_ns[row];
            latency = larger(latency, latency_ns[row]);
            episodes_is_measured[episodes] &= is_measured[row];
            members_row[members] = row;
            episode[row] = episodes;
            claims += members_claim[members] = to > from ? exposure_weight[row] : 0;
            members += to > from;
        }
        for (int64_t member = first_member; member < members; member++)
            members_claim[member] /= claims;
        FOR (bound, BOUNDS) {
            double unpaid = alone[2][bound] + larger(alone[0][bound], alone[1][bound]) + latency - paid;
            /* Waiting for a busy peer leaves nothing to hide, but offsets nothing that others hid. */
            if (unpaid < 0)
                unpaid = unpaid + stalled < 0 ? unpaid + stalled : 0;
            bounds[bound][episodes] = unpaid > through - before ? through - before : unpaid;
        }
        episodes_first_row[episodes] = sorted[first].code;
        episodes_start[episodes] = sorted[first].time;
        episodes_end[episodes] = reach;
        episodes_paid_ns[episodes] = larger(paid - stalled, 0);
        episodes_latency_ns[episodes] = latency;
        episodes_most_ns[episodes] =
            alone[2][BOUNDS - 1] + larger(alone[0][BOUNDS - 1], alone[1][BOUNDS - 1]);
        episodes_least_ns[episodes] = beside;
        episodes_room_ns[episodes] = through - before;
    }
    OUTPUT(int64_t, counts, 2);
    counts[0] = members;
    counts[1] = episodes;
}
