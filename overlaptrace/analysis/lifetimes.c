#include "arrays/axis.h"
#include "trace/codes.h"

KERNEL(operation_lifetimes)
{
    AXIS(axis);
    COLUMN(int32_t, operations, rank);
    COLUMN(int8_t, operations, kind);
    COLUMN(int8_t, operations, state);
    COLUMN(int32_t, operations, post_call);
    COLUMN(int32_t, operations, complete_call);
    COLUMN(int64_t, operations, post_ns);
    COLUMN(int64_t, operations, complete_ns);
    COLUMN(int64_t, operations, bytes);
    COLUMN(int64_t, operations, bytes_received);
    COLUMN(int32_t, operations, partner);
    COLUMN(int64_t, activity, call_start);
    COLUMN(int64_t, activity, call_end);
    COLUMN(int32_t, peers, awaited);
    COLUMN(int64_t, peers, delay_ns);
    SCALAR(int64_t, large_bytes);
    SCALAR(int64_t, lasting_operations);
    SCALAR(int64_t, lasting_bytes);
    int64_t count = LENGTH(operations_rank);
    UNSET_OUTPUT(int64_t, size, count);
    UNSET_OUTPUT(int8_t, size_class, count);
    UNSET_OUTPUT(int32_t, awaited, count);
    UNSET_OUTPUT(int64_t, post, count);
    UNSET_OUTPUT(int64_t, posted, count);
    UNSET_OUTPUT(int64_t, peer_post, count);
    UNSET_OUTPUT(int64_t, ready, count);
    UNSET_OUTPUT(int64_t, last_call, count);
    UNSET_OUTPUT(bool, is_lasting, count);
    UNSET_OUTPUT(int64_t, complete, count);
    FOR (row, count) {
        int kind = operations_kind[row];
        int64_t bytes = kind == KIND_PROBE ? 0 : most(operations_bytes[row], operations_bytes_received[row]);
        int64_t start = on_axis(axis, operations_rank[row], operations_post_ns[row]);
        int64_t end = on_axis(axis, operations_rank[row], operations_complete_ns[row]);
        int64_t call = operations_complete_call[row], met = start + most(peers_delay_ns[row], 0);
        size[row] = bytes;
        size_class[row] = bytes > 0 ? (65 - __builtin_clzll(bytes)) / 2 : 0;
        post[row] = start;
        complete[row] = end;
        posted[row] = least(activity_call_end[operations_post_call[row]], end);
        last_call[row] = call == NONE ? end : clamp(activity_call_start[call], start, end);
        peer_post[row] = start + peers_delay_ns[row];
        int64_t later = row + lasting_operations + bytes / lasting_bytes;
        is_lasting[row] = later < count && operations_rank[later] == operations_rank[row] &&
                          operations_post_ns[later] > operations_post_ns[row] &&
                          operations_post_ns[later] - operations_post_ns[row] < last_call[row] - start;
        /* A small send is usually buffered. It held its call up only if that ended soon after the receive
         * came. */
        bool unheld = (kind == KIND_SEND) & (bytes < large_bytes) & (end - met > met - last_call[row]);
        bool never_met =
            operations_state[row] == STATE_PENDING && operations_partner[row] == NONE && kind <= KIND_PROBE;
        awaited[row] = unheld ? NONE : peers_awaited[row];
        ready[row] = never_met ? end : unheld ? start : met;
    }
}
