#include "native/kernel.h"
#include "predict/kinds.h"

/* How much the late rank gives. The waiters that came first are filled up first, until they meet it coming
 * down: so it is also the sum of what their waits exceed it by. */
static double meeting_level(const double *waited, int64_t count)
{
    for (double level = 0;;) {
        double sum = 0, takers = 0;
        FOR (row, count) {
            sum += waited[row] > level ? waited[row] : 0;
            takers += waited[row] > level;
        }
        if (!(sum / (takers + 1) > level))
            return level;
        level = sum / (takers + 1);
    }
}

/* Each wait has its `step`, the `late` step that ended it, and a number for that one's `arrival`. They are in
 * order of arrival and then of step. */
KERNEL(balance)
{
    INPUTS(waits, int64_t *arrival, *step, *late; double *ns);
    INPUTS(steps, int64_t *lane);
    INPUT(double, gap_ns);
    OUTPUT(double, balanced, LENGTH(gap_ns));
    SCRATCH(int64_t, step, waits.rows);
    SCRATCH(double, waited, waits.rows);
    FOR (row, LENGTH(gap_ns))
        balanced[row] = gap_ns[row];
    for (int64_t row = 0, late_before = NONE; row < waits.rows;) {
        int64_t count = 0, late = waits.late[row], arrival = waits.arrival[row];
        for (; row < waits.rows && waits.arrival[row] == arrival; row++) {
            if (!count || step[count - 1] != waits.step[row]) {
                step[count] = waits.step[row];
                waited[count++] = 0;
            }
            waited[count - 1] += waits.ns[row];
            late = least(late, waits.late[row]);
        }
        /* The nearest work goes first, and none from before the lane was last late. */
        double level = meeting_level(waited, count), taken = 0;
        for (int64_t at = late; at > late_before && steps.lane[at] == steps.lane[late] && taken < level;
             at--) {
            double part = smaller(balanced[at], level - taken);
            balanced[at] -= part;
            taken += part;
        }
        late_before = late;
        FOR (waiter, count)
            balanced[step[waiter]] += larger(0, waited[waiter] - level) * taken / larger(level, 1);
    }
}
