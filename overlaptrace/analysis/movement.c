#include "analysis/evidence.h"

#include <math.h>

/* For each of these operations: the Test with the most CPU time in its lifetime on its thread, or NONE. */
KERNEL(longest_tests)
{
    READ(calls);
    READ(operations);
    INPUT(int64_t, by_completion); /* the operations, in order of their completing calls */
    UNSET_OUTPUT(int32_t, longest, operations.rows);
    FOR (row, operations.rows)
        longest[row] = NONE;
    /* The Tests so far that no later one has outlasted, so each is the longest since the one before it. */
    UNSET_SCRATCH(int64_t, tests, calls.rows);
    int64_t count = 0, call = 0;
    FOR (turn, LENGTH(by_completion)) {
        int64_t row = by_completion[turn], first = operations.post_call[row],
                last = operations.complete_call[row];
        for (; call <= last; call++) {
            if (calls.role[call] != CALL_TEST)
                continue;
            while (count && cpu_time(&calls, tests[count - 1]) <= cpu_time(&calls, call))
                count--;
            tests[count++] = call;
        }
        int64_t at = count_up_to(tests, count, first - 1, count);
        if (last > first && calls.lane[last] == calls.lane[first] && at < count)
            longest[row] = tests[at];
    }
}

/* When each operation's bytes can have moved, and the work that lay beside them. */
KERNEL(windows_of_work)
{
    READ(thresholds);
    READ(lifetimes);
    READ(landed);
    INPUTS(link, bool *through_kernel; double *volume, *link_ns);
    MEASURED_INTERVALS(work);
    MEASURED_INTERVALS(transfer);
    MEASURED_INTERVALS(in_tests);
    UNSET_OUTPUTS(moving, lifetimes.rows, int64_t *began, *done, *work_end; double *least_transfer_ns);
    OUTPUTS(windows, lifetimes.rows, int64_t *window_ns; bool *polled, *has_window, *offered_window);
    FOR (row, lifetimes.rows) {
        int64_t post = lifetimes.post[row], posted = lifetimes.posted[row],
                complete = lifetimes.complete[row];
        bool is_seen = landed.observed[row] && landed.end_to_end[row];
        int64_t done = moving.done[row] = is_seen ? clamp(landed.end[row], posted, complete) : complete;
        moving.began[row] = is_seen && !link.through_kernel[row] ? landed.start[row] : post;
        moving.least_transfer_ns[row] =
            !link.through_kernel[row] ? link.volume[row] / thresholds.QUICK_COPY
            : isnan(link.link_ns[row])
                ? link.volume[row] / thresholds.SLOWEST_SOCKET_COPY + thresholds.SOCKET_CALL_NS
                : link.link_ns[row] / 2;
        moving.work_end[row] = post;
        int64_t offered = time_within(&work, post, complete);
        if (!offered)
            continue;
        moving.work_end[row] = end_of_bulk(&work, post, done, thresholds.BULK_OF_WORK);
        double smallest = thresholds.SMALLEST_WINDOW * time_within(&transfer, post, complete);
        smallest = smallest < 1                           ? 1
                   : smallest > thresholds.SURE_WINDOW_NS ? thresholds.SURE_WINDOW_NS
                                                          : smallest;
        windows.window_ns[row] = time_within(&work, lifetimes.ready[row], done);
        windows.has_window[row] = windows.window_ns[row] >= smallest;
        windows.offered_window[row] = offered >= smallest;
        windows.polled[row] =
            time_within(&in_tests, most(lifetimes.ready[row], posted), moving.work_end[row]) > 0;
    }
}
