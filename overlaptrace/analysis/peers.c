#include "trace/tables.h"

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
        /* A probe ends after what it found, even where no message has told the clocks so. */
        post = kind == KIND_PROBE ? least(post, operations.complete_ns[row]) : post;
        /* The polls before a probe that succeeds were waiting for its message. */
        bool in_time = (other[row] != NONE) & ((post > operations.post_ns[row]) | (kind == KIND_PROBE)) &
                       (post <= operations.complete_ns[row]) & !is_buffered[operations.function[row]];
        partner[row] = kind == KIND_SEND || kind == KIND_RECEIVE ? other[row] : NONE;
        awaited[row] = in_time ? other[row] : NONE;
        delay_ns[row] = in_time ? post - operations.post_ns[row] : 0;
    }
}
