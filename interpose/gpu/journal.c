#include "gpu/journal.h"

#include "core/clock.h"
#include "core/settings.h"
#include "core/system.h"
#include "trace/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BUFFERED_RECORDS = 1024, FLUSH_EVERY_NS = 100000000, LONGEST_TEXT = 8192 };

static char *path;
static atomic_bool recording, mpi_ended, exiting;
static void (*_Atomic collector)(bool last);
/* Held while the collector runs. It adds records, so `held` is taken second. */
static pthread_mutex_t flushing = PTHREAD_MUTEX_INITIALIZER;

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static struct gpu_record buffer[BUFFERED_RECORDS];
static size_t buffered;
static uint64_t written;
static struct known_text {
    uint64_t hash;
    uint32_t number;
} *texts;
static uint32_t text_count, text_capacity;

static void stop(enum stop_reason reason, int error)
{
    recording = false;
    if (!mpi_ended)
        log_stop(reason, error);
}

static void write_out(void)
{
    int programs_errno = errno, error;
    size_t bytes = buffered * sizeof *buffer;
    buffered = 0;
    if (!bytes || !journal_is_recording())
        return;
    if (!log_claim_bytes(bytes))
        stop(STOP_SIZE_LIMIT, 0);
    else if ((error = write_into_file(path, buffer, bytes, written)))
        stop(STOP_DISK, error);
    written += bytes;
    errno = programs_errno;
}

static void put(struct gpu_record record)
{
    uint64_t words[sizeof record / 8], hash = HASH_START;
    memcpy(words, &record, sizeof record);
    for (size_t i = 0; i < LENGTH(words); i++) {
        hash = (hash ^ words[i]) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 32;
    }
    record.checksum = (uint32_t)hash;
    buffer[buffered++] = record;
    if (buffered == BUFFERED_RECORDS)
        write_out();
}

void journal_put(struct gpu_record record)
{
    if (!journal_is_recording())
        return;
    pthread_mutex_lock(&held);
    put(record);
    pthread_mutex_unlock(&held);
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
        stop(STOP_MEMORY, ENOMEM);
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

void journal_flush(bool last)
{
    if (!journal_is_recording())
        return;
    pthread_mutex_lock(&flushing);
    /* The timer must leave the profiler alone while the process is taken down. */
    if (collector && (last || !exiting))
        collector(last);
    pthread_mutex_unlock(&flushing);
    pthread_mutex_lock(&held);
    write_out();
    pthread_mutex_unlock(&held);
}

static void *flush_often(void *unused)
{
    while (journal_is_recording() && !exiting) {
        nanosleep(&(struct timespec){.tv_nsec = FLUSH_EVERY_NS}, NULL);
        journal_flush(false);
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
    pthread_mutex_lock(&held);
    recording = false;
    unlink(path);
    pthread_mutex_unlock(&held);
}

static void disable_in_child(void) { recording = false; }

static void open_file(void)
{
    /* Another library's constructor may start CUDA before the recorder's own has run. */
    if (!settings.folder)
        settings_read();
    if (!settings.folder ||
        asprintf(&path, "%s/gpu.%016lx.%016lx.%d.otg", settings.folder, (unsigned long)settings.run,
                 (unsigned long)clock_domain(), getpid()) < 0) {
        path = NULL;
        return;
    }
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path, 0777);
        *slash = '/';
    }
    pthread_atfork(NULL, NULL, disable_in_child);
    recording = true;
    journal_put((struct gpu_record){.kind = GPU_HEADER, .name = GPU_FORMAT_VERSION, .text = GPU_MAGIC});
    journal_flush(false);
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

bool journal_is_open(void) { return path; }

bool journal_is_recording(void) { return PEEK(recording) && !PEEK(log_stopped); }

void journal_collect_from(void (*collect)(bool last))
{
    collector = collect;
    /* Handlers run newest first, and this one must come before the profiler's own. */
    atexit(flush_at_exit);
}

void journal_mpi_ended(void) { mpi_ended = true; }
