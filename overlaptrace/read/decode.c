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
    COLUMN(int64_t, anchors, tick);
    COLUMN(int64_t, anchors, ns);
    INPUT(int64_t, ticks);
    OUTPUT(int64_t, ns, LENGTH(ticks));
    struct clock clock = {.tick = anchors_tick, .ns = anchors_ns, .count = LENGTH(anchors_tick)};
    FOR (row, LENGTH(ticks))
        ns[row] = nanoseconds(&clock, ticks[row]);
}

/* Finds the operation that a record names. Runs are in order of lane, then of row. */
struct finder {
    const int64_t *first_run, *thread, *dropped, *run_row, *run_count, *run_at;
    const int32_t *operation_at;
};

static inline int64_t operation_in(const struct finder *finder, int64_t lane, int64_t slot)
{
    int64_t row = row_of_slot(&finder->dropped[3 * lane], slot), first = finder->first_run[lane];
    int64_t runs = finder->first_run[lane + 1] - first;
    int64_t run = first + count_up_to(&finder->run_row[first], runs, row, runs) - 1;
    if (run < first || row - finder->run_row[run] >= finder->run_count[run])
        return NONE;
    return finder->operation_at[finder->run_at[run] + row - finder->run_row[run]] - 1;
}

static int64_t operation_named(const struct finder *finder, const struct record *record, int64_t first_lane,
                               int64_t lanes)
{
    int64_t lane = first_lane + count_up_to(&finder->thread[first_lane], lanes, record->medium, 0) - 1;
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
    COLUMN(int64_t, runs, lane);
    COLUMN(int64_t, runs, row);
    COLUMN(int64_t, runs, count);
    COLUMN(bool, runs, whole);
    COLUMN(int64_t, lanes, owner);
    COLUMN(int64_t, lanes, thread);
    COLUMN(int64_t, lanes, rows);
    COLUMN(int64_t, lanes, dropped);
    COLUMN(int64_t, lanes, first_site);
    COLUMN(int64_t, ranks, rank);
    COLUMN(int64_t, ranks, first_lane);
    COLUMN(int64_t, ranks, lanes);
    COLUMN(int64_t, ranks, first_anchor);
    COLUMN(int64_t, ranks, anchors);
    COLUMN(int64_t, ranks, first_view);
    COLUMN(int64_t, ranks, views);
    COLUMN(int64_t, ranks, shift_ns);
    COLUMN(double, ranks, drift);
    COLUMN(double, ranks, ns_per_tick);
    COLUMN(int64_t, ranks, end_ns);
    COLUMN(int64_t, anchors, tick);
    COLUMN(int64_t, anchors, ns);
    COLUMN(int32_t, sites, site);
    COLUMN(int16_t, sites, function);
    COLUMN(int8_t, sites, role);
    COLUMN(int64_t, views, own_number);
    COLUMN(int64_t, views, number);
    COLUMN(int64_t, views, first_peer);
    COLUMN(int64_t, views, peers);
    INPUT(int32_t, peers);
    SCALAR(int64_t, end_ns);

    const struct record *records = (const void *)data;
    int64_t total = LENGTH(data) / RECORD_BYTES, calls = 0, operations = 0, landings = 0, references = 0;
    FOR (at, total) {
        int kind = records[at].kind, operation = operation_of(&records[at]);
        calls += is_call(&records[at]);
        operations += operation != OP_NONE && operation != OP_AWAITS;
        landings += kind == RECORD_LANDING;
        references += is_reference(kind);
    }
    UNSET_COLUMN(int32_t, calls, rank, calls);
    UNSET_COLUMN(int32_t, calls, lane, calls);
    UNSET_COLUMN(int16_t, calls, function, calls);
    UNSET_COLUMN(int8_t, calls, role, calls);
    UNSET_COLUMN(int32_t, calls, site, calls);
    UNSET_COLUMN(int64_t, calls, start_ns, calls);
    UNSET_COLUMN(int64_t, calls, end_ns, calls);
    UNSET_COLUMN(int32_t, calls, count, calls);
    UNSET_COLUMN(int64_t, calls, busy_ns, calls);
    OUTPUT_COLUMN(int32_t, calls, spin_ns, calls);
    UNSET_COLUMN(int64_t, calls, longest_ns, calls);
    UNSET_COLUMN(int64_t, calls, cpu_ns, calls);
    UNSET_COLUMN(bool, calls, empty, calls);
    UNSET_COLUMN(bool, calls, open, calls);
    OUTPUT_COLUMN(bool, calls, completes, calls);
    UNSET_COLUMN(int32_t, operations, rank, operations);
    UNSET_COLUMN(int8_t, operations, kind, operations);
    UNSET_COLUMN(int16_t, operations, function, operations);
    UNSET_COLUMN(int8_t, operations, state, operations);
    UNSET_COLUMN(int32_t, operations, post_call, operations);
    UNSET_COLUMN(int32_t, operations, complete_call, operations);
    UNSET_COLUMN(int64_t, operations, post_ns, operations);
    UNSET_COLUMN(int64_t, operations, complete_ns, operations);
    UNSET_COLUMN(int32_t, operations, comm, operations);
    UNSET_COLUMN(int32_t, operations, peer, operations);
    UNSET_COLUMN(int32_t, operations, tag, operations);
    UNSET_COLUMN(int64_t, operations, bytes, operations);
    UNSET_COLUMN(int64_t, operations, bytes_received, operations);
    UNSET_COLUMN(int8_t, operations, memory, operations);
    OUTPUT_COLUMN(uint64_t, operations, address, operations);
    OUTPUT_COLUMN(int8_t, operations, watched_words, operations);
    OUTPUT_COLUMN(int8_t, operations, datatype, operations);
    OUTPUT_COLUMN(int32_t, operations, block_bytes, operations);
    OUTPUT_COLUMN(int32_t, operations, stride_bytes, operations);
    /* Tells the channels of one envelope apart: 1 for a partitioned message, or a persistent collective's. */
    UNSET_COLUMN(uint32_t, operations, series, operations);
    /* Messages of one channel match in this order: that of the posts, or of the matched probes. */
    UNSET_COLUMN(int64_t, operations, order_ns, operations);
    UNSET_COLUMN(int32_t, readies, operation, references);
    UNSET_COLUMN(int32_t, readies, call, references);
    OUTPUT_COLUMN(int32_t, landings, operation, landings);
    OUTPUT_COLUMN(int64_t, landings, since_ns, landings);
    OUTPUT_COLUMN(int64_t, landings, seen_ns, landings);
    OUTPUT_COLUMN(int8_t, landings, words, landings);
    OUTPUT_COLUMN(int8_t, landings, first_word, landings);
    OUTPUT_COLUMN(int8_t, landings, last_word, landings);
    SCRATCH(int32_t, operation_at, total); /* one more than the operation in each record */
    UNSET_SCRATCH(struct reference, waiting, references);
    SCRATCH(bool, was_held, operations);
    SCRATCH(int64_t, first_run, LENGTH(lanes_owner) + 1);
    SCRATCH(int64_t, run_at, LENGTH(runs_lane) + 1);
    SCRATCH(int64_t, run_operation, LENGTH(runs_lane) + 1);
    SCRATCH(struct clock, clocks, LENGTH(ranks_rank));

    FOR (run, LENGTH(runs_lane)) {
        first_run[runs_lane[run] + 1]++;
        run_at[run + 1] = run_at[run] + runs_count[run];
    }
    FOR (lane, LENGTH(lanes_owner))
        first_run[lane + 1] += first_run[lane];
    FOR (owner, LENGTH(ranks_rank)) {
        clocks[owner] = (struct clock){.tick = &anchors_tick[ranks_first_anchor[owner]],
                                       .ns = &anchors_ns[ranks_first_anchor[owner]],
                                       .count = ranks_anchors[owner],
                                       .shift_ns = ranks_shift_ns[owner],
                                       .drift = ranks_drift[owner]};
    }
    struct finder finder = {first_run,  lanes_thread, lanes_dropped, runs_row,
                            runs_count, run_at,       operation_at};

    int64_t call = NONE, operation = NONE, call_row = 0;
    bool failed = false, folded = false;
    references = 0;
    FOR (run, LENGTH(runs_lane)) {
        int64_t lane = runs_lane[run], owner = lanes_owner[lane], first_site = lanes_first_site[lane] - 1;
        int64_t last_call = run_at[run + 1] - 1;
        while (last_call >= run_at[run] && !is_call(&records[last_call]))
            last_call--;
        bool ends_lane = runs_row[run] + runs_count[run] == lanes_rows[lane];
        struct clock clock = clocks[owner];
        for (int64_t at = run_at[run]; at < run_at[run + 1]; at++) {
            const struct record *record = &records[at];
            if (is_call(record)) {
                int64_t start = nanoseconds(&clock, record->large), site = first_site + record->small;
                int64_t end = most(nanoseconds(&clock, record->large + record->medium), start);
                /* A thread's calls follow one another, though counters of two cores can say otherwise. */
                if (call != NONE && calls_lane[call] == lane && calls_end_ns[call] > start && !folded) {
                    calls_end_ns[call] = most(start, calls_start_ns[call]);
                    calls_longest_ns[call] = calls_busy_ns[call] = calls_end_ns[call] - calls_start_ns[call];
                    calls_cpu_ns[call] = least(calls_cpu_ns[call], calls_busy_ns[call]);
                }
                call++;
                call_row = runs_row[run] + at - run_at[run];
                /* One that never returned and is not the last was left by an exception or a longjmp. */
                calls_open[call] = !record->medium && ends_lane && at == last_call;
                failed = record->kind == RECORD_FAILED_CALL || (!record->medium && !calls_open[call]);
                folded = record->kind == RECORD_FOLD;
                end = calls_open[call] ? most(end_ns, start) : end;
                calls_rank[call] = ranks_rank[owner];
                calls_lane[call] = lane;
                calls_function[call] = sites_function[site];
                calls_role[call] = sites_role[site];
                calls_site[call] = sites_site[site];
                calls_start_ns[call] = start;
                calls_end_ns[call] = end;
                calls_count[call] = 1;
                calls_longest_ns[call] = calls_busy_ns[call] = end - start;
                calls_cpu_ns[call] = NONE;
                calls_empty[call] = folded || record->kind == RECORD_EMPTY_POLL;
                if (folded) {
                    double scale = ranks_ns_per_tick[owner];
                    calls_count[call] = record->fold.count & INT32_MAX;
                    calls_busy_ns[call] = least(nearest(record->fold.busy * scale), end - start);
                    calls_longest_ns[call] =
                        least(nearest(record->fold.longest * scale), calls_busy_ns[call]);
                    calls_spin_ns[call] = least(nearest(record->fold.spin * scale), 1 << 30);
                }
            } else if (record->kind == RECORD_SLOW && !calls_open[call]) {
                calls_end_ns[call] = most(nanoseconds(&clock, record->large), calls_start_ns[call]);
                if (!folded)
                    calls_longest_ns[call] = calls_busy_ns[call] = calls_end_ns[call] - calls_start_ns[call];
                calls_cpu_ns[call] = clamp(record->pair[0], 0, calls_busy_ns[call]);
            } else if (record->kind == RECORD_DETAIL && operation != NONE) {
                if (operations_kind[operation] == KIND_COLLECTIVE)
                    operations_series[operation] = record->medium;
                operations_address[operation] = record->large;
                operations_bytes[operation] = record->pair[0];
                operations_bytes_received[operation] = record->pair[1];
            } else if (record->kind == RECORD_GRAIN && operation != NONE) {
                operations_datatype[operation] = record->flags;
                operations_block_bytes[operation] = record->pair[0];
                operations_stride_bytes[operation] = record->pair[1];
            } else if (is_reference(record->kind)) {
                waiting[references++] = (struct reference){at, call, lane, operation};
            }

            int kind = operation_of(record);
            if (kind == OP_AWAITS) {
                calls_completes[call] = true;
                int64_t slot = slot_of_row(&lanes_dropped[3 * lane], call_row);
                for (int entry = 0; entry < AWAITS_PER_RECORD && !failed; entry++) {
                    int64_t listed = record->awaits[entry]
                                         ? operation_in(&finder, lane, slot - record->awaits[entry])
                                         : NONE;
                    if (listed != NONE) {
                        operations_complete_call[listed] = call;
                        operations_state[listed] = calls_open[call] ? OUTCOME_PENDING : OUTCOME_COMPLETE;
                    }
                }
            } else if (kind != OP_NONE) {
                operation_at[at] = ++operation + 1;
                bool lasts = record->flags & OP_OUTLIVES_CALL, is_collective = kind == OP_COLLECTIVE;
                operations_rank[operation] = ranks_rank[owner];
                operations_kind[operation] = KIND_OF[kind];
                operations_function[operation] =
                    record->small ? sites_function[first_site + record->small] : calls_function[call];
                operations_state[operation] = failed                      ? OUTCOME_FAILED
                                              : lasts || calls_open[call] ? OUTCOME_PENDING
                                                                          : OUTCOME_COMPLETE;
                operations_post_call[operation] = call;
                operations_complete_call[operation] = lasts && !failed ? NONE : call;
                operations_order_ns[operation] = operations_post_ns[operation] = calls_start_ns[call];
                operations_comm[operation] = record->envelope.comm;
                operations_peer[operation] = record->envelope.peer;
                operations_tag[operation] = is_collective ? NONE : record->envelope.tag;
                operations_bytes[operation] = record->envelope.bytes;
                operations_bytes_received[operation] = is_collective ? most(record->envelope.tag, 0) : 0;
                operations_memory[operation] = record->flags >> MEMORY_SHIFT & 7;
                operations_series[operation] = kind == OP_PARTITIONED_SEND || kind == OP_PARTITIONED_RECEIVE;
            }
        }
        run_operation[run + 1] = operation + 1;
    }

    int64_t readies = 0;
    FOR (number, references) {
        struct reference *reference = &waiting[number];
        const struct record *record = &records[reference->at];
        int64_t owner = lanes_owner[reference->lane];
        int64_t named = operation_named(&finder, record, ranks_first_lane[owner], ranks_lanes[owner]);
        if (record->kind == RECORD_COMPLETION)
            calls_completes[reference->call] = true;
        if (record->kind == RECORD_LANDING) {
            reference->operation = named;
        } else if (named != NONE && record->kind == RECORD_COMPLETION && record->flags & COMPLETION_IN_HOLD) {
            /* One from another thread's call may have come before it here, but came after it in time. */
            was_held[named] = true;
            operations_complete_call[named] = reference->call;
            if (operations_state[named] == OUTCOME_PENDING)
                operations_state[named] = OUTCOME_COMPLETE;
        } else if (named != NONE && record->kind == RECORD_COMPLETION) {
            if (!was_held[named])
                operations_complete_call[named] = reference->call;
            operations_state[named] = record->flags & 15;
            operations_watched_words[named] = record->small;
            if (record->flags & COMPLETION_HAS_STATUS) {
                operations_peer[named] = record->status.peer;
                operations_tag[named] = record->status.tag;
                operations_bytes[named] = record->status.bytes;
            }
        } else if (named != NONE && record->kind == RECORD_READY) {
            readies_operation[readies] = named;
            readies_call[readies++] = reference->call;
        } else if (named != NONE && reference->operation != NONE) {
            operations_order_ns[reference->operation] = operations_post_ns[named];
        }
    }

    RESIZE_COLUMN(readies, operation, readies);
    RESIZE_COLUMN(readies, call, readies);

    landings = 0;
    FOR (number, references) {
        const struct record *record = &records[waiting[number].at];
        int64_t receive = waiting[number].operation;
        if (record->kind != RECORD_LANDING || receive == NONE)
            continue;
        /* Words beyond the received length are not the message. Of an unfinished receive, all may be. */
        int counted =
            operations_state[receive] == OUTCOME_PENDING ? WATCHED_WORDS : operations_watched_words[receive];
        unsigned changed = record->small & ((1u << counted) - 1);
        if (!changed)
            continue;
        struct clock *clock = &clocks[lanes_owner[waiting[number].lane]];
        landings_operation[landings] = receive;
        landings_since_ns[landings] = nanoseconds(clock, record->pair[0]);
        landings_seen_ns[landings] = most(nanoseconds(clock, record->pair[1]), landings_since_ns[landings]);
        landings_words[landings] = __builtin_popcount(changed);
        landings_first_word[landings] = __builtin_ctz(changed);
        landings_last_word[landings++] = 31 - __builtin_clz(changed);
    }
    OUTPUT(int64_t, landing_count, 1);
    *landing_count = landings;

    FOR (run, LENGTH(runs_lane)) {
        int64_t owner = lanes_owner[runs_lane[run]], first = ranks_first_view[owner], found = 0;
        for (int64_t row = run_operation[run]; row < run_operation[run + 1]; row++) {
            int64_t done = operations_complete_call[row];
            operations_complete_ns[row] = most(done == NONE ? ranks_end_ns[owner] : calls_end_ns[done],
                                               calls_end_ns[operations_post_call[row]]);
            /* It may have ended in records that were not read. */
            if (done == NONE && !runs_whole[run])
                operations_kind[row] = KIND_OTHER;
            if (operations_state[row] == OUTCOME_CANCELLED)
                operations_bytes[row] = 0;
            uint32_t own_number = operations_comm[row];
            found = count_up_to(&views_own_number[first], ranks_views[owner], own_number, found);
            int64_t view =
                found && views_own_number[first + found - 1] == own_number ? first + found - 1 : NONE;
            int64_t peer = operations_peer[row];
            bool is_member = view != NONE && peer >= 0 && peer < views_peers[view];
            operations_comm[row] = view == NONE ? NONE : views_number[view];
            operations_peer[row] = peer == PEER_IS_SELF ? ranks_rank[owner]
                                   : is_member          ? peers[views_first_peer[view] + peer]
                                                        : NONE;
        }
    }
}
