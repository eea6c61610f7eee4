#include "gpu/journal.h"

#include "core/clock.h"
#include "core/settings.h"
#include "core/system.h"
#include "trace/call.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_CAPACITY = 1024, LONGEST_TEXT = 8192, BATCHES_IN_MAX_SIZE = 32 };
/* A thread that finds this many records waiting writes them itself. */
enum { MOST_WAITING = 1 << 18 };

static struct spool spool;
static atomic_bool recording, mpi_ended, exiting;
static atomic_uint turns_paused;
static collector *_Atomic collectors[GPU_SOURCES];
/* Held while a collector runs, which adds records. */
static pthread_mutex_t collecting = PTHREAD_MUTEX_INITIALIZER;
/* Keeps batches in order. It is taken before `held`, which a runtime's callbacks need and no write holds. */
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static struct batch {
    struct gpu_record *records;
    size_t count, capacity;
    bool has_news; /* anything but readings of the clock */
} waiting;
static struct known_text {
    uint64_t hash;
    uint32_t number;
} *texts;
static uint32_t text_count, text_capacity;

static void stop(int error)
{
    recording = false;
    if (!mpi_ended)
        spool_succeeded(error);
}

static void write_out(bool even_without_news)
{
    pthread_mutex_lock(&writing);
    pthread_mutex_lock(&held);
    struct batch batch = {0};
    if (waiting.has_news || even_without_news || waiting.count >= FIRST_CAPACITY) {
        batch = waiting;
        waiting = (struct batch){0};
    }
    pthread_mutex_unlock(&held);
    size_t most = settings.max_bytes / BATCHES_IN_MAX_SIZE / sizeof *batch.records + 1;
    for (size_t done = 0; done < batch.count && journal_is_recording(); done += most) {
        size_t count = batch.count - done < most ? batch.count - done : most;
        int error = spool_append(&spool, batch.records + done, count * sizeof *batch.records);
        if (error)
            stop(error);
    }
    free(batch.records);
    pthread_mutex_unlock(&writing);
}

static struct gpu_record with_checksum(struct gpu_record record)
{
    uint64_t words[sizeof record / 8], hash = HASH_START;
    memcpy(words, &record, sizeof record);
    for (size_t i = 0; i < LENGTH(words); i++) {
        hash = (hash ^ words[i]) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 32;
    }
    record.checksum = (uint32_t)hash;
    return record;
}

static void put(struct gpu_record record)
{
    if (waiting.count == waiting.capacity) {
        size_t capacity = waiting.capacity ? 2 * waiting.capacity : FIRST_CAPACITY;
        struct gpu_record *grown = realloc(waiting.records, capacity * sizeof record);
        if (!grown) {
            stop(ENOMEM);
            return;
        }
        waiting.records = grown;
        waiting.capacity = capacity;
    }
    waiting.records[waiting.count++] = with_checksum(record);
    waiting.has_news |= record.kind != GPU_CLOCK;
}

static bool is_activity(enum gpu_kind kind)
{
    return (kind >= GPU_KERNEL && kind <= GPU_EVENT) || kind == GPU_HOST_CALL;
}

void journal_put(struct gpu_record record)
{
    /* A long pause must not push out what was recorded before it. Records arrive late, hence the wait. */
    if (!journal_is_recording() ||
        (is_activity(record.kind) && PEEK(recorder_paused) && PEEK(turns_paused) > TURNS_A_WRITE))
        return;
    pthread_mutex_lock(&held);
    put(record);
    bool is_behind = waiting.count >= MOST_WAITING;
    pthread_mutex_unlock(&held);
    if (is_behind)
        write_out(true);
}

static struct known_text *slot_for(uint64_t hash)
{
    for (uint64_t at = hash_word(hash);; at++) {
        struct known_text *slot = &texts[at & (text_capacity - 1)];
        if (!slot->number || slot->hash == hash)
            return slot;
    }
}

static bool make_room_for_text(void)
{
    if (text_count < text_capacity / 2)
        return true;
    uint32_t old_capacity = text_capacity, capacity = old_capacity ? 2 * old_capacity : 256;
    struct known_text *old = texts, *grown = calloc(capacity, sizeof *grown);
    if (!grown) {
        stop(ENOMEM);
        return false;
    }
    texts = grown;
    text_capacity = capacity;
    for (uint32_t i = 0; i < old_capacity; i++)
        if (old[i].number)
            *slot_for(old[i].hash) = old[i];
    free(old);
    return true;
}

