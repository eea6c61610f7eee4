#include "watch/watch.h"

#include "core/locks.h"
#include "core/settings.h"
#include "core/system.h"
#include "pmpi/abi.h"
#include "trace/call.h"
#include "watch/memory.h"
#include "watch/words.h"

#include <sys/prctl.h>

enum {
    MOST_WATCHES = 256,
    WATCHES_AT_ONCE = 16,
    ALL_WORDS = (1 << WATCHED_WORDS) - 1,
    /* Each entry or exit looks at this many buffers, and one more for each LOOK_EVERY_NS that has passed. */
    FREE_LOOKS = 4,
    LOOK_EVERY_NS = 500,
    /* A shorter call cannot have copied a fragment of a message. */
    SHORTEST_CALL_NS = 400,
    /* After this many polls with no work between them, they share one look in each SHARED_LOOK_NS. */
    POLLS_OF_A_SPIN = 16,
    SHARED_LOOK_NS = 40000,
};
/* Watching may take CREDIT_NS at once, then one part in SHARE of the time, and a nanosecond for so many bytes
 * received, which is 4% of their copy at 10 GB/s. A look that is left out would blur what was seen, so whole
 * receives are: none is taken on from when the credit is used up until it is RESUMING_NS again, and those at
 * hand are given up at a debt of DEBT_NS. */
enum { CREDIT_NS = 4000000, SHARE = 300, BYTES_EARNING_A_NS = 250, RESUMING_NS = 500000, DEBT_NS = 20000000 };
/* Only a look on both sides of each poll tells what the polls moved from what moved between them, so those
 * looks may take this many times as much. In a spin they delay no work, and are free. */
enum { ALLOWANCES_OF_POLLS = 10 };
/* A look that takes longer was descheduled. */
enum { LONGEST_LOOK_NS = 100000 };
#define MARKER 0x5ac3a55a3c96e1d7u

struct watch {
    struct layout layout;
    word buffer, request;
    uint64_t expected[WATCHED_WORDS];
    uint32_t landed; /* a bit for each word that has changed */
    bool marked, active;
    uint64_t looked_at; /* a tick; 0 once it is given up */
    struct place receive;
    struct watch *next_spare;
};

atomic_uint watch_count;
static struct watch *watches[MOST_WATCHES], *spares;
static unsigned turn;
static spinlock held;
static uint64_t look_every, shortest_call, shared_look;
/* The tick at which all looks so far will have been paid for. */
static uint64_t paid_until;
static bool is_resting, has_rested;

static int64_t credit_ns(uint64_t now)
{
    double owed_ns = paid_until > now ? (double)(paid_until - now) / SHARE / clock_ticks_per_ns() : 0;
    return CREDIT_NS - (int64_t)owed_ns;
}

static void pay(uint64_t start, uint64_t end, unsigned share)
{
    uint64_t ticks = end > start ? end - start : 0, most = clock_ticks_in(LONGEST_LOOK_NS);
    paid_until = (paid_until > start ? paid_until : start) + (ticks < most ? ticks : most) * share;
}

static struct iovec word_of(const struct watch *watch, int index)
{
    return (struct iovec){(void *)(watch->buffer + (word)watch->layout.displacements[index]),
                          watch->layout.width};
}

static unsigned list_words(const struct watch *watch, uint32_t mask, struct iovec *words)
{
    unsigned count = 0;
    for (; mask; mask &= mask - 1)
        words[count++] = word_of(watch, __builtin_ctz(mask));
    return count;
}

/* Returns where the next buffer's words begin. */
static const char *unpack(const struct watch *watch, uint32_t mask, const char *packed, uint64_t *values)
{
    for (; mask; mask &= mask - 1, packed += watch->layout.width) {
        values[__builtin_ctz(mask)] = 0;
        memcpy(&values[__builtin_ctz(mask)], packed, watch->layout.width);
    }
    return packed;
}

