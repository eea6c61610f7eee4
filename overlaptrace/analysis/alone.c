#include "analysis/evidence.h"

#include <math.h>

/* A time that is not known is NaN. */
struct bounds {
    double low, best, high;
};

struct scene {
    struct thresholds thresholds;
    struct operations operations;
    struct lifetimes own;
    struct landed landed;
    struct movement moved;
    bool has_progress_thread;
};

/* For a copy that no call of either rank made. */
static struct bounds copy_ns(const struct scene *s, int64_t row)
{
    const struct thresholds *rates = &s->thresholds;
    double volume = s->moved.volume[row], link_ns = s->moved.link_ns[row];
    /* The state of the caches moves a copy's time by a factor of two either way. */
    if (!isnan(link_ns))
        return (struct bounds){link_ns / 2, link_ns, link_ns * 2};
    return (struct bounds){volume / memory_ceiling(rates, s->operations.memory[row]),
                           volume / sqrt(rates->QUICK_COPY * rates->SLOWEST_COPY),
                           volume / rates->SLOWEST_COPY};
}

/* Whether an unobserved transfer may have run outside the ranks' calls, given what they paid in all. */
static bool moved_elsewhere(const struct scene *s, int64_t row, double paid_ns)
{
    return s->own.size[row] >= s->thresholds.LARGE_BYTES &&
           (s->has_progress_thread || paid_ns < s->moved.volume[row] / s->thresholds.QUICK_COPY);
}

/* For one that may have. Cheap calls may just be a fast link, unless there is a progress thread. */
static struct bounds unseen_copy_ns(const struct scene *s, int64_t row, double paid_ns)
{
    struct bounds copy = copy_ns(s, row);
    if (!s->has_progress_thread)
        return (struct bounds){paid_ns, NAN, paid_ns + copy.high};
    return (struct bounds){larger(paid_ns, copy.low), paid_ns + copy.best, paid_ns + copy.high};
}

/* What was paid for it, and the copying outside calls. */
static inline struct bounds own_ns(const struct scene *s, int64_t row)
{
    double paid = s->moved.paid_ns[row];
    int64_t partner = s->own.partner[row];
    if (s->landed.observed[row] && s->landed.between_calls[row] > 0) {
        struct bounds copy = copy_ns(s, row);
        double share = s->landed.between_calls[row];
        return (struct bounds){paid + copy.low * share, paid + copy.best * share, paid + copy.high * share};
    }
    if (!s->landed.observed[row] &&
        moved_elsewhere(s, row, paid + (partner != NONE ? s->moved.paid_ns[partner] : 0)))
        return unseen_copy_ns(s, row, paid);
    return (struct bounds){paid, paid, paid};
}

/* A send takes as long as its receive does, unless the receiver was only held up by the sender. */
static struct bounds send_ns(const struct scene *s, int64_t row, int64_t receive)
{
    const int64_t *complete_ns = s->operations.complete_ns;
    bool landed_early =
        (s->landed.observed[receive] && s->landed.between_calls[receive] > 0.5) ||
        complete_ns[receive] <= complete_ns[row] - (s->own.complete[row] - s->own.last_call[row]);
    double longest = s->moved.held_peer[row] ? 0 : copy_ns(s, row).high;
    struct bounds ns = own_ns(s, receive);
    return (struct bounds){
        smaller(ns.low, longest) * (landed_early && s->own.size[row] >= s->thresholds.LARGE_BYTES),
        smaller(ns.best, longest) * (landed_early || s->moved.polled[row]), smaller(ns.high, longest)};
}

/* A collective takes as long as its busiest rank, unless this one held that rank up. */
static struct bounds collective_ns(const struct scene *s, int64_t row, double most_before, double most_of_all)
{
    struct bounds copy = unseen_copy_ns(s, row, 0);
    struct bounds ns = {0, smaller(most_before, copy.high), smaller(most_of_all, copy.high)};
    if (moved_elsewhere(s, row, most_of_all))
        return (struct bounds){copy.low, larger(copy.best, ns.best), copy.high};
    return ns;
}

/* A row of times for each bound. Those of operations between hosts are left unset. */
KERNEL(time_alone_on_one_host)
{
    SCALAR(bool, has_progress_thread);
    const struct scene s = {GIVEN(thresholds), GIVEN(operations), GIVEN(lifetimes),
                            GIVEN(landed),     GIVEN(movement),   has_progress_thread};
    INPUTS(most_paid, double *before, *of_all); /* for each collective on one host */
    int64_t count = s.own.rows, collective = 0;
    UNSET_OUTPUT(double, alone_ns, 3 * count);
    FOR (row, count) {
        if (s.own.inter_node[row])
            continue;
        int64_t partner = s.own.partner[row];
        struct bounds ns;
        if (s.own.is_collective[row]) {
            ns = collective_ns(&s, row, most_paid.before[collective], most_paid.of_all[collective]);
            collective++;
        } else {
            ns = s.own.is_send[row] && partner != NONE ? send_ns(&s, row, partner) : own_ns(&s, row);
        }
        /* Alone, a receive would also sit through the copy that the sender makes when it posts. */
        if (s.own.is_receive[row] && partner != NONE &&
            2 * s.moved.paid_in_posts_ns[row] < s.moved.paid_ns[row])
            ns.high += s.moved.paid_in_posts_ns[partner];
        alone_ns[row] = ns.low;
        alone_ns[count + row] = ns.best;
        alone_ns[2 * count + row] = ns.high;
    }
}
