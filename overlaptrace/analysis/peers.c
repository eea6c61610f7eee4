#include "trace/tables.h"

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

KERNEL(awaited_peers)
{
    READ(operations);
    INPUT(int32_t, other);
    INPUT(int64_t, offered_ns);
    INPUT(bool, is_buffered); /* by function */
    UNSET_OUTPUT(int32_t, partner, LENGTH(other));
    UNSET_OUTPUT(int32_t, awaited, LENGTH(other));
    UNSET_OUTPUT(int64_t, delay_ns, LENGTH(other));
    FOR (row, LENGTH(other)) {
        int kind = operations.kind[row];
        int64_t post = other[row] == NONE ? 0 : offered_ns[other[row]];
        /* The polls before a probe that succeeds were waiting for its message. */
        bool in_time = (other[row] != NONE) & ((post > operations.post_ns[row]) | (kind == KIND_PROBE)) &
                       (post <= operations.complete_ns[row]) & !is_buffered[operations.function[row]];
        partner[row] = kind == KIND_SEND || kind == KIND_RECEIVE ? other[row] : NONE;
        awaited[row] = in_time ? other[row] : NONE;
        delay_ns[row] = in_time ? post - operations.post_ns[row] : 0;
    }
}