static void put_text(uint32_t number, const char *text)
{
    size_t length = strnlen(text, LONGEST_TEXT);
    for (size_t done = 0; done <= length; done += GPU_TEXT_BYTES) {
        bool last = length - done < GPU_TEXT_BYTES;
        struct gpu_record part = {.kind = GPU_TEXT,
                                  .flags = last,
                                  .small = last ? (uint16_t)(length - done) : GPU_TEXT_BYTES,
                                  .correlation = (uint32_t)done,
                                  .name = number};
        memcpy(part.text, text + done, part.small);
        put(part);
    }
}

uint32_t journal_text(const char *text)
{
    if (!text || !journal_is_recording())
        return 0;
    uint64_t hash = hash_text(HASH_START, text);
    pthread_mutex_lock(&held);
    struct known_text *slot = make_room_for_text() ? slot_for(hash) : NULL;
    if (slot && !slot->number) {
        *slot = (struct known_text){hash, ++text_count};
        put_text(slot->number, text);
    }
    uint32_t number = slot ? slot->number : 0;
    pthread_mutex_unlock(&held);
    return number;
}

static void collect(bool last)
{
    pthread_mutex_lock(&collecting);
    /* The timer must leave the profiler alone while the process is taken down. */
    for (enum gpu_source source = 0; source < GPU_SOURCES; source++)
        if (collectors[source] && (last || !exiting))
            collectors[source](source, last);
    pthread_mutex_unlock(&collecting);
}

void journal_flush(bool last)
{
    if (!journal_is_recording())
        return;
    collect(last);
    write_out(true);
}

static void *flush_often(void *unused)
{
    for (unsigned turn = 1; !exiting; turn++) {
        nanosleep(&(struct timespec){.tv_nsec = TURN_NS}, NULL);
        if (!journal_is_recording())
            break;
        turns_paused = recorder_paused ? turns_paused + 1 : 0;
        collect(false);
        if (is_turn_to_write(turn))
            write_out(false);
    }
    return unused;
}

static void flush_at_exit(void)
{
    if (!atomic_exchange(&exiting, true))
        journal_flush(true);
}

/* Destructors run after every exit handler, one of which may yet have started or ended MPI. */
__attribute__((destructor)) static void remove_unless_a_rank(void)
{
    if (!recording || log_identity.pid)
        return;
    pthread_mutex_lock(&writing);
    recording = false;
    unlink(spool.path);
    pthread_mutex_unlock(&writing);
}

static void disable_in_child(void) { recording = false; }

static void keep_texts_and_troubles(struct spool *from, const void *records, size_t count)
{
    for (const struct gpu_record *record = records; count--; record++)
        if (record->kind == GPU_TEXT || record->kind == GPU_STARTED || record->kind == GPU_PROBLEM)
            spool_keep(from, record, sizeof *record);
}

static void open_file(void)
{
    /* Another library's constructor may start a runtime before the recorder's own has run. */
    if (!settings.folder)
        settings_read();
    char *path;
    if (!settings.folder ||
        asprintf(&path, "%s/gpu.%016lx.%016lx.%d.otg", settings.folder, (unsigned long)settings.run,
                 (unsigned long)clock_domain(), getpid()) < 0)
        return;
    spool = (struct spool){.path = path,
                           .record_bytes = sizeof(struct gpu_record),
                           .kind = SPOOL_GPU,
                           .condense = keep_texts_and_troubles};
    struct gpu_record header =
        with_checksum((struct gpu_record){.kind = GPU_HEADER, .name = GPU_FORMAT_VERSION, .text = GPU_MAGIC});
    pthread_atfork(NULL, NULL, disable_in_child);
    if (!(recording = spool_succeeded(spool_open(&spool, &header, sizeof header))))
        return;
    atexit(flush_at_exit);
    start_quiet_thread(flush_often);
}

bool journal_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int programs_errno = errno;
    pthread_once(&once, open_file);
    errno = programs_errno;
    return journal_is_open();
}

bool journal_is_open(void) { return spool.path; }

bool journal_is_recording(void) { return PEEK(recording) && !PEEK(recording_stopped); }

void journal_collect_from(enum gpu_source source, collector *ask)
{
    collectors[source] = ask;
    /* Handlers run newest first, and this one must come before the profiler's own. */
    atexit(flush_at_exit);
}

void journal_mpi_ended(void) { mpi_ended = true; }
