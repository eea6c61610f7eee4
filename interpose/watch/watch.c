#include "watch/watch.h"

#include "core/locks.h"
#include "core/settings.h"
#include "core/system.h"
#include "mpi/abi.h"
#include "trace/call.h"
#include "watch/memory.h"
#include "watch/pages.h"

#include <sys/prctl.h>

enum {
    MOST_WATCHES = 256,
    ALL_WORDS = (1 << WATCHED_WORDS) - 1,
    /* Each entry or exit looks at this many buffers, and one more for each LOOK_EVERY_NS that has passed.
     * That keeps looking to about a tenth of the time, however many receives are pending. */
    FREE_LOOKS = 4,
    LOOK_EVERY_NS = 500,
    /* In a shorter gap between calls, nothing worth telling apart can land and nothing can be unmapped. */
    SHORTEST_GAP_NS = 400,
};
#define MARKER 0x5ac3a55a3c96e1d7u

struct watch {
    struct layout layout;
    word buffer, low, high, request;
    uint64_t expected[WATCHED_WORDS];
    uint32_t landed; /* a bit for each word that has changed */
    bool marked, active;
    bool doubted, blind;           /* its buffer may have been freed; it has been unmapped */
    uint64_t looked_at, mapped_at; /* ticks */
    uint64_t page_changes;         /* when its words were last known to be readable */
    struct place receive;
    struct watch *next_spare;
};

atomic_uint watch_count;
static struct watch *watches[MOST_WATCHES], *spares;
static unsigned turn;
static spinlock held;
uint64_t watch_shortest_gap;
static uint64_t look_every;
/* The tick at which a gap last ended in which the program could have unmapped a buffer. */
static uint64_t last_gap_end;
/* Of a gap so long that asking the kernel costs nothing beside it, even about a request that is named. */
static uint64_t last_long_gap_end;

/* MPI may be writing to these words at this moment; a torn value only counts as a change. */
#define RACY __attribute__((no_sanitize("address", "thread", "alignment")))

RACY static inline uint64_t load(word address, unsigned width)
{
    return width == 8   ? *(volatile uint64_t *)address
           : width == 4 ? *(volatile uint32_t *)address
           : width == 2 ? *(volatile uint16_t *)address
                        : *(volatile uint8_t *)address;
}

/* Flips bytes `from` and up of a word between its own value and the marker. */
RACY static void flip(word address, unsigned from, unsigned width)
{
    for (unsigned byte = from; byte < width; byte++)
        ((volatile uint8_t *)address)[byte] ^= (uint8_t)(MARKER >> 8 * byte);
}

static inline word address_of(const struct watch *watch, int index)
{
    return watch->buffer + (word)watch->layout.displacements[index];
}

/* A protected buffer may become readable again. What is mapped where an unmapped one was is another's. */
static bool copy_words(struct watch *watch, struct copies *copies)
{
    word addresses[WATCHED_WORDS];
    for (int i = 0; i < WATCHED_WORDS; i++)
        addresses[i] = address_of(watch, i);
    if (memory_copy_words(addresses, watch->layout.width, copies))
        return true;
    watch->blind = !memory_still_mapped(watch->low, watch->high);
    return false;
}

static bool is_readable(struct watch *watch)
{
    if (watch->blind)
        return false;
    uint64_t changes = PEEK(page_changes);
    struct copies copies;
    if (unlikely(watch->page_changes != changes) && !copy_words(watch, &copies))
        return false;
    watch->page_changes = changes;
    return true;
}

/* At the copies, or without any at the buffer itself. */
static void look(struct log *log, struct watch *watch, const struct copies *copies, uint64_t now)
{
    uint32_t changed = 0;
    unsigned width = watch->layout.width;
    for (uint32_t waiting = ALL_WORDS & ~watch->landed; waiting; waiting &= waiting - 1) {
        int index = __builtin_ctz(waiting);
        word address = copies ? (word)copies->bytes + (word)index * width : address_of(watch, index);
        changed |= (uint32_t)(load(address, width) != watch->expected[index]) << index;
    }
    if (changed && !PEEK(recorder_paused))
        log_put(log, (struct record){.kind = RECORD_LANDING,
                                     .small = (uint16_t)changed,
                                     .medium = watch->receive.thread,
                                     .large = watch->receive.slot,
                                     .pair = {watch->looked_at, now}});
    watch->landed |= changed;
    if (now > watch->looked_at)
        watch->looked_at = now;
}

static bool is_named(const struct watch *watch, word requests, int count)
{
    for (int i = 0; i < count; i++)
        if (handle_at(requests, i) == watch->request)
            return true;
    return false;
}

/* Some programs drop a receive that will never match, and free its buffer. That is wrong, but harmless
 * until someone reads the buffer. */
static bool safe_to_read(struct watch *watch, const struct call *call, uint64_t now)
{
    enum { MOST_SEARCHED = 64 };
    if (!is_readable(watch))
        return false;
    if (watch->mapped_at >= last_gap_end)
        return true;
    if (!watch->doubted && watch->mapped_at >= last_long_gap_end &&
        is_named(watch, (word)call->handles,
                 call->handle_count < MOST_SEARCHED ? call->handle_count : MOST_SEARCHED))
        return true;
    watch->mapped_at = now;
    watch->blind = !memory_still_mapped(watch->low, watch->high);
    return !watch->blind;
}

