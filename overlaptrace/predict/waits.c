/* Which peer each step waited for, at the recorded times or at those of a replay. */
#include "arrays/intervals.h"
#include "predict/kinds.h"

#include <math.h>

/* The steps of some kinds, to be found by rank and time. Those of a lane end in order. */
struct calls {
    const double *start;
    int64_t *step, *end;
    struct thread {
        int64_t first, count, last_found;
        struct thread *next; /* of its rank */
    } **threads;             /* for each rank */
};

static struct calls calls_of(struct kernel *kernel, unsigned kinds)
{
    COLUMN(double, times, start);
    COLUMN(double, times, end);
    COLUMN(int8_t, steps, kind);
    COLUMN(int64_t, steps, lane);
    COLUMN(int64_t, steps, rank);
    int64_t count = 0, ranks = 0;
    FOR (row, LENGTH(steps_rank))
        ranks = most(ranks, steps_rank[row] + 1);
    SCRATCH(int64_t, step, LENGTH(steps_kind));
    SCRATCH(int64_t, end, LENGTH(steps_kind));
    SCRATCH(struct thread, of_lane, steps_lane[LENGTH(steps_lane) - 1] + 1);
    SCRATCH(struct thread *, threads, ranks);
    FOR (row, LENGTH(steps_kind)) {
        if (!(kinds >> steps_kind[row] & 1))
            continue;
        struct thread *thread = &of_lane[steps_lane[row]];
        if (!thread->count++) {
            thread->first = count;
            thread->next = threads[steps_rank[row]];
            threads[steps_rank[row]] = thread;
        }
        step[count] = row;
        end[count++] = times_end[row];
    }
    return (struct calls){times_start, step, end, threads};
}

/* The rank's first to end after that time, or NONE. */
static int64_t next_call(const struct calls *calls, int64_t rank, double time)
{
    int64_t found = NONE;
    for (struct thread *thread = calls->threads[rank]; thread; thread = thread->next) {
        thread->last_found = count_up_to(calls->end + thread->first, thread->count, time, thread->last_found);
        int64_t at = thread->first + thread->last_found;
        if (thread->last_found < thread->count && (found == NONE || calls->end[at] <= calls->end[found]))
            found = at;
    }
    return found == NONE ? NONE : calls->step[found];
}

KERNEL(next_calls)
{
    SCALAR(uint32_t, kinds);
    INPUT(int64_t, rank);
    INPUT(double, time);
    struct calls calls = calls_of(kernel, kinds);
    OUTPUT(int64_t, found, LENGTH(rank));
    OUTPUT(double, in_call, LENGTH(rank));
    FOR (row, LENGTH(rank)) {
        found[row] = next_call(&calls, rank[row], time[row]);
        in_call[row] = found[row] == NONE ? INFINITY : larger(time[row], calls.start[found[row]]);
    }
}

/* The steps with which an operation, or the last of a collective's, gave its peers what they need. */
struct given {
    int32_t posted, served; /* `served` is its post too, unless they needed a later call */
};

static struct given *what_peers_got(struct kernel *kernel, const double *start, const double *end)
{
    COLUMN(int8_t, graph, role);
    COLUMN(int64_t, graph, needs);
    COLUMN(int64_t, graph, rank);
    COLUMN(int64_t, graph, post_step);
    COLUMN(int64_t, graph, complete_step);
    COLUMN(bool, protocols, needs_attention);
    struct calls waits = calls_of(kernel, 1 << WAIT | 1 << OPAQUE);
    SCRATCH(struct given, given, LENGTH(graph_role));
    FOR (row, LENGTH(graph_role)) {
        given[row].posted = given[row].served = graph_post_step[row];
        if (!protocols_needs_attention[row] || graph_complete_step[row] == NONE)
            continue;
        double since = start[graph_post_step[row]];
        if (graph_role[row] != COLLECTIVE)
            since = larger(since, start[graph_post_step[graph_needs[row]]]);
        int64_t step = next_call(&waits, graph_rank[row], since);
        /* One that completed before any wait was served by polls. */
        if (step != NONE && start[step] > since && start[step] < end[graph_complete_step[row]])
            given[row].served = step;
    }
    return given;
}

KERNEL(waits)
{
    COLUMN(double, times, start);
    COLUMN(double, times, end);
    COLUMN(int8_t, steps, kind);
    COLUMN(int8_t, graph, role);
    COLUMN(int64_t, graph, needs);
    COLUMN(int64_t, graph, collective);
    COLUMN(int64_t, graph, complete_step);
    COLUMN(bool, protocols, eager);
    const struct given *given = what_peers_got(kernel, times_start, times_end);
    SCRATCH(struct given, by_all, LENGTH(graph_role));
    for (int64_t row = LENGTH(graph_role); row--;) {
        if (graph_role[row] == COLLECTIVE)
            by_all[graph_collective[row]] = given[row];
    }
    FOR (row, LENGTH(graph_role)) {
        if (graph_role[row] != COLLECTIVE)
            continue;
        struct given *last = &by_all[graph_collective[row]];
        if (times_start[given[row].posted] > times_start[last->posted])
            last->posted = given[row].posted;
        if (times_start[given[row].served] > times_start[last->served])
            last->served = given[row].served;
    }

    OUTPUT(double, ready, LENGTH(graph_role));
    OUTPUT(int64_t, by_step, LENGTH(graph_role));
    OUTPUT(int64_t, last_operation, LENGTH(steps_kind));
    OUTPUT(double, until, LENGTH(steps_kind));
    FOR (step, LENGTH(steps_kind)) {
        last_operation[step] = NONE;
        until[step] = times_start[step];
    }
    FOR (row, LENGTH(graph_role)) {
        int64_t step = graph_complete_step[row], needs = graph_needs[row];
        ready[row] = -INFINITY;
        by_step[row] = NONE;
        if (step == NONE || needs == NONE || (graph_role[row] == SEND && protocols_eager[row]))
            continue;
        struct given peer = needs == EVERYONE ? by_all[graph_collective[row]] : given[needs];
        int64_t by = times_start[peer.served] < times_end[step] ? peer.served : peer.posted;
        if (times_start[by] >= times_end[step])
            continue;
        by_step[row] = by;
        ready[row] = times_start[by];
        if (steps_kind[step] != LOCAL &&
            (last_operation[step] == NONE || ready[row] >= ready[last_operation[step]])) {
            last_operation[step] = row;
            until[step] = larger(times_start[step], ready[row]);
        }
    }
}
