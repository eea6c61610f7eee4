/* Shares time out among the intervals that hold it, by their weights. Time is divided by the weight that
 * holds it and summed along the axis; an interval's share is the rise of that sum over it. */
#include "arrays/intervals.h"
#include "arrays/order.h"

/* An edge's code is twice its claim, plus 1 for an end. */
KERNEL(claim_edges)
{
    INPUT(int64_t, start);
    INPUT(int64_t, end);
    INPUT(int64_t, weight);
    UNSET_SCRATCH(struct timed, sorted, 2 * LENGTH(start));
    UNSET_SCRATCH(struct timed, spare, LENGTH(start) + 1);
    int64_t count = 0, load = 0, stretches = 0;
    FOR (claim, LENGTH(start)) {
        if (end[claim] > start[claim] && weight[claim] > 0) {
            sorted[count++] = (struct timed){start[claim], 2 * claim};
            sorted[count++] = (struct timed){end[claim], 2 * claim + 1};
        }
    }
    sort_by_time(sorted, count, spare);

    UNSET_COLUMN(int64_t, edges, time, count);
    UNSET_COLUMN(int32_t, edges, code, count);
    UNSET_COLUMN(double, edges, rate, count); /* one over the weight that holds the time up to the next */
    UNSET_COLUMN(int64_t, held, start, count / 2);
    UNSET_COLUMN(int64_t, held, end, count / 2);
    FOR (at, count) {
        int64_t time = edges_time[at] = sorted[at].time, code = edges_code[at] = sorted[at].code;
        if (!load && !(stretches && held_end[stretches - 1] == time))
            held_start[stretches++] = time;
        load += code & 1 ? -weight[code / 2] : weight[code / 2];
        edges_rate[at] = load > 0 ? 1.0 / load : 0;
        held_end[stretches - 1] = time;
    }
    RESIZE_COLUMN(held, start, stretches);
    RESIZE_COLUMN(held, end, stretches);
}

enum { KINDS_OF_TIME = 4 };
typedef double sums __attribute__((vector_size(KINDS_OF_TIME * sizeof(double)), aligned(8)));

/* Each owner's part of each kind of time. */
KERNEL(claim_shares)
{
    INTERVALS(time);
    INPUT(int8_t, kind); /* of each interval, or none at all if there is one kind */
    COLUMN(int64_t, edges, time);
    COLUMN(int32_t, edges, code);
    COLUMN(double, edges, rate);
    COLUMN(int32_t, claims, owner);
    COLUMN(int64_t, claims, weight);
    SCALAR(int64_t, owners);
    int64_t kinds = LENGTH(kind) ? KINDS_OF_TIME : 1, piece = 0;
    OUTPUT(double, share, kinds *owners);
    /* A claim's part is the sum at its end less that at its start. Few are open at once, so theirs are
     * reused. */
    UNSET_SCRATCH(sums, at_start, LENGTH(claims_owner));
    UNSET_SCRATCH(int32_t, slot_of, LENGTH(claims_owner));
    UNSET_SCRATCH(int32_t, free_slots, LENGTH(claims_owner));
    int64_t slots = 0, unused = 0;
    static const sums UNIT[KINDS_OF_TIME] = {{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}};

    sums sum = {0};
    FOR (at, LENGTH(edges_time)) {
        int64_t now = edges_time[at], claim = edges_code[at] >> 1;
        double rate = at ? edges_rate[at - 1] : 0;
        if (!rate) { /* the sum starts anew, so no rounding passes from one rank to the next */
            sum = (sums){0};
            while (piece < time.count && time.end[piece] <= now)
                piece++;
        }
        for (; rate && piece < time.count && time.start[piece] < now; piece++) {
            int64_t length = least(time.end[piece], now) - most(time.start[piece], edges_time[at - 1]);
            sum += UNIT[kinds > 1 ? kind[piece] : 0] * (length * rate);
            if (time.end[piece] > now)
                break;
        }
        if (!(edges_code[at] & 1)) {
            at_start[slot_of[claim] = unused ? free_slots[--unused] : slots++] = sum;
            continue;
        }
        sums part = (sum - at_start[free_slots[unused++] = slot_of[claim]]) * (double)claims_weight[claim];
        FOR (own, kinds)
            share[own * owners + claims_owner[claim]] += part[own];
    }
}

/* For some stretches of a claim's time, how much of a set they hold for each unit of weight. */
KERNEL(claim_rises)
{
    MEASURED_INTERVALS(time);
    COLUMN(int64_t, edges, time);
    COLUMN(double, edges, rate);
    INPUT(int64_t, start);
    INPUT(int64_t, end);
    UNSET_OUTPUT(double, rise, LENGTH(start));
    /* The sums are worked out only as far as they are asked for, and anew where the questions leap. */
    UNSET_SCRATCH(double, sum, LENGTH(edges_time));
    int64_t first = 0, last = NONE, edge = 0, count = LENGTH(edges_time);
    FOR (row, LENGTH(start)) {
        int64_t from = count_up_to(edges_time, count, start[row], edge) - 1;
        int64_t to = (edge = count_up_to(edges_time, count, end[row], from + 1)) - 1;
        if (from < first || from > last)
            sum[first = last = from] = 0;
        for (int64_t reached = time_before(&time, edges_time[last]); last < to; last++) {
            int64_t before = reached;
            reached = time_before(&time, edges_time[last + 1]);
            sum[last + 1] = sum[last] + (reached - before) * edges_rate[last];
        }
        int64_t passed = time_before(&time, start[row]) - time_before(&time, edges_time[from]);
        rise[row] = sum[to] - sum[from] - passed * edges_rate[from];
    }
}
