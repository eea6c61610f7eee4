#include "arrays/intervals.h"
#include "trace/codes.h"

/* For each call: the latest `until` among the wanted operations that it waits for, and that operation, or
 * else 0 and NONE. A poll that found nothing waits for what its thread completes next, as far as that had
 * been posted. */
KERNEL(last_awaited)
{
    COLUMN(int8_t, calls, role);
    COLUMN(int64_t, lifetimes, post);
    INPUT(int32_t, waiting_call); /* by operation */
    INPUT(int64_t, call_end);
    INPUT(bool, moved_data); /* by call */
    INPUT(int64_t, polls);
    INPUT(int64_t, following);
    INPUT(bool, wanted);
    INPUT(int64_t, time);
    INPUT(int64_t, among_equals);
    int64_t calls = LENGTH(calls_role);
    OUTPUT(int64_t, until, calls);
    UNSET_OUTPUT(int32_t, operation, calls);
    /* A call's operations form a chain from the last posted, each with the latest of itself and those before.
     */
    UNSET_SCRATCH(int32_t, last, calls);
    UNSET_SCRATCH(int32_t, before, LENGTH(wanted));
    UNSET_SCRATCH(int32_t, latest, LENGTH(wanted));
    FOR (call, calls)
        last[call] = operation[call] = NONE;
    FOR (row, LENGTH(wanted)) {
        int64_t call = waiting_call[row];
        if (!wanted[row] || call == NONE)
            continue;
        int64_t best = operation[call];
        if (best == NONE || time[row] > time[best] ||
            (time[row] == time[best] && among_equals[row] >= among_equals[best])) {
            operation[call] = row;
            until[call] = time[row];
        }
        before[row] = last[call];
        latest[row] = operation[call];
        last[call] = row;
    }
    for (int64_t number = LENGTH(polls) - 1; number >= 0; number--) {
        int64_t poll = polls[number], end = following[number], awaited = operation[end];
        /* A probe's operation dates from its success, yet the probes before it looked for the same message.
         */
        bool probes = calls_role[poll] == CALL_PROBE && calls_role[end] == CALL_PROBE;
        if (awaited != NONE && lifetimes_post[awaited] >= call_end[poll] && !probes) {
            while (last[end] != NONE && lifetimes_post[last[end]] >= call_end[poll])
                last[end] = before[last[end]];
            awaited = last[end] == NONE ? NONE : latest[last[end]];
        }
        operation[poll] = awaited;
        until[poll] = awaited == NONE || moved_data[poll] ? 0 : time[awaited];
    }
}

/* So many of a peer's late receives are looked at on either side of a send. */
enum { MOST_RECEIVES = 16 };

/* A late send passes the blame to a receive from the same peer that is equally late, and was posted in time.
 * Posting that peer's receive sooner would only move the wait to there. */
KERNEL(blamed_operations)
{
    COLUMN(int32_t, operations, rank);
    COLUMN(int32_t, operations, peer);
    COLUMN(bool, lifetimes, is_send);
    COLUMN(bool, lifetimes, is_receive);
    COLUMN(int32_t, lifetimes, awaited);
    COLUMN(int64_t, lifetimes, post);
    COLUMN(int64_t, lifetimes, ready);
    COLUMN(int64_t, lifetimes, last_call);
    COLUMN(int64_t, lifetimes, complete);
    INPUT(bool, is_late);
    SCALAR(double, equally_late);
    int64_t count = LENGTH(is_late), peers = 0;
    FOR (row, count)
        peers = most(peers, operations_peer[row] + 2);
    UNSET_OUTPUT(int32_t, blamed, count + 1);
    UNSET_SCRATCH(int32_t, nearest, peers);
    UNSET_SCRATCH(int32_t, further, count); /* the nearest late receive from the same peer, on one side */
    FOR (row, count)
        blamed[row] = row;
    blamed[count] = NONE;
    FOR (side, 2) {
        FOR (peer, peers)
            nearest[peer] = NONE;
        FOR (turn, count) {
            int64_t row = side ? count - 1 - turn : turn;
            if (!is_late[row])
                continue;
            int64_t other = further[row] = nearest[operations_peer[row] + 1], ready = lifetimes_ready[row];
            if (lifetimes_is_receive[row] && lifetimes_awaited[row] != NONE)
                nearest[operations_peer[row] + 1] = row;
            int64_t slack = equally_late * most(ready - lifetimes_post[row], 0);
            for (int looked = 0; lifetimes_is_send[row] && other != NONE && looked < MOST_RECEIVES;
                 looked++) {
                if (operations_rank[other] != operations_rank[row] ||
                    lifetimes_post[other] > lifetimes_last_call[row])
                    break;
                int64_t own = lifetimes_ready[other];
                if (own >= ready - slack && own <= ready + slack && lifetimes_complete[other] >= ready &&
                    (blamed[row] == row || own > lifetimes_ready[blamed[row]]))
                    blamed[row] = other;
                other = further[other];
            }
        }
    }
}

/* Between `begin` and `end`, an operation is in flight in its posting call, and once it is ready. A lasting
 * one is so only from its last call, unless `begin` or `end` says when it moved. */
