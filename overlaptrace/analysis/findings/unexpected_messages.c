#include "native/kernel.h"

/* Receives come in the order of their posts. `place` is that of each one's own message in the order of
 * arrival, or NONE if it takes none from the queue. `passed` is how many of the first `reach` are then still
 * there. */
KERNEL(passed_over)
{
    INPUT(int64_t, place);
    INPUT(int64_t, reach);
    SCALAR(int64_t, messages);
    UNSET_OUTPUT(int64_t, passed, LENGTH(place));
    SCRATCH(int32_t, taken, messages + 1); /* a Fenwick tree */
    FOR (row, LENGTH(place)) {
        passed[row] = reach[row];
        for (int64_t at = reach[row]; at > 0; at &= at - 1)
            passed[row] -= taken[at];
        for (int64_t at = place[row] + 1; at > 0 && at <= messages; at += at & -at)
            taken[at]++;
    }
}
