/* From runs of records to the calls, operations and landings of a Trace. */
#include "arrays/intervals.h"
#include "read/records.h"
#include "trace/codes.h"

#include <math.h>

/* A sync of a window or file is no row of a Trace, and has the code after all others. */
static const int8_t KIND_OF[16] = {
    [OP_SEND] = KIND_SEND,
    [OP_PARTITIONED_SEND] = KIND_SEND,
    [OP_RECEIVE] = KIND_RECEIVE,
    [OP_PARTITIONED_RECEIVE] = KIND_RECEIVE,
    [OP_COLLECTIVE] = KIND_COLLECTIVE,
    [OP_PROBE] = KIND_PROBE,
    [OP_PUT] = KIND_PUT,
    [OP_GET] = KIND_GET,
    [OP_IO] = KIND_IO,
    [OP_OTHER] = KIND_OTHER,
    [OP_SYNC] = KINDS,
};

/* Straight lines between a rank's anchors, and then its host's drift. */
struct clock {
    const int64_t *tick, *ns;
    int64_t count, shift_ns, line, from, to, from_ns;
    double drift, slope;
};

static inline int64_t nearest(double value) { return (int64_t)(value + 0x1.8p52 - 0x1.8p52); }

/* Returns the tick, within the first anchor and the last. */
static __attribute__((noinline)) int64_t find_line(struct clock *clock, int64_t tick)
{
    tick = clamp(tick, clock->tick[0], clock->tick[clock->count - 1] - 1);
    int64_t line = clock->line = count_up_to(clock->tick, clock->count, tick, clock->line + 1) - 1;
    clock->from = clock->tick[line];
    clock->to = clock->tick[line + 1];
    clock->from_ns = clock->ns[line];
    clock->slope = (double)(clock->ns[line + 1] - clock->ns[line]) / (clock->to - clock->from);
    return tick;
}

static inline __attribute__((always_inline)) int64_t nanoseconds(struct clock *clock, int64_t tick)
{
    if (tick < clock->from || tick >= clock->to)
        tick = find_line(clock, tick);
    int64_t time = clock->from_ns + nearest((tick - clock->from) * clock->slope);
    return (clock->drift ? time - nearest(clock->drift * time) : time) + clock->shift_ns;
}

KERNEL(tick_times)
{
    INPUTS(anchors, int64_t *tick, *ns);
    INPUT(int64_t, ticks);
    OUTPUT(int64_t, ns, LENGTH(ticks));
    struct clock clock = {.tick = anchors.tick, .ns = anchors.ns, .count = anchors.rows};
    FOR (row, LENGTH(ticks))
        ns[row] = nanoseconds(&clock, ticks[row]);
}

/* Finds the operation that a record names. Runs are in order of lane, then of row. */
struct finder {
    const int64_t *first_run, *thread, *dropped, *run_row, *run_count, *run_at;
    const int32_t *operation_at;
    int64_t run, lane; /* that were last looked in */
};

static inline int64_t operation_in(struct finder *finder, int64_t lane, int64_t slot)
{
    int64_t row = row_of_slot(&finder->dropped[3 * lane], slot), run = finder->run;
    if (lane != finder->lane || (uint64_t)(row - finder->run_row[run]) >= (uint64_t)finder->run_count[run]) {
        int64_t first = finder->first_run[lane], runs = finder->first_run[lane + 1] - first;
        run = first + count_up_to(&finder->run_row[first], runs, row, runs) - 1;
        if (run < first || row - finder->run_row[run] >= finder->run_count[run])
            return NONE;
        finder->run = run;
        finder->lane = lane;
    }
    return finder->operation_at[finder->run_at[run] + row - finder->run_row[run]] - 1;
}

static inline int64_t operation_named(struct finder *finder, const struct record *record, int64_t first_lane,
                                      int64_t lanes)
{
    int64_t lane =
        first_lane + (lanes > 1 ? count_up_to(&finder->thread[first_lane], lanes, record->medium, 0) - 1 : 0);
    return lane < first_lane || finder->thread[lane] != record->medium
               ? NONE
               : operation_in(finder, lane, record->large);
}

static inline bool is_reference(int kind)
{
    return kind == RECORD_COMPLETION || kind == RECORD_LANDING || kind == RECORD_PROBED_BY ||
           kind == RECORD_READY;
}

/* A record that names an operation, which another lane may hold, and so waits until all are there. */
struct reference {
    int32_t at, call, lane, operation;
};

