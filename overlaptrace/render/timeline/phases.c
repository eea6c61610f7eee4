/* Tiles the life of each request with its phases. See request_phases. */
#include "native/kernel.h"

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

struct tiles {
    int32_t *operation;
    int8_t *phase;
    bool *observed, *unwitnessed;
    int64_t *start, *end;
    int64_t count, first; /* `first` is that of the current request */
};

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

/* A phase lasts until the next one begins. Of those that begin at one instant, the last stays. */
static inline void begin_phase(struct tiles *tiles, int64_t time, enum phase phase, bool observed,
                               bool unwitnessed)
{
    if (tiles->count == tiles->first || tiles->start[tiles->count - 1] != time)
        tiles->count++;
    int64_t at = tiles->count - 1;
    tiles->start[at] = time;
    tiles->phase[at] = phase;
    tiles->observed[at] = observed;
    tiles->unwitnessed[at] = unwitnessed;
}

/* A request that took no time keeps one phase. */
static void end_request(struct tiles *tiles, int32_t operation, int64_t complete)
{
    if (tiles->count > tiles->first + 1 && tiles->start[tiles->count - 1] == complete)
        tiles->count--;
    for (int64_t at = tiles->first; at < tiles->count; at++) {
        tiles->operation[at] = operation;
        tiles->end[at] = at + 1 < tiles->count ? tiles->start[at + 1] : complete;
    }
    tiles->first = tiles->count;
}

/* `seen` is in order of operation and then of start, and each of its moves lies within its request. */
KERNEL(request_phases)
{
    COLUMN(int64_t, operations, post_ns);
    COLUMN(int64_t, operations, complete_ns);
    COLUMN(int32_t, operations, post_call);
    COLUMN(int32_t, operations, complete_call);
    COLUMN(int64_t, calls, start_ns);
    COLUMN(int64_t, calls, end_ns);
    COLUMN(int64_t, costs, ready_ns);
    COLUMN(double, costs, transfer_ns);
    COLUMN(double, costs, hidden_ns);
    COLUMN(int64_t, seen, operation);
    COLUMN(int64_t, seen, start_ns);
    COLUMN(int64_t, seen, end_ns);
    COLUMN(int64_t, seen, beside_compute_ns);
    COLUMN(bool, seen, unwitnessed);
    INPUT(bool, finished);
    INPUT(bool, can_stall);

    /* A request has one phase, two more with each move, and another if it can stall. */
    int64_t room = 3 * LENGTH(seen_operation), next = 0;
    FOR (row, LENGTH(finished))
        room += 1 + can_stall[row] + 2 * (costs_hidden_ns[row] > 0) + 2 * (costs_transfer_ns[row] > 0);
    OUTPUT(int32_t, operation, room);
    OUTPUT(int8_t, phase, room);
    OUTPUT(bool, observed, room);
    OUTPUT(int64_t, start_ns, room);
    OUTPUT(int64_t, end_ns, room);
    OUTPUT(bool, unwitnessed, room);
    SCRATCH(struct move, all, LENGTH(seen_operation) + 2);
    struct tiles tiles = {operation, phase, observed, unwitnessed, start_ns, end_ns, 0, 0};

    FOR (row, LENGTH(finished)) {
        int64_t post = operations_post_ns[row], complete = most(operations_complete_ns[row], post);
        int64_t ready = clamp(costs_ready_ns[row], post, complete), beside = 0;
        int64_t transfer = whole_ns(costs_transfer_ns[row]), hidden = whole_ns(costs_hidden_ns[row]);
        int32_t poster = operations_post_call[row], completer = operations_complete_call[row];

        struct moves moves = {all, 0};
        for (; next < LENGTH(seen_operation) && seen_operation[next] == row; next++) {
            add_move(&moves,
                     (struct move){seen_start_ns[next], seen_end_ns[next], true, seen_unwitnessed[next]});
            beside += seen_beside_compute_ns[next];
        }
        bool seen = moves.count;
        /* Hidden time that no landing accounts for, such as bytes crossing into the kernel's buffers. */
        if (hidden > 2 * beside) {
            int64_t end = least(ready + hidden, seen ? all[0].start : complete);
            add_move(&moves, (struct move){.start = ready, .end = end});
        }
        if (!seen && transfer && poster != NONE) {
            completer = completer == NONE ? poster : completer;
            struct move paid = paid_move(calls_start_ns, calls_end_ns, poster, completer, ready, transfer);
            paid.end = least(paid.end, complete);
            add_move(&moves, paid);
        }

        bool stalls = can_stall[row];
        int64_t could_move = most(ready, poster == NONE ? 0 : calls_end_ns[poster]);
        begin_phase(&tiles, post, POSTED, seen, false);
        if (stalls && could_move < (moves.count ? all[0].start : complete))
            begin_phase(&tiles, could_move, STALLED, seen, false);
        FOR (at, moves.count) {
            bool last = at + 1 == moves.count;
            enum phase after = last && finished[row] ? COMPLETE : stalls ? STALLED : POSTED;
            begin_phase(&tiles, all[at].start, MOVING, all[at].observed, all[at].unwitnessed);
            /* A pause is as well known as the move that ends it. */
            begin_phase(&tiles, least(all[at].end, last ? complete : all[at + 1].start), after,
                        all[at + !last].observed, false);
        }
        end_request(&tiles, row, complete);
    }
    RESIZE(operation, tiles.count);
    RESIZE(phase, tiles.count);
    RESIZE(observed, tiles.count);
    RESIZE(start_ns, tiles.count);
    RESIZE(end_ns, tiles.count);
    RESIZE(unwitnessed, tiles.count);
}
