/* Tiles the life of each request with its phases. See request_phases. */
#include "analysis/evidence.h"

#include <stdlib.h>

/* Positions in PHASES. */
enum phase { POSTED, STALLED, MOVING, COMPLETE };

struct move {
    int64_t start, end;
    bool observed, unwitnessed;
};

/* Those of one request, in order of start. */
struct moves {
    struct move *all;
    int64_t count;
};

TABLE(tiles, int32_t *operation; int8_t *phase; bool *observed; int64_t *start_ns, *end_ns; bool *unwitnessed);

struct tiling {
    struct tiles tiles;
    int64_t count, first; /* `first` is that of the current request */
};

/* A pause between landings is a stall when it is this many times longer than an even pace explains. */
enum { STALL_FACTOR = 3 };

/* A cost can be NaN, for unknown. */
static int64_t whole_ns(double cost) { return cost > 0 ? cost : 0; }

static void add_move(struct moves *moves, struct move move)
{
    if (move.end <= move.start)
        return;
    int64_t at = moves->count++;
    for (; at && moves->all[at - 1].start > move.start; at--)
        moves->all[at] = moves->all[at - 1];
    moves->all[at] = move;
}

/* An unwatched transfer goes in the posting or the completing call, whichever took longer. */
static struct move paid_move(const int64_t *start, const int64_t *end, int32_t poster, int32_t completer,
                             int64_t ready, int64_t transfer)
{
    int64_t in_post = end[poster] - most(start[poster], ready);
    int64_t in_completion = end[completer] - most(start[completer], ready);
    int32_t payer = in_post > most(in_completion, transfer / 2) ? poster : completer;
    /* A polling loop pays in many calls, of which only the last completes the request. */
    return (struct move){.start = most(least(start[payer], end[payer] - transfer), ready), .end = end[payer]};
}

/* Runs of a receive's landings, from its first look on. Bytes go on moving between two watched words, unless
 * the rank was away. `shift` leads to the axis, and nothing moves outside `ready` and `complete`. */
static void add_landings(struct moves *moves, const struct looks *looks, int64_t first,
                         struct intervals *compute, int64_t shift, int64_t ready, int64_t complete)
{
    int64_t end = first, earliest = NEVER, start = looks->since_ns[first], blind = 0;
    for (; end < looks->rows && looks->operation[end] == looks->operation[first]; end++)
        earliest = least(earliest, looks->since_ns[end]);
    for (int64_t look = first, next = first + 1; look < end; look = next++) {
        int64_t seen = looks->seen_ns[look];
        blind = most(blind, time_within(compute, looks->since_ns[look] + shift, seen + shift));
        if (next < end) {
            int64_t pause = looks->since_ns[next] - seen,
                    words = abs(looks->first_word[next] - looks->last_word[look]);
            double even_pace = (double)(looks->seen_ns[end - 1] - earliest) * most(words, 1) / WATCHED_WORDS;
            if (pause <= STALL_FACTOR * even_pace ||
                2 * time_within(compute, seen + shift, seen + pause + shift) <= pause)
                continue;
        }
        add_move(moves,
                 (struct move){most(start, ready), least(seen, complete), true, 2 * blind > seen - start});
        start = next < end ? looks->since_ns[next] : 0;
        blind = 0;
    }
}

/* A phase lasts until the next one begins. Of those that begin at one instant, the last stays. */
static inline void begin_phase(struct tiling *all, int64_t time, enum phase phase, bool observed,
                               bool unwitnessed)
{
    if (all->count == all->first || all->tiles.start_ns[all->count - 1] != time)
        all->count++;
    int64_t at = all->count - 1;
    all->tiles.start_ns[at] = time;
    all->tiles.phase[at] = phase;
    all->tiles.observed[at] = observed;
    all->tiles.unwitnessed[at] = unwitnessed;
}

/* A request that took no time keeps one phase. */
static void end_request(struct tiling *all, int32_t operation, int64_t complete, bool has_evidence)
{
    if (all->count > all->first + 1 && all->tiles.start_ns[all->count - 1] == complete)
        all->count--;
    for (int64_t at = all->first; at < all->count; at++) {
        all->tiles.operation[at] = operation;
        all->tiles.observed[at] &= has_evidence;
        all->tiles.end_ns[at] = at + 1 < all->count ? all->tiles.start_ns[at + 1] : complete;
    }
    all->first = all->count;
}