KERNEL(decode_records)
{
    INPUT(uint8_t, data);
    INPUTS(runs, int64_t *lane, *row, *count; bool *whole);
    INPUTS(lanes, int64_t *owner, *thread, *length, *dropped, *first_site);
    INPUTS(ranks, int64_t *rank, *first_lane, *lanes, *first_anchor, *anchors, *first_view, *views, *shift_ns,
           *end_ns; double *drift, *ns_per_tick);
    INPUTS(anchors, int64_t *tick, *ns);
    INPUTS(sites, int32_t *site; int16_t *function; int8_t *role);
    INPUTS(views, int64_t *own_number, *number, *first_peer, *peers);
    INPUT(int32_t, peers);
    SCALAR(int64_t, end_ns);

    const struct record *records = (const void *)data;
    int64_t total = LENGTH(data) / RECORD_BYTES, references = 0;
    int64_t call_count = 0, operation_count = 0, landing_count = 0;
    FOR (at, total) {
        int kind = records[at].kind, operation = operation_of(&records[at]);
        call_count += is_call(&records[at]);
        operation_count += operation != OP_NONE && operation != OP_AWAITS;
        landing_count += kind == RECORD_LANDING;
        references += is_reference(kind);
    }
    UNSET_OUTPUTS(calls, call_count, int32_t *rank, *lane, *site, *count, *spin_ns; int16_t *function;
                  int64_t *start_ns, *end_ns, *busy_ns, *longest_ns, *cpu_ns; int8_t *role;
                  bool *empty, *open, *completes);
    /* `series` tells the channels of one envelope apart: 1 for a partitioned message, or a persistent
     * collective's number. A channel's messages match by `order_ns`: their posts, or their matched probes. */
    UNSET_OUTPUTS(operations, operation_count, int32_t *rank, *post_call, *complete_call, *comm, *peer, *tag;
                  int32_t *block_bytes, *stride_bytes; int8_t *kind, *state, *memory, *watched_words, *datatype;
                  int64_t *post_ns, *complete_ns, *order_ns, *bytes, *bytes_received; int16_t *function;
                  uint64_t *address; uint32_t *series);
    UNSET_OUTPUTS(readies, references, int32_t *operation, *call);
    UNSET_OUTPUTS(landings, landing_count, int32_t *operation; int64_t *since_ns, *seen_ns;
                  int8_t *words, *first_word, *last_word);
    SCRATCH(int32_t, operation_at, total); /* one more than the operation in each record */
    UNSET_SCRATCH(struct reference, waiting, references);
    SCRATCH(bool, was_held, operation_count);
    SCRATCH(int64_t, first_run, lanes.rows + 1);
    SCRATCH(int64_t, run_at, runs.rows + 1);
    SCRATCH(int64_t, run_operation, runs.rows + 1);
    SCRATCH(struct clock, clocks, ranks.rows);

    FOR (run, runs.rows) {
        first_run[runs.lane[run] + 1]++;
        run_at[run + 1] = run_at[run] + runs.count[run];
    }
    FOR (lane, lanes.rows)
        first_run[lane + 1] += first_run[lane];
    FOR (owner, ranks.rows) {
        clocks[owner] = (struct clock){.tick = &anchors.tick[ranks.first_anchor[owner]],
                                       .ns = &anchors.ns[ranks.first_anchor[owner]],
                                       .count = ranks.anchors[owner],
                                       .shift_ns = ranks.shift_ns[owner],
                                       .drift = ranks.drift[owner]};
    }
    struct finder finder = {
        first_run, lanes.thread, lanes.dropped, runs.row, runs.count, run_at, operation_at, 0, NONE};

    int64_t call = NONE, operation = NONE, call_row = 0;
    bool failed = false, folded = false;
    references = 0;
    FOR (run, runs.rows) {
        int64_t lane = runs.lane[run], owner = lanes.owner[lane], first_site = lanes.first_site[lane] - 1;
        int64_t last_call = run_at[run + 1] - 1;
        while (last_call >= run_at[run] && !is_call(&records[last_call]))
            last_call--;
        bool ends_lane = runs.row[run] + runs.count[run] == lanes.length[lane];
        struct clock clock = clocks[owner];
        for (int64_t at = run_at[run]; at < run_at[run + 1]; at++) {
            const struct record *record = &records[at];
            if (is_call(record)) {
                int64_t start = nanoseconds(&clock, record->large), site = first_site + record->small;
                int64_t end = most(nanoseconds(&clock, record->large + record->medium), start);
                /* A thread's calls follow one another, though counters of two cores can say otherwise. */
                if (call != NONE && calls.lane[call] == lane && calls.end_ns[call] > start && !folded) {
                    calls.end_ns[call] = most(start, calls.start_ns[call]);
                    calls.longest_ns[call] = calls.busy_ns[call] = calls.end_ns[call] - calls.start_ns[call];
                    calls.cpu_ns[call] = least(calls.cpu_ns[call], calls.busy_ns[call]);
                }
                call++;
                call_row = runs.row[run] + at - run_at[run];
                /* One that never returned and is not the last was left by an exception or a longjmp. */
                calls.open[call] = !record->medium && ends_lane && at == last_call;
                failed = record->kind == RECORD_FAILED_CALL || (!record->medium && !calls.open[call]);
                folded = record->kind == RECORD_FOLD;
                end = calls.open[call] ? most(end_ns, start) : end;
                calls.rank[call] = ranks.rank[owner];
                calls.lane[call] = lane;
                calls.function[call] = sites.function[site];
                calls.role[call] = sites.role[site];
                calls.site[call] = sites.site[site];
                calls.start_ns[call] = start;
                calls.end_ns[call] = end;
                calls.count[call] = 1;
                calls.spin_ns[call] = calls.completes[call] = 0;
                calls.longest_ns[call] = calls.busy_ns[call] = end - start;
                calls.cpu_ns[call] = NONE;
                calls.empty[call] = folded || record->kind == RECORD_EMPTY_POLL;
                if (folded) {
                    double scale = ranks.ns_per_tick[owner];
                    calls.count[call] = record->fold.count & INT32_MAX;
                    calls.busy_ns[call] = least(nearest(record->fold.busy * scale), end - start);
                    calls.longest_ns[call] =
                        least(nearest(record->fold.longest * scale), calls.busy_ns[call]);
                    calls.spin_ns[call] = least(nearest(record->fold.spin * scale), 1 << 30);
                }
            } else if (record->kind == RECORD_SLOW && !calls.open[call]) {
                calls.end_ns[call] = most(nanoseconds(&clock, record->large), calls.start_ns[call]);
                if (!folded)
                    calls.longest_ns[call] = calls.busy_ns[call] = calls.end_ns[call] - calls.start_ns[call];
                calls.cpu_ns[call] = clamp(record->pair[0], 0, calls.busy_ns[call]);
            } else if (record->kind == RECORD_DETAIL && operation != NONE) {
                if (operations.kind[operation] == KIND_COLLECTIVE)
                    operations.series[operation] = record->medium;
                operations.address[operation] = record->large;
                operations.bytes[operation] = record->pair[0];
                operations.bytes_received[operation] = record->pair[1];
            } else if (record->kind == RECORD_GRAIN && operation != NONE) {
                operations.datatype[operation] = record->flags;
                operations.block_bytes[operation] = record->pair[0];
                operations.stride_bytes[operation] = record->pair[1];
            } else if (is_reference(record->kind)) {
                waiting[references++] = (struct reference){at, call, lane, operation};
            }

            int kind = operation_of(record);
            if (kind == OP_AWAITS) {
                calls.completes[call] = true;
                int64_t slot = slot_of_row(&lanes.dropped[3 * lane], call_row);
                for (int entry = 0; entry < AWAITS_PER_RECORD && !failed; entry++) {
                    int64_t listed = record->awaits[entry]
                                         ? operation_in(&finder, lane, slot - record->awaits[entry])
                                         : NONE;
                    if (listed != NONE) {
                        operations.complete_call[listed] = call;
                        operations.state[listed] = calls.open[call] ? OUTCOME_PENDING : OUTCOME_COMPLETE;
                    }
                }
            } else if (kind != OP_NONE) {
                operation_at[at] = ++operation + 1;
                bool lasts = record->flags & OP_OUTLIVES_CALL, is_collective = kind == OP_COLLECTIVE;
                operations.rank[operation] = ranks.rank[owner];
                operations.kind[operation] = KIND_OF[kind];
                operations.function[operation] =
                    record->small ? sites.function[first_site + record->small] : calls.function[call];
                operations.state[operation] = failed                      ? OUTCOME_FAILED
                                              : lasts || calls.open[call] ? OUTCOME_PENDING
                                                                          : OUTCOME_COMPLETE;
                operations.post_call[operation] = call;
                operations.complete_call[operation] = lasts && !failed ? NONE : call;
                operations.order_ns[operation] = operations.post_ns[operation] = calls.start_ns[call];
                operations.comm[operation] = record->envelope.comm;
                operations.peer[operation] = record->envelope.peer;
                operations.tag[operation] = is_collective ? NONE : record->envelope.tag;
                operations.bytes[operation] = record->envelope.bytes;
                operations.bytes_received[operation] = is_collective ? most(record->envelope.tag, 0) : 0;
                operations.address[operation] = operations.watched_words[operation] = 0;
                operations.datatype[operation] = 0;
                operations.block_bytes[operation] = operations.stride_bytes[operation] = 0;
                operations.memory[operation] = record->flags >> MEMORY_SHIFT & 7;
                operations.series[operation] = kind == OP_PARTITIONED_SEND || kind == OP_PARTITIONED_RECEIVE;
            }
        }
        run_operation[run + 1] = operation + 1;
    }

    int64_t ready_count = 0;
    FOR (number, references) {
        struct reference *reference = &waiting[number];
        const struct record *record = &records[reference->at];
        int64_t owner = lanes.owner[reference->lane];
        int64_t named = operation_named(&finder, record, ranks.first_lane[owner], ranks.lanes[owner]);
        if (record->kind == RECORD_COMPLETION)
            calls.completes[reference->call] = true;
        if (record->kind == RECORD_LANDING) {
            reference->operation = named;
        } else if (named != NONE && record->kind == RECORD_COMPLETION && record->flags & COMPLETION_IN_HOLD) {
            /* One from another thread's call may have come before it here, but came after it in time. */
            was_held[named] = true;
            operations.complete_call[named] = reference->call;
            if (operations.state[named] == OUTCOME_PENDING)
                operations.state[named] = OUTCOME_COMPLETE;
        } else if (named != NONE && record->kind == RECORD_COMPLETION) {
            if (!was_held[named])
                operations.complete_call[named] = reference->call;
            operations.state[named] = record->flags & 15;
            operations.watched_words[named] = record->small;
            if (record->flags & COMPLETION_HAS_STATUS) {
                operations.peer[named] = record->status.peer;
                operations.tag[named] = record->status.tag;
                operations.bytes[named] = record->status.bytes;
            }
        } else if (named != NONE && record->kind == RECORD_READY) {
            readies.operation[ready_count] = named;
            readies.call[ready_count++] = reference->call;
        } else if (named != NONE && reference->operation != NONE) {
            operations.order_ns[reference->operation] = operations.post_ns[named];
        }
    }

    RESIZE_TABLE(readies, ready_count);

    landing_count = 0;
    FOR (number, references) {
        const struct record *record = &records[waiting[number].at];
        int64_t receive = waiting[number].operation;
        if (record->kind != RECORD_LANDING || receive == NONE)
            continue;
        /* Words beyond the received length are not the message. Of an unfinished receive, all may be. */
        int counted =
            operations.state[receive] == OUTCOME_PENDING ? WATCHED_WORDS : operations.watched_words[receive];
        unsigned changed = record->small & ((1u << counted) - 1);
        if (!changed)
            continue;
        struct clock *clock = &clocks[lanes.owner[waiting[number].lane]];
        landings.operation[landing_count] = receive;
        landings.since_ns[landing_count] = nanoseconds(clock, record->pair[0]);
        landings.seen_ns[landing_count] =
            most(nanoseconds(clock, record->pair[1]), landings.since_ns[landing_count]);
        landings.words[landing_count] = __builtin_popcount(changed);
        landings.first_word[landing_count] = __builtin_ctz(changed);
        landings.last_word[landing_count++] = 31 - __builtin_clz(changed);
    }
    RESIZE_TABLE(landings, landing_count);

    FOR (run, runs.rows) {
        int64_t owner = lanes.owner[runs.lane[run]], first = ranks.first_view[owner], view = NONE;
        for (int64_t row = run_operation[run]; row < run_operation[run + 1]; row++) {
            int64_t done = operations.complete_call[row];
            operations.complete_ns[row] = most(done == NONE ? ranks.end_ns[owner] : calls.end_ns[done],
                                               calls.end_ns[operations.post_call[row]]);
            /* It may have ended in records that were not read. */
            if (done == NONE && !runs.whole[run])
                operations.kind[row] = KIND_OTHER;
            if (operations.state[row] == OUTCOME_CANCELLED)
                operations.bytes[row] = 0;
            uint32_t own_number = operations.comm[row];
            if (view == NONE || views.own_number[view] != own_number) {
                int64_t found = count_up_to(&views.own_number[first], ranks.views[owner], own_number, 0);
                view = found && views.own_number[first + found - 1] == own_number ? first + found - 1 : NONE;
            }
            int64_t peer = operations.peer[row];
            bool is_member = view != NONE && peer >= 0 && peer < views.peers[view];
            operations.comm[row] = view == NONE ? NONE : views.number[view];
            operations.peer[row] = peer == PEER_IS_SELF ? ranks.rank[owner]
                                   : is_member          ? peers[views.first_peer[view] + peer]
                                                        : NONE;
        }
    }
}
