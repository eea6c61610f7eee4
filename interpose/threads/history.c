#include "threads/history.h"

#include "core/settings.h"
#include "threads/ring.h"

enum {
    /* An absence of this length gets a span that ends with it. Under the default timer slack, every sleep. */
    EXACT_ABSENCE_NS = 50000,
    /* Shorter ones are added up over this many times as long. */
    SPAN_IN_ABSENCES = 20,
    /* The main thread gets this much of the file at each level, and all others together the same. */
    MOST_BYTES_A_LEVEL = 4 << 20,
    LEVELS_IN_MAX_SIZE = 256,
    LAST_LEVEL = 24,
};

static unsigned sharing = 1;

void history_share_among(unsigned threads) { sharing = threads ? threads : 1; }

unsigned history_level(uint64_t records)
{
    uint64_t room = settings.max_bytes / LEVELS_IN_MAX_SIZE;
    uint64_t level =
        records * sizeof(struct threads_record) / (room < MOST_BYTES_A_LEVEL ? room + 1 : MOST_BYTES_A_LEVEL);
    return level < LAST_LEVEL ? (unsigned)level : LAST_LEVEL;
}

static void put(struct history *history, struct threads_record record)
{
    record.slot = history->slot;
    record.tid = history->tid;
    threads_file_put(record);
    history->level = history_level(history->records += history->slot ? sharing : 1);
}

void history_begin(struct history *history, uint16_t slot, uint32_t tid, uint64_t time)
{
    history->slot = slot;
    history->tid = tid;
    history->since = history->span.start = time;
}

void history_end(struct history *history)
{
    uint64_t *ns = history->span.ns;
    if (history->since > history->span.start)
        put(history, (struct threads_record){
                         .kind = THREADS_SPAN, .time = history->span.start, .values = {ns[0], ns[1], ns[2]}});
    ns[STATE_RUNNING] = ns[STATE_ASLEEP] = ns[STATE_QUEUED] = 0;
    history->span.start = history->since;
}

void history_advance_mixed(struct history *history, uint64_t asleep_ns, uint64_t queued_ns, uint64_t time)
{
    if (time <= history->since)
        return;
    uint64_t *ns = history->span.ns, length = time - history->since;
    queued_ns = queued_ns < length ? queued_ns : length;
    asleep_ns = asleep_ns < length - queued_ns ? asleep_ns : length - queued_ns;
    uint64_t absent = asleep_ns + queued_ns, exact = (uint64_t)EXACT_ABSENCE_NS << history->level;
    /* A reader puts a span's absences at its end, so one that has any must not grow long. */
    if (ns[STATE_ASLEEP] + ns[STATE_QUEUED] &&
        (absent >= exact || time - history->span.start > SPAN_IN_ABSENCES * exact))
        history_end(history);
    ns[STATE_RUNNING] += length - absent;
    ns[STATE_ASLEEP] += asleep_ns;
    ns[STATE_QUEUED] += queued_ns;
    history->since = time;
    if (absent >= exact)
        history_end(history);
}

void history_advance(struct history *history, enum thread_state state, uint64_t time)
{
    history_advance_mixed(history, state == STATE_ASLEEP ? UINT64_MAX : 0,
                          state == STATE_QUEUED ? UINT64_MAX : 0, time);
}

void history_sample(struct history *history, word address, uint64_t time)
{
    if (history->samples_seen++ & (((uint64_t)1 << history->level) - 1))
        return;
    struct threads_record record = {.kind = THREADS_SAMPLE, .time = time};
    record.values[0] = threads_file_module(address, &record.values[1]);
    record.values[2] = (uint64_t)SAMPLE_PERIOD_NS << history->level;
    put(history, record);
}
