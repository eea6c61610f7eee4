#include "arrays/axis.h"
#include "arrays/intervals.h"
#include "trace/tables.h"

/* The poll that follows an empty one, if no gap on the way is longer than `allowed`, or else NONE. The loop
 * may make a few local calls too, as a binding does to clear a status. */
static inline int64_t next_spin(const struct calls *calls, int64_t poll, int64_t since, int64_t allowed)
{
    for (int64_t first = since, next = poll + 1; next < calls->rows && calls->lane[next] == calls->lane[poll];
         since = calls->end_ns[next++]) {
        if (calls->start_ns[next] - since > allowed || since - first > allowed)
            return NONE;
        if (calls->role[next] != CALL_LOCAL)
            return calls->role[next] >= CALL_TEST ? next : NONE;
    }
    return NONE;
}

/* Each call's time on the axis. Folded polls are packed, with their spinning, at the end of the time that
 * they span, and rows that overlap lie one after another up to their last end. */
KERNEL(lay_out_calls)
{
    READ(axis);
    READ(calls);
    /* The gap between two polls is spinning if it is short for its site, or beside the poll before it. */
    INPUT(int64_t, spin_ns); /* for NONE, and then for each site */
    SCALAR(double, share_of_poll);
    SCALAR(int64_t, longest_spin_ns);
    int64_t count = calls.rows;
    UNSET_OUTPUT(int64_t, start, count);
    UNSET_OUTPUT(int64_t, end, count);
    for (int64_t first = 0, last; first < count; first = last + 1) {
        int64_t reach = calls.end_ns[first];
        for (last = first; last + 1 < count && calls.lane[last + 1] == calls.lane[first] &&
                           calls.start_ns[last + 1] < reach;)
            reach = most(reach, calls.end_ns[++last]);
        for (int64_t call = last, until = reach; call >= first; call--) {
            int64_t length = calls.busy_ns[call] + calls.spin_ns[call];
            int64_t from = most(until - length, calls.start_ns[first]);
            start[call] = on_axis(axis, calls.rank[call], from);
            end[call] = on_axis(axis, calls.rank[call], most(until, from));
            until -= length;
        }
        if (!calls.empty[last])
            continue;
        int64_t allowed =
            clamp(share_of_poll * calls.longest_ns[last], spin_ns[calls.site[last] + 1], longest_spin_ns);
        int64_t next = next_spin(&calls, last, reach, allowed);
        if (next == NONE)
            continue;
        /* The poll takes the time of those local calls. */
        end[last] += calls.start_ns[next] - reach;
        for (; last + 1 < next; last++)
            start[last + 1] = end[last + 1] = end[last];
    }
}

/* The wanted calls' time in a set. They come in order of start, and where they overlap the earlier keeps it.
 */
KERNEL(calls_within)
{
    INTERVALS(set);
    INPUTS(given, int32_t *call; int64_t *start, *end);
    INPUT(bool, wanted); /* by call */
    int64_t room = given.rows + set.count, count = 0, reach = INT64_MIN, at = 0;
    UNSET_OUTPUT(int32_t, row, room);
    UNSET_OUTPUT(int32_t, call, room);
    UNSET_OUTPUT(int64_t, start, room);
    UNSET_OUTPUT(int64_t, end, room);
    FOR (own, given.rows) {
        if (!wanted[given.call[own]])
            continue;
        int64_t from = most(given.start[own], reach), to = given.end[own];
        reach = most(reach, to);
        while (at < set.count && set.end[at] <= from)
            at++;
        for (int64_t part = at; from < to && part < set.count && set.start[part] < to; part++) {
            row[count] = own;
            call[count] = given.call[own];
            start[count] = most(from, set.start[part]);
            end[count++] = least(to, set.end[part]);
        }
    }
    RESIZE(row, count);
    RESIZE(call, count);
    RESIZE(start, count);
    RESIZE(end, count);
}

/* For each poll that found nothing: its thread's next wait or poll that did, or itself. */
KERNEL(ends_of_polls)
{
    READ(calls);
    READ(operations);
    int64_t count = calls.rows, found = 0, next = NONE;
    SCRATCH(bool, completes, count + 1);
    FOR (operation, operations.rows)
        completes[operations.complete_call[operation] + 1] = true;
    FOR (call, count)
        found += calls.empty[call];
    UNSET_OUTPUT(int64_t, polls, found);
    UNSET_OUTPUT(int64_t, following, found);
    for (int64_t call = count - 1; found; call--) {
        next = completes[call + 1] && calls.role[call] >= CALL_WAIT ? call : next;
        if (calls.empty[call]) {
            polls[--found] = call;
            following[found] = next != NONE && calls.lane[next] == calls.lane[call] ? next : call;
        }
    }
}
