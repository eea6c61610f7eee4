/* Sets of intervals: disjoint, in order, and none empty. */
#include "arrays/intervals.h"
#include "arrays/axis.h"

/* Of intervals in order of start. */
KERNEL(interval_union)
{
    INPUTS(given, int64_t *start, *end);
    UNSET_OUTPUT(int64_t, start, given.rows);
    UNSET_OUTPUT(int64_t, end, given.rows);
    int64_t count = 0;
    FOR (row, given.rows) {
        if (given.end[row] <= given.start[row])
            continue;
        if (count && given.start[row] <= end[count - 1]) {
            end[count - 1] = most(end[count - 1], given.end[row]);
        } else {
            start[count] = given.start[row];
            end[count++] = given.end[row];
        }
    }
    RESIZE(start, count);
    RESIZE(end, count);
}

/* The parts of any intervals that lie in a set. */
KERNEL(interval_parts)
{
    INTERVALS(set);
    INPUTS(given, int64_t *start, *end);
    int64_t count = 0, room = given.rows + set.count;
    UNSET_OUTPUT(int64_t, owner, room);
    UNSET_OUTPUT(int64_t, start, room);
    UNSET_OUTPUT(int64_t, end, room);
    FOR (row, given.rows) {
        if (given.end[row] <= given.start[row])
            continue;
        int64_t at = first_ending_after(&set, given.start[row]);
        for (; at < set.count && set.start[at] < given.end[row]; at++, count++) {
            if (count == room) {
                room *= 2;
                RESIZE(owner, room);
                RESIZE(start, room);
                RESIZE(end, room);
            }
            owner[count] = row;
            start[count] = most(given.start[row], set.start[at]);
            end[count] = least(given.end[row], set.end[at]);
        }
    }
    RESIZE(owner, count);
    RESIZE(start, count);
    RESIZE(end, count);
}

KERNEL(interval_time_within)
{
    MEASURED_INTERVALS(set);
    INPUT(int64_t, start);
    INPUT(int64_t, end);
    UNSET_OUTPUT(int64_t, time, LENGTH(start));
    FOR (row, LENGTH(start))
        time[row] = time_within(&set, start[row], end[row]);
}

/* For each range of ordered values, the first position in it with a value above the limit, or its end. */
KERNEL(search_ranges)
{
    INPUT(int64_t, values);
    INPUT(int64_t, first);
    INPUT(int64_t, end);
    INPUT(int64_t, limit);
    OUTPUT(int64_t, found, LENGTH(first));
    FOR (range, LENGTH(first))
        found[range] =
            first[range] + count_up_to(&values[first[range]], end[range] - first[range], limit[range], 0);
}

KERNEL(interval_end_of_bulk)
{
    MEASURED_INTERVALS(set);
    INPUT(int64_t, start);
    INPUT(int64_t, end);
    SCALAR(double, share);
    UNSET_OUTPUT(int64_t, over, LENGTH(start));
    FOR (row, LENGTH(start))
        over[row] = end_of_bulk(&set, start[row], end[row], share);
}

KERNEL(axis_times)
{
    READ(axis);
    INPUT(int32_t, rank);
    INPUT(int64_t, time_ns);
    UNSET_OUTPUT(int64_t, time, LENGTH(rank));
    FOR (row, LENGTH(rank))
        time[row] = on_axis(axis, rank[row], time_ns[row]);
}

KERNEL(axis_table)
{
    READ(axis);
    INPUT(int32_t, ranks);
    INPUTS(given, int64_t *start, *end);
    UNSET_OUTPUTS(table, given.rows, int32_t *rank; int64_t *start_ns, *end_ns);
    int64_t place = 0;
    FOR (row, given.rows) {
        if ((uint64_t)(given.start[row] - place * axis.span) >= (uint64_t)axis.span)
            place = clamp(given.start[row] / axis.span, 0, LENGTH(ranks) - 1);
        table.rank[row] = ranks[place];
        table.start_ns[row] = given.start[row] - place * axis.span + axis.first_ns;
        table.end_ns[row] = given.end[row] - place * axis.span + axis.first_ns;
    }
}

