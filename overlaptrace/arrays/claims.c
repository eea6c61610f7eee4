/* Shares time out among the intervals that hold it, by their weights. Time is divided by the weight that
 * holds it and summed along the axis; an interval's share is the rise of that sum over it. */
#include "arrays/intervals.h"

#include <string.h>

struct edge {
    int64_t time;
    int64_t code; /* twice the claim, plus 1 for its end */
};

enum { SHORT_RUN = 32 };

/* A stable merge sort that moves only what is out of place. */
static void sort_edges(struct edge *edges, int64_t count, struct edge *spare)
{
    if (count <= SHORT_RUN) {
        for (int64_t next = 1; next < count; next++) {
            struct edge moved = edges[next];
            int64_t at = next;
            for (; at && edges[at - 1].time > moved.time; at--)
                edges[at] = edges[at - 1];
            edges[at] = moved;
        }
        return;
    }
    int64_t right = count / 2, left = right;
    sort_edges(edges, right, spare);
    sort_edges(edges + right, count - right, spare);
    while (left && edges[left - 1].time > edges[right].time)
        left--;
    int64_t waiting = right - left;
    memcpy(spare, edges + left, waiting * sizeof *edges);
    for (int64_t taken = 0; taken < waiting; left++)
        edges[left] =
            right < count && edges[right].time < spare[taken].time ? edges[right++] : spare[taken++];
}

KERNEL(claim_edges)
{
    INPUT(int64_t, start);
    INPUT(int64_t, end);
    INPUT(int64_t, weight);
    SCRATCH(struct edge, sorted, 2 * LENGTH(start));
    SCRATCH(struct edge, spare, LENGTH(start) + 1);
    int64_t count = 0, load = 0, stretches = 0;
    FOR (claim, LENGTH(start)) {
        if (end[claim] > start[claim] && weight[claim] > 0) {
            sorted[count++] = (struct edge){start[claim], 2 * claim};
            sorted[count++] = (struct edge){end[claim], 2 * claim + 1};
        }
    }
    sort_edges(sorted, count, spare);

    OUTPUT_COLUMN(int64_t, edges, time, count);
    OUTPUT_COLUMN(int32_t, edges, code, count);
    OUTPUT_COLUMN(double, edges, rate, count); /* one over the weight that holds the time up to the next */
    OUTPUT_COLUMN(int64_t, held, start, count / 2);
    OUTPUT_COLUMN(int64_t, held, end, count / 2);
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

KERNEL(claim_shares)
{
    INTERVALS(time);
    COLUMN(int64_t, edges, time);
    COLUMN(int32_t, edges, code);
    COLUMN(double, edges, rate);
    COLUMN(int64_t, claims, owner);
    COLUMN(int64_t, claims, weight);
    INPUT(int64_t, after); /* for each owner, or none at all */
    SCALAR(int64_t, owners);
    OUTPUT(double, share, owners);
    SCRATCH(double, at_start, LENGTH(claims_owner));
    SCRATCH(int64_t, began, LENGTH(after) ? LENGTH(claims_owner) : 0);
    SCRATCH(double, sums, LENGTH(after) ? LENGTH(edges_time) : 0);

    /* The sum starts anew wherever nothing is held, so no rounding passes from one rank to the next. */
    double sum = 0;
    int64_t piece = 0, passed = 0, reached = 0;
    FOR (at, LENGTH(edges_time)) {
        int64_t now = edges_time[at], claim = edges_code[at] / 2, before = reached;
        for (; piece < time.count && time.end[piece] <= now; piece++)
            passed += time.end[piece] - time.start[piece];
        reached = passed + (piece < time.count ? most(now - time.start[piece], 0) : 0);
        double rate = at ? edges_rate[at - 1] : 0;
        sum = rate ? sum + (reached - before) * rate : 0;
        if (LENGTH(after))
            sums[at] = sum;
        if (!(edges_code[at] & 1)) {
            at_start[claim] = sum;
            if (LENGTH(after))
                began[claim] = now;
            continue;
        }
        int64_t owner = claims_owner[claim];
        double from = at_start[claim];
        if (LENGTH(after) && after[owner] >= now)
            continue;
        if (LENGTH(after) && after[owner] > began[claim]) {
            int64_t inside = count_up_to(edges_time, at, after[owner], at) - 1;
            from = sums[inside];
            time.last_found = piece;
            for (int64_t own = first_ending_after(&time, edges_time[inside]);
                 own < time.count && time.start[own] < after[owner]; own++)
                from += (least(time.end[own], after[owner]) - most(time.start[own], edges_time[inside])) *
                        edges_rate[inside];
        }
        share[owner] += (sum - from) * claims_weight[claim];
    }
}