KERNEL(operations_in_flight)
{
    COLUMN(int64_t, lifetimes, post);
    COLUMN(int64_t, lifetimes, posted);
    COLUMN(int64_t, lifetimes, ready);
    COLUMN(int64_t, lifetimes, last_call);
    COLUMN(bool, lifetimes, is_lasting);
    INPUT(bool, wanted);
    INPUT(int64_t, begin);
    INPUT(int64_t, end);
    INPUT(int64_t, weight);
    int64_t count = 0;
    UNSET_COLUMN(int32_t, claims, owner, 2 * LENGTH(wanted) + 1);
    UNSET_COLUMN(int64_t, claims, start, 2 * LENGTH(wanted) + 1);
    UNSET_COLUMN(int64_t, claims, end, 2 * LENGTH(wanted) + 1);
    UNSET_COLUMN(int64_t, claims, weight, 2 * LENGTH(wanted) + 1);
    FOR (row, LENGTH(wanted)) {
        int64_t posted = lifetimes_posted[row],
                resumed = most(most(lifetimes_ready[row], posted), begin[row]);
        if (lifetimes_is_lasting[row] && end[row] >= lifetimes_last_call[row] && begin[row] <= posted)
            resumed = most(resumed, lifetimes_last_call[row]);
        /* Most are ready by the end of that call, and make one interval of the two. */
        claims_owner[count] = claims_owner[count + 1] = row;
        claims_weight[count] = claims_weight[count + 1] = weight[row];
        claims_start[count] = least(most(lifetimes_post[row], begin[row]), posted);
        claims_end[count] = resumed == posted ? most(end[row], posted) : posted;
        claims_start[count + 1] = resumed;
        claims_end[count + 1] = end[row];
        count += wanted[row] * (1 + (resumed != posted));
    }
    RESIZE_COLUMN(claims, owner, count);
    RESIZE_COLUMN(claims, start, count);
    RESIZE_COLUMN(claims, end, count);
    RESIZE_COLUMN(claims, weight, count);
}

/* Positions in exposure.KINDS_OF_TIME. */
enum { OVERHEAD, IN_POST, IN_TEST, IN_OTHER };

#define INTERVALS_OUTPUT(name, room)                                                                         \
    UNSET_COLUMN(int64_t, name, start, room);                                                                \
    UNSET_COLUMN(int64_t, name, end, room);                                                                  \
    int64_t name##_count = 0
#define APPEND(name, from, to)                                                                               \
    (name##_start[name##_count] = (from), name##_end[name##_count] = (to), name##_count += (to) > (from))
#define FINISH(name) (RESIZE_COLUMN(name, start, name##_count), RESIZE_COLUMN(name, end, name##_count))

/* Each piece of a call waits for its peer to post, then for that peer to be in MPI, pays for the call itself,
 * and is transfer from there on, as far as any operation is in flight. */
KERNEL(split_calls)
{
    COLUMN(int32_t, pieces, call);
    COLUMN(int64_t, pieces, start);
    COLUMN(int64_t, pieces, end);
    COLUMN(bool, pieces, is_nap);
    COLUMN(int8_t, calls, role);
    COLUMN(bool, calls, empty);
    COLUMN(int64_t, late, until);
    COLUMN(int32_t, late, operation);
    COLUMN(int64_t, held, until);
    COLUMN(int32_t, held, operation);
    COLUMN(int64_t, lifetimes, post);
    INPUT(int32_t, blamed);
    INPUT(bool, is_on_link); /* by operation: a nap delays nothing meanwhile */
    INTERVALS(in_flight);
    SCALAR(int64_t, call_overhead_ns);
    int64_t count = LENGTH(pieces_call), operations = LENGTH(is_on_link), flight = 0;
    UNSET_OUTPUT(int64_t, waited, count);
    OUTPUT(int64_t, transfer_ns, count);
    OUTPUT(double, waiting_ns, operations);
    OUTPUT(double, late_ns, operations);
    OUTPUT(double, overslept_ns, operations);
    INTERVALS_OUTPUT(waiting, count + 1);
    INTERVALS_OUTPUT(held_up, count + 1); /* the waiting after the peer had posted */
    INTERVALS_OUTPUT(transfer, count + in_flight.count + 1);
    INTERVALS_OUTPUT(paid, 2 * count + in_flight.count + 1);
    UNSET_OUTPUT(int8_t, kind, LENGTH(paid_start));
    FOR (piece, count) {
        int64_t call = pieces_call[piece], start = pieces_start[piece], end = pieces_end[piece];
        int64_t posted = clamp(late_until[call], start, end), running = clamp(held_until[call], posted, end);
        int64_t subject = held_operation[call];
        int64_t over = waited[piece] =
            pieces_is_nap[piece] && subject != NONE && !is_on_link[subject] ? end : running;
        if (posted > start) {
            int64_t late = late_operation[call];
            int64_t culprit = lifetimes_post[blamed[late]] < posted ? blamed[late] : late;
            late_ns[culprit] += posted - start;
            waiting_ns[culprit] += posted - start;
        }
        if (over > posted) {
            waiting_ns[subject] += over - posted;
            overslept_ns[subject] += over - running;
            APPEND(held_up, posted, over);
        }
        APPEND(waiting, start, over);
        /* Polls that spin on data in flight are its transfer, however short each one is. */
        int64_t moving = least(over + (calls_empty[call] ? 0 : call_overhead_ns), end);
        kind[paid_count] = OVERHEAD;
        APPEND(paid, over, moving);
        while (moving < end && flight < in_flight.count && in_flight.end[flight] <= moving)
            flight++;
        for (int64_t at = flight; moving < end && at < in_flight.count && in_flight.start[at] < end; at++) {
            int64_t from = most(moving, in_flight.start[at]), to = least(end, in_flight.end[at]);
            transfer_ns[piece] += to - from;
            kind[paid_count] = calls_role[call] == CALL_POST   ? IN_POST
                               : calls_role[call] == CALL_TEST ? IN_TEST
                                                               : IN_OTHER;
            APPEND(paid, from, to);
            APPEND(transfer, from, to);
        }
    }
    RESIZE(kind, paid_count);
    FINISH(waiting);
    FINISH(held_up);
    FINISH(transfer);
    FINISH(paid);
}
