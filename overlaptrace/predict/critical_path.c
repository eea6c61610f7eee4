#include "native/kernel.h"

/* Backwards from the step `last`. Where a step waited, the path goes on at what it waited for: the end of the
 * step that it was `held_by`, or the start of the one that `released` it. Gives two pieces for each turn: the
 * gap before a step, and the inside of the step before that gap. A last piece is the gap before the first. */
KERNEL(critical_path)
{
    INPUTS(steps, int64_t *lane, *start, *end);
    INPUT(int64_t, held_by);
    INPUT(int64_t, released);
    SCALAR(int64_t, last);
    SCRATCH(bool, visited, steps.rows);
    OUTPUT(int64_t, step, 2 * steps.rows + 1);
    OUTPUT(int64_t, end, LENGTH(step));
    int64_t count = 0;
    for (int64_t at = last;;) {
        step[count] = at;
        end[count++] = steps.start[at];
        int64_t earlier =
            held_by[at] == NONE && at && steps.lane[at - 1] == steps.lane[at] ? at - 1 : held_by[at];
        if (earlier == NONE || visited[at])
            break;
        visited[at] = true;
        step[count] = earlier;
        end[count++] = steps.end[earlier];
        at = released[earlier] == NONE ? earlier : released[earlier];
    }
    RESIZE(step, count);
    RESIZE(end, count);
}