KERNEL(request_phases)
{
    READ(operations);
    READ(calls);
    READ(lifetimes);
    READ(looks);
    MEASURED_INTERVALS(compute);
    INPUTS(requests, double *transfer_ns, *hidden_ns;
           bool *is_unsure, *stood_still, *mostly_hidden, *has_evidence);
    /* A request has two phases, and two more with each move. A landing moves both ends of its message. */
    MAKE_UNSET(tiles, 6 * operations.rows + 4 * looks.rows);
    UNSET_SCRATCH(struct move, all, looks.rows + 2);
    SCRATCH(int32_t, first_look, operations.rows); /* from 1 */
    for (int64_t look = looks.rows; look--;)
        first_look[looks.operation[look]] = look + 1;
    struct tiling tiling = {.tiles = tiles};
    struct intervals receivers_compute = compute;

    FOR (row, operations.rows) {
        int64_t post = operations.post_ns[row], complete = most(operations.complete_ns[row], post);
        int64_t shift = lifetimes.post[row] - post,
                ready = clamp(lifetimes.ready[row] - shift, post, complete);
        int64_t transfer = whole_ns(requests.transfer_ns[row]), hidden = whole_ns(requests.hidden_ns[row]);
        int32_t poster = operations.post_call[row], completer = operations.complete_call[row];

        /* A send moves when its receive does. */
        struct moves moves = {all, 0};
        int64_t receive = lifetimes.is_send[row] ? lifetimes.partner[row] : row, beside = 0;
        if (receive != NONE && first_look[receive])
            add_landings(&moves, &looks, first_look[receive] - 1,
                         receive == row ? &compute : &receivers_compute,
                         lifetimes.post[receive] - operations.post_ns[receive], ready, complete);
        bool is_seen = moves.count;
        FOR (at, hidden ? moves.count : 0)
            beside += time_within(&compute, all[at].start + shift, all[at].end + shift);
        /* Hidden time that no landing accounts for, such as bytes crossing into the kernel's buffers. */
        if (hidden > 2 * beside) {
            int64_t end = least(ready + hidden, is_seen ? all[0].start : complete);
            add_move(&moves, (struct move){.start = ready, .end = end});
        }
        if (!is_seen && transfer && poster != NONE) {
            completer = completer == NONE ? poster : completer;
            struct move paid = paid_move(calls.start_ns, calls.end_ns, poster, completer, ready, transfer);
            paid.end = least(paid.end, complete);
            add_move(&moves, paid);
        }

        /* Timing alone cannot tell a stall from an early arrival that nobody saw, and between hosts bytes can
         * wait in the kernel before they land. Then it takes a rule to say so. */
        bool stalls = (requests.stood_still[row] || (is_seen && !lifetimes.inter_node[row])) &&
                      !requests.mostly_hidden[row];
        bool finished = operations.state[row] == STATE_COMPLETE && (is_seen || !requests.is_unsure[row]);
        int64_t could_move = most(ready, poster == NONE ? 0 : calls.end_ns[poster]);
        begin_phase(&tiling, post, POSTED, is_seen, false);
        if (stalls && could_move < (moves.count ? all[0].start : complete))
            begin_phase(&tiling, could_move, STALLED, is_seen, false);
        FOR (at, moves.count) {
            bool last = at + 1 == moves.count;
            enum phase after = last && finished ? COMPLETE : stalls ? STALLED : POSTED;
            begin_phase(&tiling, all[at].start, MOVING, all[at].observed, all[at].unwitnessed);
            /* A pause is as well known as the move that ends it. */
            begin_phase(&tiling, least(all[at].end, last ? complete : all[at + 1].start), after,
                        all[at + !last].observed, false);
        }
        end_request(&tiling, row, complete, requests.has_evidence[row]);
    }
    RESIZE_TABLE(tiles, tiling.count);
}