KERNEL(count_up_to_each)
{
    INPUT(int64_t, values);
    INPUT(int64_t, limits);
    UNSET_OUTPUT(int64_t, count, LENGTH(limits));
    int64_t found = 0;
    FOR (row, LENGTH(limits))
        count[row] = found = count_up_to(values, LENGTH(values), limits[row], found);
}

/* The sum of the values whose times lie in each interval. Some of those may be empty. */
KERNEL(sums_within)
{
    INTERVALS(set);
    INPUT(int64_t, time);
    INPUT(double, values);
    OUTPUT(double, sums, set.count);
    FOR (row, LENGTH(time)) {
        int64_t at = values[row] ? first_ending_after(&set, time[row]) : set.count;
        if (at < set.count && set.start[at] <= time[row])
            sums[at] += values[row];
    }
}

KERNEL(interval_lengths)
{
    INTERVALS(set);
    UNSET_OUTPUT(int64_t, before, set.count + 1);
    before[0] = 0;
    FOR (row, set.count)
        before[row + 1] = before[row] + set.end[row] - set.start[row];
}

KERNEL(interval_time_before)
{
    MEASURED_INTERVALS(set);
    INPUT(int64_t, time);
    UNSET_OUTPUT(int64_t, before, LENGTH(time));
    FOR (row, LENGTH(time))
        before[row] = time_before(&set, time[row]);
}

/* What a set has in common with another, or else what it has alone. */
KERNEL(interval_overlap)
{
    INTERVALS(set);
    INTERVALS(other);
    SCALAR(bool, outside);
    UNSET_OUTPUT(int64_t, start, set.count + other.count + 1);
    UNSET_OUTPUT(int64_t, end, set.count + other.count + 1);
    int64_t count = 0;
    /* Outside, the n-th part of the other is the gap before its n-th interval. */
    for (int64_t own = 0, part = 0; own < set.count && part < other.count + outside;) {
        int64_t from = !outside ? other.start[part] : part ? other.end[part - 1] : INT64_MIN;
        int64_t to = !outside ? other.end[part] : part < other.count ? other.start[part] : INT64_MAX;
        start[count] = most(set.start[own], from);
        end[count] = least(set.end[own], to);
        count += end[count] > start[count];
        part += to < set.end[own] ? 1 : (own++, 0);
    }
    RESIZE(start, count);
    RESIZE(end, count);
}

KERNEL(interval_merge)
{
    INTERVALS(set);
    INTERVALS(other);
    UNSET_OUTPUT(int64_t, start, set.count + other.count);
    UNSET_OUTPUT(int64_t, end, set.count + other.count);
    int64_t count = 0;
    for (int64_t own = 0, part = 0; own < set.count || part < other.count;) {
        bool is_own = part == other.count || (own < set.count && set.start[own] <= other.start[part]);
        int64_t from = is_own ? set.start[own] : other.start[part],
                to = is_own ? set.end[own++] : other.end[part++];
        if (count && from <= end[count - 1]) {
            end[count - 1] = most(end[count - 1], to);
        } else {
            start[count] = from;
            end[count++] = to;
        }
    }
    RESIZE(start, count);
    RESIZE(end, count);
}

KERNEL(latest_of_groups)
{
    INPUT(int64_t, group);
    INPUT(int64_t, time);
    int64_t groups = 0;
    FOR (row, LENGTH(group))
        groups = most(groups, group[row] + 1);
    OUTPUT(int64_t, latest, groups);
    FOR (row, LENGTH(group))
        latest[group[row]] = row;
    FOR (row, LENGTH(group))
        if (time[row] >= time[latest[group[row]]])
            latest[group[row]] = row;
}
