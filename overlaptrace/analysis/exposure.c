#include "analysis/evidence.h"

/* So many calls of a polling loop are looked at after one that ended only small sends. */
enum { MOST_TURNS = 8 };

/* For each call: the latest `until` among the wanted operations that it waits for, and that operation, or
 * else 0 and NONE. A poll that found nothing waits for what its thread completes next, as far as that had
 * been posted. */
KERNEL(last_awaited)
{
    READ(calls);
    READ(lifetimes);
    INPUT(int32_t, waiting_call); /* by operation */
    INPUT(int64_t, call_end);
    INPUT(bool, moved_data); /* by call */
    INPUT(int64_t, polls);
    INPUT(int64_t, following);
    INPUT(bool, beside_transfer); /* by poll */
    INPUT(bool, wanted);
    INPUT(int64_t, time);
    INPUT(int64_t, met); /* decides among equal times */
    READ(thresholds);
    OUTPUT(int64_t, until, calls.rows);
    SCRATCH(bool, takes_time, LENGTH(polls) ? calls.rows : 0);
    UNSET_OUTPUT(int32_t, operation, calls.rows);
    /* A call's operations form a chain from the last posted, each with the latest of itself and those before.
     */
    UNSET_SCRATCH(int32_t, last, calls.rows);
    UNSET_SCRATCH(int32_t, before, LENGTH(wanted));
    UNSET_SCRATCH(int32_t, latest, LENGTH(wanted));
    FOR (call, calls.rows)
        last[call] = operation[call] = NONE;
    FOR (row, LENGTH(wanted)) {
        int64_t call = waiting_call[row];
        if (LENGTH(polls) && call != NONE)
            takes_time[call] |=
                wanted[row] || !lifetimes.is_send[row] || lifetimes.size[row] >= thresholds.LARGE_BYTES;
        if (!wanted[row] || call == NONE)
            continue;
        int64_t best = operation[call];
        if (best == NONE || time[row] > time[best] || (time[row] == time[best] && met[row] >= met[best])) {
            operation[call] = row;
            until[call] = time[row];
        }
        before[row] = last[call];
        latest[row] = operation[call];
        last[call] = row;
    }
    for (int64_t number = LENGTH(polls) - 1; number >= 0; number--) {
        int64_t poll = polls[number], end = following[number];
        /* Small sends that were in time held no poll up, so the loop was waiting for what it found next. */
        for (int64_t next = end; next < least(following[number] + MOST_TURNS, calls.rows) && !takes_time[end];
             next++) {
            if (calls.lane[next] != calls.lane[poll] || calls.role[next] < CALL_TEST)
                break;
            end = takes_time[next] ? next : end;
        }
        int64_t awaited = operation[end];
        /* A probe's operation dates from its success, yet the probes before it looked for the same message,
         * as did any Tests beside them that had no transfer to move. */
        bool probes = false;
        int64_t reach = !beside_transfer[number];
        for (int64_t near = most(poll - reach, 0); near < least(poll + 1 + reach, end); near++)
            probes |= calls.role[near] == CALL_PROBE && calls.empty[near] && calls.role[end] == CALL_PROBE;
        if (awaited != NONE && lifetimes.post[awaited] >= call_end[poll] && !probes) {
            while (last[end] != NONE && lifetimes.post[last[end]] >= call_end[poll])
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
    READ(operations);
    READ(lifetimes);
    INPUT(bool, is_late);
    READ(thresholds);
    int64_t count = LENGTH(is_late), peers = 0;
    FOR (row, count)
        peers = most(peers, operations.peer[row] + 2);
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
            int64_t other = further[row] = nearest[operations.peer[row] + 1], ready = lifetimes.ready[row];
            if (lifetimes.is_receive[row] && lifetimes.awaited[row] != NONE)
                nearest[operations.peer[row] + 1] = row;
            int64_t slack = thresholds.EQUALLY_LATE * most(ready - lifetimes.post[row], 0);
            for (int looked = 0; lifetimes.is_send[row] && other != NONE && looked < MOST_RECEIVES;
                 looked++) {
                if (operations.rank[other] != operations.rank[row] ||
                    lifetimes.post[other] > lifetimes.last_call[row])
                    break;
                int64_t own = lifetimes.ready[other];
                if (own >= ready - slack && own <= ready + slack && lifetimes.complete[other] >= ready &&
                    (blamed[row] == row || own > lifetimes.ready[blamed[row]]))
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
    READ(lifetimes);
    INPUT(bool, wanted);
    INPUT(int64_t, begin);
    INPUT(int64_t, end);
    INPUT(int64_t, weight);
    int64_t count = 0;
    UNSET_OUTPUTS(claims, 2 * LENGTH(wanted) + 1, int32_t *owner; int64_t *start, *end, *weight);
    FOR (row, LENGTH(wanted)) {
        int64_t posted = lifetimes.posted[row],
                resumed = most(most(lifetimes.ready[row], posted), begin[row]);
        if (lifetimes.is_lasting[row] && end[row] >= lifetimes.last_call[row] && begin[row] <= posted)
            resumed = most(resumed, lifetimes.last_call[row]);
        /* Most are ready by the end of that call, and make one interval of the two. */
        claims.owner[count] = claims.owner[count + 1] = row;
        claims.weight[count] = claims.weight[count + 1] = weight[row];
        claims.start[count] = least(most(lifetimes.post[row], begin[row]), posted);
        claims.end[count] = resumed == posted ? most(end[row], posted) : posted;
        claims.start[count + 1] = resumed;
        claims.end[count + 1] = end[row];
        count += wanted[row] * (1 + (resumed != posted));
    }
    RESIZE_TABLE(claims, count);
}

/* The kinds of time of exposure.py. */
enum { OVERHEAD, IN_POST, IN_TEST, IN_OTHER };

#define INTERVALS_OUTPUT(name, room)                                                                         \
    UNSET_OUTPUTS(name, room, int64_t *start, *end);                                                             \
    int64_t name##_count = 0
#define APPEND(name, from, to)                                                                               \
    (name.start[name##_count] = (from), name.end[name##_count] = (to), name##_count += (to) > (from))

/* Each piece of a call waits for its peer to post, then for that peer to be in MPI, pays for the call itself,
 * and is transfer from there on, as far as any operation is in flight. */
KERNEL(split_calls)
{
    INPUTS(pieces, int32_t *call; int64_t *start, *end; bool *is_nap);
    READ(calls);
    INPUTS(late, int64_t *until; int32_t *operation);
    INPUTS(held, int64_t *until; int32_t *operation);
    READ(lifetimes);
    INPUT(int32_t, blamed);
    INTERVALS(in_flight);
    READ(thresholds);
    int64_t count = pieces.rows, operations = lifetimes.rows, flight = 0;
    UNSET_OUTPUT(int64_t, waited, count);
    OUTPUT(int64_t, transfer_ns, count);
    OUTPUT(double, waiting_ns, operations);
    OUTPUT(double, late_ns, operations);
    OUTPUT(double, overslept_ns, operations);
    INTERVALS_OUTPUT(waiting, count + 1);
    INTERVALS_OUTPUT(held_up, count + 1); /* the waiting after the peer had posted */
    INTERVALS_OUTPUT(transfer, count + in_flight.count + 1);
    INTERVALS_OUTPUT(paid, 2 * count + in_flight.count + 1);
    UNSET_OUTPUT(int8_t, kind, paid.rows);
    FOR (piece, count) {
        int64_t call = pieces.call[piece], start = pieces.start[piece], end = pieces.end[piece];
        int64_t posted = clamp(late.until[call], start, end), running = clamp(held.until[call], posted, end);
        int64_t subject = held.operation[call];
        /* A nap delays nothing while a large message is on the link. */
        bool overslept =
            pieces.is_nap[piece] && subject != NONE &&
            !(lifetimes.inter_node[subject] && lifetimes.size[subject] >= thresholds.LARGE_BYTES);
        int64_t over = waited[piece] = overslept ? end : running;
        if (posted > start) {
            int64_t last = late.operation[call];
            int64_t culprit = lifetimes.post[blamed[last]] < posted ? blamed[last] : last;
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
        int64_t moving = least(over + (calls.empty[call] ? 0 : thresholds.CALL_OVERHEAD_NS), end);
        kind[paid_count] = OVERHEAD;
        APPEND(paid, over, moving);
        while (moving < end && flight < in_flight.count && in_flight.end[flight] <= moving)
            flight++;
        for (int64_t at = flight; moving < end && at < in_flight.count && in_flight.start[at] < end; at++) {
            int64_t from = most(moving, in_flight.start[at]), to = least(end, in_flight.end[at]);
            transfer_ns[piece] += to - from;
            kind[paid_count] = calls.role[call] == CALL_POST   ? IN_POST
                               : calls.role[call] == CALL_TEST ? IN_TEST
                                                               : IN_OTHER;
            APPEND(paid, from, to);
            APPEND(transfer, from, to);
        }
    }
    RESIZE(kind, paid_count);
    RESIZE_TABLE(waiting, waiting_count);
    RESIZE_TABLE(held_up, held_up_count);
    RESIZE_TABLE(transfer, transfer_count);
    RESIZE_TABLE(paid, paid_count);
}
