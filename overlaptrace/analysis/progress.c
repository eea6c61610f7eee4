#include "analysis/evidence.h"

#include <math.h>

/* As progress._Requests. */
TABLE(requests, int64_t *row, *last_to_work, *receiver, *peers; bool *takes_in; double *kept_bytes);

struct scene {
    struct thresholds thresholds;
    struct calls calls;
    struct operations operations;
    struct activity activity;
    struct lifetimes own;
    struct landed landed;
    struct movement moved;
    struct intervals in_calls, work, peers_work, transfer, off_cpu;
};

/* What a request's calls cost, without the copy of the rank's own data. */
struct paid {
    double whole, in_posts;
    double idle;  /* the most of `whole` that may have been spent waiting for a peer to call MPI */
    double share; /* its part of the rank's transfer time, beside others in flight */
};

/* Call time after its own work while the peer was at work or asleep, if it ended only once that was over. A
 * poll that waits for the peer looks like one that moves a fragment without it. */
static int64_t idle_ns(struct scene *s, int64_t row, int64_t peer)
{
    if (peer == NONE)
        return 0;
    /* Times with this added are the peer's. */
    int64_t shift =
        s->own.post[peer] - s->operations.post_ns[peer] - s->own.post[row] + s->operations.post_ns[row];
    int64_t start = s->moved.work_end[row], back = s->moved.work_end[peer] - shift;
    if (back <= start || back > s->moved.done[row])
        return 0;
    int64_t polling = time_within(&s->transfer, start, back), test = s->moved.longest_test[row];
    if (test != NONE && s->activity.call_start[test] >= start && s->activity.call_end[test] <= back)
        polling -= cpu_time(&s->calls, test);
    return clamp(polling, 0,
                 time_within(&s->peers_work, most(start + shift, s->own.post[peer]), back + shift));
}

static struct paid paid_for(struct scene *s, int64_t row, int64_t peer, double kept_bytes)
{
    double whole = s->moved.paid_ns[row], in_posts = s->moved.paid_in_posts_ns[row];
    double share =
        smaller((whole + 1) / (time_within(&s->transfer, s->own.post[row], s->moved.done[row]) + 1), 1);
    double idle = idle_ns(s, row, peer) * share, longest_copy = kept_bytes / s->thresholds.SLOWEST_COPY;
    /* A rank's own bytes cost no more each than its peers'. A post before theirs had only its own to copy. */
    double copying = in_posts;
    if (s->own.ready[row] <= s->own.posted[row] || in_posts > longest_copy) {
        double by_bytes = larger(whole - idle, 0) * kept_bytes / larger(kept_bytes + s->moved.volume[row], 1);
        copying = smaller(smaller(in_posts, by_bytes), longest_copy);
    }
    return (struct paid){whole - copying, in_posts - copying, idle, share};
}

static double fastest_ns(const struct scene *s, int64_t row)
{
    return s->moved.volume[row] / memory_ceiling(&s->thresholds, s->operations.memory[row]);
}

/* Whether landings tell if one call carried it. They do not if all landed in it or just before it. */
static bool shows_carrier(struct scene *s, int64_t row)
{
    if (!s->landed.observed[row] || !s->landed.end_to_end[row])
        return false;
    if (s->landed.carrier[row] != NONE || s->landed.between_calls[row])
        return true;
    int64_t last = call_at(&s->activity, &s->in_calls, s->landed.end[row]);
    return last != NONE && time_within(&s->in_calls, s->landed.start[row], s->activity.call_start[last]) > 0;
}

/* Whether so many Tests like this one can have been its transfer. Wall time would flag any Test that was
 * descheduled, so the call must have used the CPU for the copy. */
static bool carried(const struct scene *s, int64_t row, int64_t test, bool is_seen, int64_t rounds,
                    double least_ns, double whole_ns, double idle)
{
    double used = cpu_time(&s->calls, test), in_tests = s->moved.paid_in_tests_ns[row];
    return (is_seen || 2 * rounds * smaller(used, in_tests) >= whole_ns - idle)
           /* A Test that waits for a GPU's copy may sleep. */
           && (s->landed.on_device[row] || rounds * used >= least_ns)
           /* MPI may gather a message in a buffer of its own over many Tests, and only unpack it in the last.
            */
           && 4 * rounds * s->calls.longest_ns[test] >= in_tests - idle;
}

/* Between hosts the link carries on while a rank in MPI has no core, or waits for someone else. Returns how
 * much of such time after the work the link surely needed, and sets how much it may have. */
static double unpaid_ns(struct scene *s, int64_t row, double share, double *at_most)
{
    if (!s->own.inter_node[row] || !s->in_calls.count)
        return *at_most = 0;
    int64_t free = most(most(s->moved.work_end[row], s->own.ready[row]), s->own.posted[row]);
    int64_t next = least(first_ending_after(&s->in_calls, free), s->in_calls.count - 1);
    int64_t start = most(free, s->in_calls.start[next]), done = s->moved.done[row];
    int64_t in_transfer = time_within(&s->transfer, start, done);
    int64_t unpaid = done - start - in_transfer - time_within(&s->work, start, done);
    *at_most = most(unpaid, 0) * share;
    /* Bytes were still on their way for as long as more call time lay ahead than reading them all can take.
     */
    double reading =
        (s->moved.volume[row] / s->thresholds.SLOWEST_SOCKET_COPY + s->thresholds.SOCKET_CALL_NS) / share;
    if (unpaid <= 0 || in_transfer <= reading)
        return 0;
    int64_t target = time_before(&s->transfer, done) - reading, piece = reaching(&s->transfer, target);
    int64_t until = s->transfer.end[piece] - (s->transfer.before[piece + 1] - target);
    return time_within(&s->off_cpu, start, until) * share;
}