static bool read_all(const struct watch *watch, uint64_t *values)
{
    struct iovec words[WATCHED_WORDS];
    char packed[WATCHED_WORDS * sizeof *values];
    return words_read(words, list_words(watch, ALL_WORDS, words), packed) &&
           unpack(watch, ALL_WORDS, packed, values);
}

/* Turns the bytes from `first_bytes[i]` on of each word between their own values and the marker's. */
static bool flip(const struct watch *watch, uint64_t *values, const uint8_t *first_bytes)
{
    struct iovec words[WATCHED_WORDS];
    char packed[WATCHED_WORDS * sizeof *values], *end = packed;
    unsigned count = 0;
    for (int i = 0; i < WATCHED_WORDS; i++) {
        char *value = (char *)&values[i];
        for (unsigned byte = first_bytes[i]; byte < watch->layout.width; byte++)
            *end++ = value[byte] ^= (char)(MARKER >> 8 * byte);
        if (first_bytes[i] < watch->layout.width)
            words[count++] = (struct iovec){(char *)word_of(watch, i).iov_base + first_bytes[i],
                                            watch->layout.width - first_bytes[i]};
    }
    return !count || words_write(words, count, packed);
}

/* MPI may be writing to these words at this moment; a torn value only counts as a change. A buffer that
 * cannot be read is passed over, as the program may have protected it for a while. */
static void look(struct log *log, struct watch **batch, unsigned count, uint64_t now)
{
    static struct iovec words[WATCHES_AT_ONCE * WATCHED_WORDS]; /* a fiber's stack may be small */
    static char packed[LENGTH(words) * sizeof(uint64_t)];
    unsigned word_count = 0;
    for (unsigned i = 0; i < count; i++)
        word_count += list_words(batch[i], ALL_WORDS & ~batch[i]->landed, words + word_count);
    if (!word_count)
        return;
    if (!words_read(words, word_count, packed)) {
        for (unsigned i = 0; count > 1 && i < count; i++)
            look(log, batch + i, 1, now);
        return;
    }
    for (const char *next = packed; count--; batch++) {
        struct watch *watch = *batch;
        uint64_t values[WATCHED_WORDS];
        uint32_t changed = 0, waiting = ALL_WORDS & ~watch->landed;
        next = unpack(watch, waiting, next, values);
        for (; waiting; waiting &= waiting - 1) {
            int index = __builtin_ctz(waiting);
            changed |= (uint32_t)(values[index] != watch->expected[index]) << index;
        }
        if (changed)
            log_put(log, (struct record){.kind = RECORD_LANDING,
                                         .small = (uint16_t)changed,
                                         .medium = watch->receive.thread,
                                         .large = watch->receive.slot,
                                         .pair = {watch->looked_at, now}});
        watch->landed |= changed;
        if (now > watch->looked_at)
            watch->looked_at = now;
    }
}

static void look_in_turn(struct log *log, uint64_t budget, uint64_t now)
{
    struct watch *batch[WATCHES_AT_ONCE];
    unsigned count = PEEK(watch_count), gathered = 0;
    for (unsigned visited = 0; visited < count && budget; visited++) {
        struct watch *watch = watches[turn++ % count];
        if (watch->landed == ALL_WORDS)
            continue;
        budget--;
        batch[gathered++] = watch;
        if (gathered == WATCHES_AT_ONCE) {
            look(log, batch, gathered, now);
            gathered = 0;
        }
    }
    look(log, batch, gathered, now);
}

static void remove_markers(const struct watch *watch, uint64_t received)
{
    uint64_t values[WATCHED_WORDS];
    uint8_t first_bytes[WATCHED_WORDS], width = (uint8_t)watch->layout.width;
    if ((received != LENGTH_UNKNOWN && received >= watch->layout.positions[WATCHED_WORDS - 1] + width) ||
        !read_all(watch, values))
        return;
    for (int i = 0; i < WATCHED_WORDS; i++) {
        uint64_t position = watch->layout.positions[i];
        if (received != LENGTH_UNKNOWN && position < received)
            first_bytes[i] = received - position < width ? (uint8_t)(received - position) : width;
        else
            first_bytes[i] = values[i] == watch->expected[i] ? 0 : width;
    }
    flip(watch, values, first_bytes);
}

