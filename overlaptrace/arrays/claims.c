/* Shares time out among the intervals that hold it, by their weights. Time is divided by the weight that
 * holds it and summed along the axis; an interval's share is the rise of that sum over it. */
#include "arrays/intervals.h"
#include "arrays/order.h"

TABLE(claims, int32_t *owner; int64_t *start, *end, *weight);
/* `code` is twice the claim, plus 1 for an end. `rate` is one over the weight that holds the time up to the
 * next. */
TABLE(edges, int64_t *time; int32_t *code; double *rate);

KERNEL(claim_edges)
{
    READ(claims);
    /* Each kind of edge is nearly in order by itself. */
    UNSET_SCRATCH(struct timed, starts, claims.rows + 1);
    UNSET_SCRATCH(struct timed, ends, claims.rows + 1);
    UNSET_SCRATCH(struct timed, spare, claims.rows / 2 + 1);
    int64_t count = 0, load = 0, stretches = 0, begun = 0;
    FOR (claim, claims.rows) {
        starts[count] = (struct timed){claims.start[claim], 2 * claim};
        ends[count] = (struct timed){claims.end[claim], 2 * claim + 1};
        count += claims.end[claim] > claims.start[claim] && claims.weight[claim] > 0;
    }
    sort_by_time(starts, count, spare);
    sort_by_time(ends, count, spare);
    starts[count].time = INT64_MAX;

    MAKE_UNSET(edges, 2 * count);
    UNSET_OUTPUTS(held, count, int64_t *start, *end);
    FOR (at, edges.rows) {
        struct timed next = starts[begun].time < ends[at - begun].time ? starts[begun++] : ends[at - begun];
        int64_t time = edges.time[at] = next.time, code = edges.code[at] = next.code;
        if (!load && !(stretches && held.end[stretches - 1] == time))
            held.start[stretches++] = time;
        load += code & 1 ? -claims.weight[code / 2] : claims.weight[code / 2];
        edges.rate[at] = load > 0 ? 1.0 / load : 0;
        held.end[stretches - 1] = time;
    }
    RESIZE_TABLE(held, stretches);
}

enum { KINDS_OF_TIME = 4 };
typedef double sums __attribute__((vector_size(KINDS_OF_TIME * sizeof(double)), aligned(8)));

/* Each owner's part of each kind of time. */
KERNEL(claim_shares)
{
    INTERVALS(time);
    INPUT(int8_t, kind); /* of each interval, or none at all if there is one kind */
    READ(edges);
    READ(claims);
    SCALAR(int64_t, owners);
    int64_t kinds = LENGTH(kind) ? KINDS_OF_TIME : 1, piece = 0;
    OUTPUT(double, share, kinds *owners);
    /* A claim's part is the sum at its end less that at its start. Few are open at once, so theirs are
     * reused. */
    UNSET_SCRATCH(sums, at_start, claims.rows);
    UNSET_SCRATCH(int32_t, slot_of, claims.rows);
    UNSET_SCRATCH(int32_t, free_slots, claims.rows);
    int64_t slots = 0, unused = 0;
    static const sums UNIT[KINDS_OF_TIME] = {{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}};

    sums sum = {0};
    FOR (at, edges.rows) {
        int64_t now = edges.time[at], claim = edges.code[at] >> 1;
        double rate = at ? edges.rate[at - 1] : 0;
        if (!rate) { /* the sum starts anew, so no rounding passes from one rank to the next */
            sum = (sums){0};
            while (piece < time.count && time.end[piece] <= now)
                piece++;
        }
        for (; rate && piece < time.count && time.start[piece] < now; piece++) {
            int64_t length = least(time.end[piece], now) - most(time.start[piece], edges.time[at - 1]);
            sum += UNIT[kinds > 1 ? kind[piece] : 0] * (length * rate);
            if (time.end[piece] > now)
                break;
        }
        if (!(edges.code[at] & 1)) {
            at_start[slot_of[claim] = unused ? free_slots[--unused] : slots++] = sum;
            continue;
        }
        sums part = (sum - at_start[free_slots[unused++] = slot_of[claim]]) * (double)claims.weight[claim];
        FOR (own, kinds)
            share[own * owners + claims.owner[claim]] += part[own];
    }
}

KERNEL(claim_shares_after)
{
    MEASURED_INTERVALS(time);
    READ(edges);
    READ(claims);
    INPUT(int64_t, after);
    INPUT(bool, wanted);
    OUTPUT(double, share, LENGTH(wanted));
    /* The sums are worked out only as far as they are asked for, and anew where the questions leap. */
    UNSET_SCRATCH(double, sum, edges.rows);
    int64_t first = 0, last = NONE, edge = 0;
    FOR (claim, claims.rows) {
        int64_t owner = claims.owner[claim], start = most(claims.start[claim], after[owner]);
        if (!wanted[owner] || start >= claims.end[claim])
            continue;
        int64_t from = edge = count_up_to(edges.time, edges.rows, start, edge) - 1;
        int64_t to = count_up_to(edges.time, edges.rows, claims.end[claim], from + 1) - 1;
        if (from < first || from > last)
            sum[first = last = from] = 0;
        for (; last < to; last++)
            sum[last + 1] =
                sum[last] + time_within(&time, edges.time[last], edges.time[last + 1]) * edges.rate[last];
        double passed = time_within(&time, edges.time[from], start) * edges.rate[from];
        share[owner] += (sum[to] - sum[from] - passed) * claims.weight[claim];
    }
}
