#include "trace/codes.h"

/* The calls that a rank's loops are told by: no polls, since their number is chance. */
KERNEL(communicating_calls)
{
    COLUMN(int32_t, calls, rank);
    COLUMN(int32_t, calls, lane);
    COLUMN(int32_t, calls, site);
    COLUMN(int16_t, calls, function);
    COLUMN(int8_t, calls, role);
    COLUMN(int64_t, calls, start_ns);
    COLUMN(int64_t, calls, end_ns);
    COLUMN(int32_t, operations, post_call);
    COLUMN(int32_t, operations, peer);
    COLUMN(int64_t, operations, bytes);
    INPUT(int64_t, same_as); /* for NONE, and then for each site */
    SCALAR(int64_t, functions);
    SCALAR(int64_t, start_ns);
    SCALAR(int64_t, end_ns);
    int64_t total = LENGTH(calls_rank), count = 0;
    UNSET_COLUMN(int32_t, kept, rank, total);
    UNSET_COLUMN(int32_t, kept, lane, total);
    UNSET_COLUMN(int64_t, kept, key, total);
    UNSET_COLUMN(int8_t, kept, role, total);
    UNSET_COLUMN(int64_t, kept, start_ns, total);
    UNSET_COLUMN(int64_t, kept, end_ns, total);
    UNSET_COLUMN(int32_t, kept, peer, total);
    UNSET_COLUMN(int64_t, kept, size, total);
    SCRATCH(int32_t, last_posted, total); /* one more than the operation */
    FOR (operation, LENGTH(operations_post_call))
        last_posted[operations_post_call[operation]] = operation + 1;
    FOR (call, total) {
        if (calls_role[call] < CALL_IO || calls_role[call] > CALL_WAIT || calls_start_ns[call] < start_ns ||
            calls_start_ns[call] >= end_ns)
            continue;
        int64_t operation = last_posted[call] - 1;
        kept_rank[count] = calls_rank[call];
        kept_lane[count] = calls_lane[call];
        kept_key[count] = same_as[calls_site[call] + 1] * functions + calls_function[call];
        kept_role[count] = calls_role[call];
        kept_start_ns[count] = calls_start_ns[call];
        kept_end_ns[count] = calls_end_ns[call];
        kept_peer[count] = operation == NONE ? NONE : operations_peer[operation];
        kept_size[count++] = operation == NONE ? NONE : operations_bytes[operation];
    }
    OUTPUT(int64_t, kept_count, 1);
    *kept_count = count;
}
