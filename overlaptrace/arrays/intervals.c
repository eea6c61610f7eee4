/* Sets of intervals: disjoint, in order, and none empty. */
#include "arrays/intervals.h"

/* Of intervals in order of start. */
KERNEL(interval_union)
{
    COLUMN(int64_t, given, start);
    COLUMN(int64_t, given, end);
    OUTPUT(int64_t, start, LENGTH(given_start));
    OUTPUT(int64_t, end, LENGTH(given_start));
    int64_t count = 0;
    FOR (row, LENGTH(given_start)) {
        if (given_end[row] <= given_start[row])
            continue;
        if (count && given_start[row] <= end[count - 1]) {
            end[count - 1] = most(end[count - 1], given_end[row]);
        } else {
            start[count] = given_start[row];
            end[count++] = given_end[row];
        }
    }
    RESIZE(start, count);
    RESIZE(end, count);
}

/* The parts of any intervals that lie in a set. */
KERNEL(interval_parts)
{
    INTERVALS(set);
    COLUMN(int64_t, given, start);
    COLUMN(int64_t, given, end);
    int64_t count = 0, room = LENGTH(given_start) + set.count;
    OUTPUT(int64_t, owner, room);
    OUTPUT(int64_t, start, room);
    OUTPUT(int64_t, end, room);
    FOR (row, LENGTH(given_start)) {
        if (given_end[row] <= given_start[row])
            continue;
        int64_t at = first_ending_after(&set, given_start[row]);
        for (; at < set.count && set.start[at] < given_end[row]; at++, count++) {
            if (count == room) {
                room *= 2;
                RESIZE(owner, room);
                RESIZE(start, room);
                RESIZE(end, room);
            }
            owner[count] = row;
            start[count] = most(given_start[row], set.start[at]);
            end[count] = least(given_end[row], set.end[at]);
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
    OUTPUT(int64_t, time, LENGTH(start));
    FOR (row, LENGTH(start))
        time[row] = time_within(&set, start[row], end[row]);
}
