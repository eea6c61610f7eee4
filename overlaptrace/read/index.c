/* One pass over a thread's records, a chunk at a time: checks them, cuts them into blocks that can be decoded
 * alone, and picks out the few that are not about one call. */
#include "read/records.h"

#include <math.h>
#include <string.h>

/* Counters of different cores agree far better than this, so a clock that goes back further is damage. */
static const double CLOCK_SLACK_NS = 1e6, LONGEST_RUN_NS = 120 * 86400e9;
static const uint64_t MOST_BYTES = 1ull << 50;

/* What one chunk leaves for the next. Python passes it on unread. */
struct state {
    int64_t operations, block_row, previous_block_row, call_row, call_tick, anchor_tick, anchor_ns;
    bool has_block, has_call, has_anchor, in_lifecycle_call, is_open;
    uint8_t is_lifecycle[(1 << 16) / 8];
    uint16_t defining; /* the site whose definition's text comes next */
};

struct limits {
    double ticks_per_ns, earliest, latest;
    int64_t sites;
};

static bool is_within(double value, double low, double high) { return value >= low && value <= high; }

static bool is_sound_anchor(const struct record *record, const struct state *state, double ticks_per_ns)
{
    double tick = (int64_t)record->large, clock = (int64_t)record->pair[0];
    double by_ticks = (tick - state->anchor_tick) / ticks_per_ns, by_clock = clock - state->anchor_ns;
    return is_within(clock, 0, 0x1p60) && is_within(tick, 0, 0x1p61) && by_clock <= LONGEST_RUN_NS &&
           fabs(by_ticks - by_clock) <= CLOCK_SLACK_NS + 0.05 * by_clock;
}

static bool is_sound_operation(const struct record *record, const struct limits *limits)
{
    int operation = record->flags & 15;
    return (operation <= OP_SYNC || operation == OP_AWAITS) &&
           (record->flags >> MEMORY_SHIFT & 7) <= MEMORY_MANAGED && record->small <= limits->sites;
}

static bool is_sound(const struct record *record, const struct state *state, const struct limits *limits)
{
    bool in_time = is_within((int64_t)record->large, limits->earliest, limits->latest);
    switch (record->kind) {
    case RECORD_FOLD:
        if (!record->fold.count || record->fold.count > record->medium)
            return false;
        /* fall through */
    case RECORD_CALL:
    case RECORD_FAILED_CALL:
    case RECORD_EMPTY_POLL: return record->small && in_time && is_sound_operation(record, limits);
    case RECORD_OPERATION: return state->has_call && is_sound_operation(record, limits);
    case RECORD_DETAIL:
        return state->has_call && record->pair[0] <= MOST_BYTES && record->pair[1] <= MOST_BYTES;
    case RECORD_COMPLETION:
        return state->has_call && (record->flags & 15) <= OUTCOME_FAILED && record->small <= WATCHED_WORDS &&
               record->status.bytes <= MOST_BYTES;
    case RECORD_SLOW: return state->has_call && in_time;
    case RECORD_LANDING:
    case RECORD_PING:
        return (record->small || record->kind == RECORD_PING) &&
               is_within((int64_t)record->pair[0], 0, limits->latest) &&
               is_within((int64_t)record->pair[1], 0, limits->latest);
    case RECORD_ANCHOR: return is_sound_anchor(record, state, limits->ticks_per_ns);
    case RECORD_REGION:
    case RECORD_PAUSE: return in_time;
    case RECORD_LINK:
        return record->flags <= 1 && record->pair[0] <= MOST_BYTES && record->pair[1] <= MOST_BYTES;
    case RECORD_TOTAL: return record->small <= limits->sites;
    case RECORD_GRAIN:
        return state->has_call && record->flags <= MADE_AS_RESIZED && record->pair[0] <= INT32_MAX &&
               record->pair[1] <= INT32_MAX;
    case RECORD_READY: return state->has_call;
    case RECORD_WIRE:
        /* Another thread may have looked before this one began. */
        return is_within((int64_t)record->large, 0, limits->latest) && record->pair[0] <= record->large &&
               record->pair[1] <= MOST_BYTES;
    case RECORD_ROUND:
    case RECORD_HOLD: return in_time && record->flags <= 1 && record->pair[0] <= record->large;
    default: return record->kind != RECORD_UNWRITTEN && record->kind < RECORD_KINDS;
    }
}

static void note_definition(const struct record *record, struct state *state)
{
    const char *text = (const char *)record + 1;
    if (record->kind == RECORD_TEXT && text[0] == '0' + ROLE_LIFECYCLE && !text[1])
        state->is_lifecycle[state->defining / 8] |= 1 << state->defining % 8;
    state->defining = record->kind == RECORD_DEFINITION && record->flags == DEFINE_SITE ? record->large : 0;
}

