#include "analysis/evidence.h"

KERNEL(operation_lifetimes)
{
    READ(axis);
    READ(operations);
    READ(activity);
    READ(thresholds);
    INPUTS(peers, int32_t *awaited; int64_t *delay_ns);
    INPUT(bool, unbuffered);
    int64_t count = operations.rows;
    UNSET_OUTPUTS(own, count, int64_t *size, *post, *posted, *peer_post, *ready, *last_call, *complete;
                  int32_t *awaited; int8_t *size_class; bool *is_lasting);
    FOR (row, count) {
        int kind = operations.kind[row];
        int64_t bytes = kind == KIND_PROBE ? 0 : most(operations.bytes[row], operations.bytes_received[row]);
        int64_t start = on_axis(axis, operations.rank[row], operations.post_ns[row]);
        int64_t end = on_axis(axis, operations.rank[row], operations.complete_ns[row]);
        int64_t call = operations.complete_call[row], met = start + most(peers.delay_ns[row], 0);
        own.size[row] = bytes;
        own.size_class[row] = bytes > 0 ? (65 - __builtin_clzll(bytes)) / 2 : 0;
        own.post[row] = start;
        own.complete[row] = end;
        own.posted[row] = least(activity.call_end[operations.post_call[row]], end);
        own.last_call[row] = call == NONE ? end : clamp(activity.call_start[call], start, end);
        own.peer_post[row] = start + peers.delay_ns[row];
        int64_t later = row + thresholds.LASTING_OPERATIONS + bytes / thresholds.LASTING_BYTES;
        own.is_lasting[row] =
            later < count && operations.rank[later] == operations.rank[row] &&
            operations.post_ns[later] > operations.post_ns[row] &&
            operations.post_ns[later] - operations.post_ns[row] < own.last_call[row] - start;
        /* A small send is usually buffered. It held its call up only if that ended soon after the receive
         * came. */
        bool unheld = (kind == KIND_SEND) & (bytes < thresholds.LARGE_BYTES) & !unbuffered[row] &
                      (end - met > met - own.last_call[row]);
        bool never_met =
            operations.state[row] == STATE_PENDING && operations.partner[row] == NONE && kind <= KIND_PROBE;
        own.awaited[row] = unheld ? NONE : peers.awaited[row];
        own.ready[row] = never_met ? end : unheld ? start : met;
    }
}