struct place {
    bool in_start, in_background, deferred;
};

/* As far as this end can tell. */
static struct place where_it_moved(struct scene *s, int64_t row, struct paid paid)
{
    const struct movement *moved = &s->moved;
    bool through_kernel = moved->through_kernel[row], has_window = moved->has_window[row];
    /* Where bytes pass through the kernel, only the time paid tells whether they were still on their way. */
    if (s->landed.observed[row] && !through_kernel)
        return (struct place){s->landed.in_posts[row] > 0.5, s->landed.between_calls[row] > 0.5,
                              s->landed.in_later_calls[row] > 0.5 && has_window};
    double most_unpaid, unpaid = unpaid_ns(s, row, paid.share, &most_unpaid),
                        least_ns = moved->least_transfer_ns[row];
    double whole = paid.whole + unpaid;
    double later = (through_kernel ? moved->paid_at_end_ns[row] : paid.whole - paid.in_posts) + unpaid;
    int64_t partner = s->own.partner[row];
    double by_partner = partner != NONE && !through_kernel ? moved->paid_ns[partner] : 0;
    double too_cheap = !through_kernel              ? fastest_ns(s, row)
                       : isnan(moved->link_ns[row]) ? -INFINITY
                                                    : least_ns;
    bool maybe_in_start = paid.in_posts >= least_ns && paid.in_posts > (whole - paid.idle) / 2;
    /* One that was polled during the work may well have moved in those polls. */
    bool left_alone = has_window && !moved->polled[row];
    return (struct place){maybe_in_start && paid.in_posts > whole / 2,
                          left_alone && paid.whole + most_unpaid + by_partner < too_cheap,
                          left_alone && !maybe_in_start && later >= least_ns && later > whole / 2};
}

KERNEL(progress_of_requests)
{
    READ(requests);
    MEASURED_INTERVALS(in_calls);
    MEASURED_INTERVALS(work);
    MEASURED_INTERVALS(transfer);
    MEASURED_INTERVALS(off_cpu);
    struct scene s = {GIVEN(thresholds),
                      GIVEN(calls),
                      GIVEN(operations),
                      GIVEN(activity),
                      GIVEN(lifetimes),
                      GIVEN(landed),
                      GIVEN(movement),
                      in_calls,
                      work,
                      work,
                      transfer,
                      off_cpu};
    OUTPUTS(progress, s.own.rows, bool *takes_in, *tested, *tested_at_receiver, *test_unsure;
            bool *in_start, *in_background, *deferred; int32_t *blocking_test);
    UNSET_SCRATCH(struct place, places, s.own.rows);
    FOR (row, s.own.rows) {
        progress.blocking_test[row] = NONE;
        progress.deferred[row] = s.moved.held_peer[row];
    }
    FOR (request, requests.rows) {
        int64_t row = requests.row[request];
        struct paid paid = paid_for(&s, row, requests.last_to_work[request], requests.kept_bytes[request]);
        places[row] = where_it_moved(&s, row, paid);
        progress.takes_in[row] = requests.takes_in[request];
        progress.tested[row] = s.moved.volume[row] > 0 && s.moved.longest_test[row] != NONE &&
                               s.own.size[row] >= s.thresholds.SMALLEST_BLOCKING_BYTES;
        if (!progress.tested[row])
            continue;
        bool is_seen = shows_carrier(&s, row);
        int64_t test = is_seen ? s.landed.carrier[row] : s.moved.longest_test[row];
        if (test == NONE || s.calls.role[test] != CALL_TEST)
            continue;
        double least_ns = s.moved.least_transfer_ns[row];
        /* On a link of unknown rate, a Test as short as a read of the socket buffer may have been either. */
        double least_possible = isnan(s.moved.link_ns[row]) ? fastest_ns(&s, row) : least_ns;
        int64_t rounds =
            s.own.is_collective[row] ? s.thresholds.ROUNDS_FOR_EACH_PEER * requests.peers[request] : 1;
        if (carried(&s, row, test, is_seen, 1, least_ns, paid.whole, 0))
            progress.blocking_test[row] = test;
        else
            progress.test_unsure[row] =
                carried(&s, row, test, is_seen, rounds, least_possible, paid.whole, paid.idle);
    }
    /* A send shares its receive's fate, except for what its own posting call did. A collective that held its
     * receivers up shows that only in its own calls. */
    FOR (request, requests.rows) {
        int64_t row = requests.row[request], receiver = requests.receiver[request];
        struct place place = places[row];
        if (receiver != NONE && !progress.takes_in[row] && progress.takes_in[receiver]) {
            progress.tested_at_receiver[row] = progress.tested[receiver];
            place.in_background = places[receiver].in_background || places[receiver].in_start;
            place.deferred = places[receiver].deferred || (place.deferred && s.own.is_collective[row]);
        }
        if (s.moved.volume[row] > 0) {
            progress.deferred[row] |= place.deferred;
            progress.in_start[row] = place.in_start && !progress.deferred[row];
            progress.in_background[row] = place.in_background && !progress.deferred[row];
        }
    }
}