static void look_in_turn(struct log *log, const struct call *call, uint64_t budget, uint64_t now)
{
    unsigned count = PEEK(watch_count);
    for (unsigned visited = 0; visited < count && budget; visited++) {
        struct watch *watch = watches[turn++ % count];
        /* The thread for --watch-every runs beside the program, so no check would hold until a load. */
        struct copies copies;
        if (watch->landed != ALL_WORDS &&
            (call ? safe_to_read(watch, call, now) : !watch->blind && copy_words(watch, &copies))) {
            look(log, watch, call ? NULL : &copies, now);
            budget--;
        }
    }
}

void watch_at_entry(struct call *call)
{
    uint64_t gap = call->start - call->thread->last_exit;
    lock(&held);
    last_gap_end = call->start;
    if (gap > thresholds.slow_call)
        last_long_gap_end = call->start;
    look_in_turn(&call->thread->log, call, FREE_LOOKS + gap / look_every, call->start);
    unlock(&held);
    /* After a short gap the looks count as part of the call, so that a tight loop still looks tight. */
    call->delayed |= gap > thresholds.python_spin;
}

void watch_at_exit(struct call *call)
{
    bool was_slow = call->end - call->start > thresholds.slow_call;
    uint64_t before = was_slow ? clock_ticks() : call->end; /* a slow call has had other upkeep since */
    call->thread->last_exit_look = call->end;
    lock(&held);
    look_in_turn(&call->thread->log, call, FREE_LOOKS + (call->end - call->start) / look_every, call->end);
    unlock(&held);
    uint64_t now = clock_ticks();
    overhead_charge(before, now);
    if (!was_slow) {
        call->end = now;
        call->record->medium = saturated(call->end - call->start) | 1;
    }
}

static bool overlaps_another(const struct watch *watch)
{
    for (unsigned i = 0; i < PEEK(watch_count); i++)
        if (address_of(watches[i], 0) == address_of(watch, 0))
            return true;
    return false;
}

struct watch *watch_begin(struct call *call, struct place receive, word buffer, const struct layout *layout,
                          bool may_mark)
{
    word low = UINTPTR_MAX, high = 0, addresses[WATCHED_WORDS];
    uint64_t changes = PEEK(page_changes);
    for (int i = 0; i < WATCHED_WORDS; i++) {
        word address = addresses[i] = buffer + (word)layout->displacements[i];
        low = address < low ? address : low;
        high = address + layout->width > high ? address + layout->width : high;
    }
    call->delayed = true;
    if (!receive.slot || !memory_is_ordinary(low, high, addresses, layout->width))
        return NULL;

    lock(&held);
    struct watch *watch = spares ? spares : allocate(sizeof *watch);
    if (watch) {
        spares = watch->next_spare;
        *watch = (struct watch){.layout = *layout,
                                .buffer = buffer,
                                .low = low,
                                .high = high,
                                .receive = receive,
                                .page_changes = changes,
                                .looked_at = clock_ticks(),
                                .request = abi.request_null};
        watch->mapped_at = watch->looked_at;
        watch->active = PEEK(watch_count) < MOST_WATCHES && !overlaps_another(watch);
    }
    if (watch && watch->active) {
        /* A narrower marker would too often equal the data. */
        watch->marked = may_mark && settings.watch == WATCH_MARK && layout->width >= 4;
        for (int i = 0; i < WATCHED_WORDS; i++) {
            if (watch->marked)
                flip(address_of(watch, i), 0, layout->width);
            watch->expected[i] = load(address_of(watch, i), layout->width);
        }
        watches[watch_count++] = watch;
    }
    unlock(&held);
    return watch;
}

void watch_name(struct watch *watch, word request)
{
    lock(&held);
    watch->request = request;
    unlock(&held);
}

void watch_doubt(struct watch *watch)
{
    lock(&held);
    watch->doubted = true;
    unlock(&held);
}

static void remove_markers(struct watch *watch, uint64_t received)
{
    unsigned width = watch->layout.width;
    for (int i = 0; i < WATCHED_WORDS; i++) {
        uint64_t position = watch->layout.positions[i];
        if (received != LENGTH_UNKNOWN && position < received) {
            if (received - position < width)
                flip(address_of(watch, i), (unsigned)(received - position), width);
        } else if (load(address_of(watch, i), width) == watch->expected[i])
            flip(address_of(watch, i), 0, width);
    }
}

static void let_go(struct watch *watch, uint64_t received)
{
    if (watch->marked && is_readable(watch) &&
        (received != LENGTH_UNKNOWN || memory_still_mapped(watch->low, watch->high)))
        remove_markers(watch, received);
    watch->active = false;
    unsigned at = 0;
    while (watches[at] != watch)
        at++;
    watches[at] = watches[--watch_count];
}

unsigned watch_end(struct call *call, struct watch *watch, uint64_t received)
{
    unsigned words = 0;
    lock(&held);
    if (watch->active) {
        if (received != LENGTH_UNKNOWN && is_readable(watch)) {
            look(&call->thread->log, watch, NULL, call->end);
            while (words < WATCHED_WORDS && watch->layout.positions[words] < received)
                words++;
        }
        let_go(watch, received);
    }
    watch->next_spare = spares;
    spares = watch;
    unlock(&held);
    return words;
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
        look_in_turn(&this_thread->log, NULL, MOST_WATCHES, clock_ticks());
        unlock(&held);
        log_flush(&this_thread->log, NULL);
    }
    return unused;
}

void watch_start(void)
{
    look_every = clock_ticks_in(LOOK_EVERY_NS) + 1;
    watch_shortest_gap = clock_ticks_in(SHORTEST_GAP_NS);
    if (settings.watch == WATCH_OFF || !settings.watch_every_ns)
        return;
    if (!start_quiet_thread(sample))
        warn_once("cannot start the thread for --watch-every; buffers are watched at MPI calls only");
}