KERNEL(index_records)
{
    INPUT(uint8_t, chunk);
    INPUT(uint8_t, state_before);
    SCALAR(int64_t, first_row);
    SCALAR(int64_t, block_records);
    SCALAR(int64_t, sites);
    SCALAR(int64_t, thread);
    SCALAR(bool, is_main);
    SCALAR(double, ticks_per_ns);
    INPUT(int64_t, dropped);
    const struct record *records = (const void *)chunk;
    int64_t count = LENGTH(chunk) / RECORD_BYTES, block_count = 0, picked = 0, link_count = 0;

    struct state state = {0};
    memcpy(&state, state_before, least(LENGTH(state_before), sizeof state));
    for (int64_t at = 0; !state.has_anchor && at < count && records[at].kind; at++) {
        state.has_anchor = records[at].kind == RECORD_ANCHOR;
        state.anchor_tick = records[at].large;
        state.anchor_ns = records[at].pair[0];
    }
    double slack = CLOCK_SLACK_NS * ticks_per_ns;
    struct limits limits = {ticks_per_ns, state.anchor_tick - slack,
                            state.has_anchor ? state.anchor_tick + LONGEST_RUN_NS * ticks_per_ns : -1, sites};

    OUTPUTS(blocks, count / block_records + 2, int64_t *row, *tick, *operation);
    OUTPUTS(picks, 256, int64_t *row);
    /* From a record to an operation that lies further off than the block before its own. */
    OUTPUTS(links, 256, int64_t *row, *thread, *slot);
    OUTPUT(int64_t, bad_row, 1);
    OUTPUT(int64_t, highest_site, 1);
    OUTPUT(int64_t, latest_tick, 1);
    *bad_row = NONE;

    FOR (at, count) {
        const struct record *record = &records[at];
        int64_t row = first_row + at;
        if (!is_sound(record, &state, &limits)) {
            *bad_row = row;
            break;
        }
        if (is_call(record) && state.has_call && (int64_t)record->large < state.call_tick - slack) {
            *bad_row = state.call_row; /* either of the two may be the damaged one */
            break;
        }
        if (link_count + AWAITS_PER_RECORD > links.rows) {
            RESIZE_TABLE(links, 2 * link_count);
        }
        bool may_begin = is_call(record) || (record->kind == RECORD_LANDING && !state.has_call);
        bool resumes = state.block_row < dropped[2] && row >= dropped[2];
        if (may_begin && (!state.has_block || resumes || row - state.block_row >= block_records)) {
            state.has_block = true;
            state.previous_block_row = state.block_row;
            blocks.row[block_count] = state.block_row = row;
            blocks.tick[block_count] = is_call(record) ? record->large : record->pair[1];
            blocks.operation[block_count++] = state.operations;
        }

        bool is_picked = false;
        if (is_call(record)) {
            state.has_call = true;
            state.call_row = row;
            state.call_tick = record->large;
            state.is_open = !record->medium;
            is_picked = state.in_lifecycle_call =
                state.is_lifecycle[record->small / 8] >> record->small % 8 & 1;
            *latest_tick = most(*latest_tick, record->large + record->medium);
        } else if (record->kind == RECORD_SLOW) {
            is_picked = state.in_lifecycle_call || !is_main;
            *latest_tick = most(*latest_tick, record->large);
        } else if (record->kind == RECORD_COMPLETION || record->kind == RECORD_LANDING ||
                   record->kind == RECORD_READY) {
            int64_t target = record->medium == thread ? row_of_slot(dropped, record->large) : NONE;
            if (target < state.previous_block_row || target > row) {
                links.row[link_count] = row;
                links.thread[link_count] = record->medium;
                links.slot[link_count++] = record->large;
            }
        } else if (record->kind >= RECORD_ANCHOR && record->kind != RECORD_PROBED_BY &&
                   record->kind != RECORD_GRAIN) {
            is_picked = true;
            note_definition(record, &state);
        }
        if (record->kind <= RECORD_OPERATION || record->kind == RECORD_TOTAL)
            *highest_site = most(*highest_site, record->small);

        int operation = operation_of(record);
        state.operations += operation != OP_NONE && operation != OP_AWAITS;
        for (int entry = 0; operation == OP_AWAITS && entry < AWAITS_PER_RECORD; entry++) {
            if (state.call_row - record->awaits[entry] < state.previous_block_row) {
                links.row[link_count] = row;
                links.thread[link_count] = thread;
                links.slot[link_count++] = slot_of_row(dropped, state.call_row) - record->awaits[entry];
            }
        }
        if (is_picked) {
            if (picked == picks.rows)
                RESIZE_TABLE(picks, 2 * picked);
            picks.row[picked++] = row;
        }
    }
    RESIZE_TABLE(blocks, block_count);
    RESIZE_TABLE(picks, picked);
    RESIZE_TABLE(links, link_count);
    OUTPUT(int64_t, operations, 1);
    OUTPUT(bool, ends_open, 1);
    OUTPUT(uint8_t, state_after, sizeof state);
    *operations = state.operations;
    *ends_open = state.is_open;
    memcpy(state_after, &state, sizeof state);
}
