#include "trace/tables.h"

/* The calls that a rank's loops are told by: no polls, since their number is chance. */
KERNEL(communicating_calls)
{
    READ(calls);
    READ(operations);
    INPUT(int64_t, same_as); /* for NONE, and then for each site */
    SCALAR(int64_t, functions);
    SCALAR(int64_t, start_ns);
    SCALAR(int64_t, end_ns);
    int64_t total = calls.rows, count = 0;
    UNSET_OUTPUTS(kept, total, int32_t *rank, *lane, *peer; int64_t *key, *start_ns, *end_ns, *size;
                  int8_t *role);
    SCRATCH(int32_t, last_posted, total); /* one more than the operation */
    FOR (operation, operations.rows)
        last_posted[operations.post_call[operation]] = operation + 1;
    FOR (call, total) {
        if (calls.role[call] < CALL_IO || calls.role[call] > CALL_WAIT || calls.start_ns[call] < start_ns ||
            calls.start_ns[call] >= end_ns)
            continue;
        int64_t operation = last_posted[call] - 1;
        kept.rank[count] = calls.rank[call];
        kept.lane[count] = calls.lane[call];
        kept.key[count] = same_as[calls.site[call] + 1] * functions + calls.function[call];
        kept.role[count] = calls.role[call];
        kept.start_ns[count] = calls.start_ns[call];
        kept.end_ns[count] = calls.end_ns[call];
        kept.peer[count] = operation == NONE ? NONE : operations.peer[operation];
        kept.size[count++] = operation == NONE ? NONE : operations.bytes[operation];
    }
    RESIZE_TABLE(kept, count);
}