static void let_go(struct watch *watch, uint64_t received)
{
    if (watch->marked)
        remove_markers(watch, received);
    watch->active = false;
    unsigned at = 0;
    while (watches[at] != watch)
        at++;
    watches[at] = watches[--watch_count];
}

static void note_rest(struct log *log)
{
    if (!has_rested)
        log_fact(log, "watch_thinned=1");
    is_resting = has_rested = true;
}

/* Returns the tick at which it ended. */
static uint64_t look_in_call(struct call *call, uint64_t unseen_ticks, uint64_t now)
{
    uint64_t start = clock_ticks();
    lock(&held);
    /* A marker cannot be taken back while its message may be landing, so that watch waits blindly for its
     * end. */
    if (credit_ns(start) < -DEBT_NS || PEEK(recorder_paused)) {
        for (unsigned i = PEEK(watch_count); i--;)
            if (watches[i]->marked) {
                watches[i]->landed = ALL_WORDS;
                watches[i]->looked_at = 0;
            } else
                let_go(watches[i], LENGTH_UNKNOWN);
        if (!PEEK(recorder_paused))
            note_rest(&call->thread->log);
    }
    look_in_turn(&call->thread->log, FREE_LOOKS + unseen_ticks / look_every, now);
    uint64_t end = call->thread->last_look = clock_ticks();
    if (call->thread->spinning_polls <= POLLS_OF_A_SPIN)
        pay(start, end, call->role >= ROLE_TEST ? SHARE / ALLOWANCES_OF_POLLS : SHARE);
    unlock(&held);
    return end;
}

void watch_at_entry(struct call *call)
{
    call->thread->spinning_polls = 0;
    look_in_call(call, call->start - call->thread->last_exit, call->start);
}

void watch_at_exit(struct call *call)
{
    struct thread *thread = call->thread;
    uint64_t ticks = (call->returned = call->end) - call->start;
    thread->spinning_polls = call->role >= ROLE_TEST ? thread->spinning_polls + 1 : 0;
    bool tells_little =
        (ticks < shortest_call && call->role >= ROLE_TEST) || thread->spinning_polls > POLLS_OF_A_SPIN;
    if (tells_little && call->end - thread->last_look < shared_look)
        return;
    bool was_slow = ticks > thresholds.slow_call;
    uint64_t before = was_slow ? clock_ticks() : call->end; /* a slow call has had other upkeep since */
    uint64_t now = look_in_call(call, ticks, call->end);
    overhead_charge(before, now);
    if (!was_slow) {
        call->end = now;
        call->record->medium = saturated(call->end - call->start) | 1;
    }
}

static bool overlaps_another(const struct watch *watch)
{
    for (unsigned i = 0; i < PEEK(watch_count); i++)
        if (word_of(watches[i], 0).iov_base == word_of(watch, 0).iov_base)
            return true;
    return false;
}

static bool takes_on_more(struct call *call, uint64_t bytes)
{
    uint64_t earned = clock_ticks_in(bytes / BYTES_EARNING_A_NS) * SHARE;
    lock(&held);
    paid_until -= earned < paid_until ? earned : paid_until;
    if (credit_ns(call->start) < (is_resting ? RESUMING_NS : 0))
        note_rest(&call->thread->log);
    else
        is_resting = false;
    bool takes = !is_resting && PEEK(watch_count) < MOST_WATCHES;
    unlock(&held);
    return takes;
}

static bool lies_in_ordinary_memory(word buffer, const struct layout *layout)
{
    word low = UINTPTR_MAX, high = 0;
    for (int i = 0; i < WATCHED_WORDS; i++) {
        word address = buffer + (word)layout->displacements[i];
        low = address < low ? address : low;
        high = address + layout->width > high ? address + layout->width : high;
    }
    return memory_is_ordinary(low, high);
}

