#include "arrays/intervals.h"
#include "trace/codes.h"

/* For each of these operations: the Test with the most CPU time in its lifetime on its thread, or NONE. */
KERNEL(longest_tests)
{
    COLUMN(int32_t, calls, lane);
    COLUMN(int8_t, calls, role);
    COLUMN(int64_t, calls, cpu_ns);
    COLUMN(int64_t, calls, longest_ns);
    COLUMN(int32_t, operations, post_call);
    COLUMN(int32_t, operations, complete_call);
    INPUT(int64_t, by_completion); /* the operations, in order of their completing calls */
    UNSET_OUTPUT(int32_t, longest, LENGTH(operations_post_call));
    FOR (row, LENGTH(longest))
        longest[row] = NONE;
    /* The Tests so far that no later one has outlasted, so each is the longest since the one before it. */
    UNSET_SCRATCH(int64_t, tests, LENGTH(calls_role));
    UNSET_SCRATCH(int64_t, took, LENGTH(calls_role));
    int64_t count = 0, call = 0;
    FOR (turn, LENGTH(by_completion)) {
        int64_t row = by_completion[turn], first = operations_post_call[row],
                last = operations_complete_call[row];
        for (; call <= last; call++) {
            if (calls_role[call] != CALL_TEST)
                continue;
            int64_t ns = calls_cpu_ns[call] != NONE ? calls_cpu_ns[call] : calls_longest_ns[call];
            while (count && took[count - 1] <= ns)
                count--;
            tests[count] = call;
            took[count++] = ns;
        }
        int64_t at = count_up_to(tests, count, first - 1, count);
        if (last > first && calls_lane[last] == calls_lane[first] && at < count)
            longest[row] = tests[at];
    }
}