struct watch *watch_begin(struct call *call, struct place receive, word buffer, const struct layout *layout,
                          bool may_mark)
{
    if (!receive.slot || !takes_on_more(call, layout->positions[WATCHED_WORDS - 1]))
        return NULL;
    call->delayed = true;
    uint64_t start = clock_ticks();
    bool is_ordinary = lies_in_ordinary_memory(buffer, layout);
    lock(&held);
    struct watch *watch = !is_ordinary ? NULL : spares ? spares : allocate(sizeof *watch);
    if (watch) {
        spares = watch->next_spare;
        *watch = (struct watch){
            .layout = *layout, .buffer = buffer, .receive = receive, .request = abi.request_null};
        watch->active =
            PEEK(watch_count) < MOST_WATCHES && !overlaps_another(watch) && read_all(watch, watch->expected);
    }
    if (watch && watch->active) {
        watches[watch_count++] = watch;
        /* A narrower marker would too often equal the data. */
        watch->marked = may_mark && settings.watch == WATCH_MARK && layout->width >= 4;
        if (watch->marked && !flip(watch, watch->expected, (uint8_t[WATCHED_WORDS]){0}))
            let_go(watch, LENGTH_UNKNOWN);
    }
    uint64_t end = clock_ticks();
    if (watch)
        watch->looked_at = end;
    pay(start, end, SHARE);
    unlock(&held);
    return watch;
}

void watch_name(struct watch *watch, word request)
{
    lock(&held);
    watch->request = request;
    unlock(&held);
}

unsigned watch_end(struct call *call, struct watch *watch, uint64_t received)
{
    unsigned words = 0;
    uint64_t start = clock_ticks();
    lock(&held);
    if (watch->active) {
        if (received != LENGTH_UNKNOWN && watch->looked_at) {
            if (watch->looked_at != call->returned)
                look(&call->thread->log, &watch, 1, call->end);
            while (words < WATCHED_WORDS && watch->layout.positions[words] < received)
                words++;
        }
        let_go(watch, received);
    }
    watch->next_spare = spares;
    spares = watch;
    uint64_t end = clock_ticks();
    pay(start, end, SHARE);
    unlock(&held);
    overhead_charge(start, end);
    return words;
}

static bool is_named(const struct watch *watch, word requests, int count)
{
    for (int i = 0; i < count; i++)
        if (handle_at(requests, i) == watch->request)
            return true;
    return false;
}

void watch_look_away(word requests, int count)
{
    lock(&held);
    for (unsigned i = PEEK(watch_count); i--;)
        if (watches[i]->request != abi.request_null && is_named(watches[i], requests, count))
            let_go(watches[i], LENGTH_UNKNOWN);
    unlock(&held);
}

void watch_abandon_all(void)
{
    lock(&held);
    while (watch_pending())
        let_go(watches[0], LENGTH_UNKNOWN);
    unlock(&held);
}

static void *sample(void *unused)
{
    prctl(PR_SET_TIMERSLACK, 1); /* the default adds 50 µs to every sleep */
    struct timespec interval = {(time_t)(settings.watch_every_ns / 1000000000),
                                (long)(settings.watch_every_ns % 1000000000)};
    for (;;) {
        nanosleep(&interval, NULL);
        if (!watch_pending() || (!this_thread && !thread_attach(THREAD_RECORDER)))
            continue;
        lock(&held);
        if (!PEEK(recorder_paused))
            look_in_turn(&this_thread->log, MOST_WATCHES, clock_ticks());
        unlock(&held);
        if (log_is_full(&this_thread->log))
            log_write_out(&this_thread->log);
    }
    return unused;
}

void watch_start(void)
{
    look_every = clock_ticks_in(LOOK_EVERY_NS) + 1;
    shortest_call = clock_ticks_in(SHORTEST_CALL_NS);
    shared_look = clock_ticks_in(SHARED_LOOK_NS);
    if (settings.watch == WATCH_OFF || !settings.watch_every_ns)
        return;
    if (!start_quiet_thread(sample))
        warn_once("cannot start the thread for --watch-every; buffers are watched at MPI calls only");
}
