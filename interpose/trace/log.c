#include "trace/log.h"

#include "core/clock.h"
#include "core/files.h"
#include "core/settings.h"
#include "core/system.h"
#include "trace/overhead.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A write to a server takes long whatever its size. Other threads get a quarter, as there may be many. */
enum {
    LOCAL_WINDOW = 256 << 10,
    REMOTE_WINDOW = 2 << 20,
    SMALLEST_WINDOW = 2 << 10,
    WINDOWS_IN_MAX_SIZE = 64
};
/* A call may begin in any but the last eighth of a window, which is for the records that it adds. */
enum { SLACKS_IN_A_WINDOW = 8 };

struct header log_identity;
_Atomic uint8_t recording_stopped;

static struct log *_Atomic logs, *main_log;
static atomic_uint files_made;
static pthread_mutex_t identity_lock = PTHREAD_MUTEX_INITIALIZER;

static struct header header_of(const struct log *log)
{
    struct header header = log_identity;
    header.length = log->final_length;
    header.thread = log->index;
    header.thread_role = (uint8_t)log->role;
    header.stop_reason = recording_stopped;
    header.threads = files_made;
    header.checksum = 0x811c9dc5;
    for (size_t i = 0; i < offsetof(struct header, checksum); i++)
        header.checksum = (header.checksum ^ ((const uint8_t *)&header)[i]) * 0x01000193;
    return header;
}

static void update_header(const struct log *log)
{
    if (!log)
        return;
    pthread_mutex_lock(&identity_lock);
    struct header header = header_of(log);
    file_write(log->condenser.spool.path, &header, sizeof header, 0);
    pthread_mutex_unlock(&identity_lock);
}

bool spool_succeeded(int error)
{
    if (error)
        recording_stop(error == SPOOLS_FULL ? STOP_SIZE_LIMIT
                       : error == ENOMEM    ? STOP_MEMORY
                                            : STOP_DISK,
                       error);
    return !error;
}

void recording_stop(enum stop_reason reason, int error)
{
    if (!atomic_compare_exchange_strong(&recording_stopped, &(uint8_t){STOP_NONE}, (uint8_t)reason))
        return;
    update_header(main_log);
    if (reason == STOP_SIZE_LIMIT)
        warn_once(
            "--max-size (%lu bytes) is too small even for a rank's latest calls and what they refer to; "
            "its recording stopped and the job goes on",
            (unsigned long)settings.max_bytes);
    else if (reason == STOP_FIBERS)
        warn_once("too many user-level threads are inside MPI calls at once; recording stopped and the job "
                  "goes on");
    else
        warn_once("cannot record to %s (%s); recording stopped and the job goes on", settings.folder,
                  error == ESTALE ? "a file was truncated or replaced" : strerror(error));
}

static char *path_of(const struct log *log)
{
    char *path;
    int length = asprintf(&path, "%s/rank%d.%016lx.%08x.t%u.otr", settings.folder, log_identity.rank,
                          (unsigned long)log_identity.run, (unsigned)log_identity.process, log->index);
    return length < 0 ? NULL : path;
}

static int open_spool(struct log *log)
{
    struct spool *spool = &log->condenser.spool;
    pthread_mutex_lock(&identity_lock);
    *spool = (struct spool){.path = path_of(log),
                            .record_bytes = RECORD_BYTES,
                            .kind = SPOOL_CALLS,
                            .thread = log->index,
                            .condense = condense_calls};
    struct header header = header_of(log);
    pthread_mutex_unlock(&identity_lock);
    return spool->path ? spool_open(spool, &header, sizeof header) : ENOMEM;
}

static size_t bytes_of_window(size_t records) { return sizeof(struct window) + records * RECORD_BYTES; }

static void start_window(struct log *log)
{
    __atomic_store_n(&log->window->first_slot, log->slot, __ATOMIC_RELEASE);
    log->cursor = log->window->records;
    log->limit = log->cursor + log->capacity;
    log->full_at = log->slot + log->capacity - log->capacity / SLACKS_IN_A_WINDOW;
    log->written = 0;
}

static int open_window(struct log *log)
{
    bool is_remote = settings.plain_writes || file_is_remote(settings.folder);
    size_t bytes = is_remote ? REMOTE_WINDOW : LOCAL_WINDOW;
    bytes =
        bytes < settings.max_bytes / WINDOWS_IN_MAX_SIZE ? bytes : settings.max_bytes / WINDOWS_IN_MAX_SIZE;
    bytes /= log->role == THREAD_MAIN ? 1 : 4;
    log->capacity = (bytes > SMALLEST_WINDOW ? bytes : SMALLEST_WINDOW) / RECORD_BYTES;
    bytes = bytes_of_window(log->capacity + 1); /* an unwritten record always ends it */
    struct window *window = calloc(1, bytes);
    if (!window ||
        asprintf(&log->window_path, "%s/.latest.%016lx.%016lx.t%u", settings.folder,
                 (unsigned long)log_identity.run, (unsigned long)log_identity.process, log->index) < 0) {
        free(window);
        return ENOMEM;
    }
    /* Writing the file first reserves its blocks: a store to a mapped hole on a full disk raises SIGBUS. */
    int error = spools_reserve(bytes), refusal = 0;
    void *mapping = NULL;
    if (!error && !is_remote && !(error = file_create(log->window_path, window, bytes)))
        log->is_mapped = !(refusal = file_map(log->window_path, bytes, &mapping));
    if (refusal) {
        unlink(log->window_path);
        warn_once("cannot map files in %s (%s); records are written in batches, so a crash may lose its last "
                  "second of calls",
                  settings.folder, strerror(refusal));
    }
    if (error || log->is_mapped)
        free(window);
    if (error)
        return error;
    log->window = log->is_mapped ? mapping : window;
    memset(log->window, 0, bytes); /* page faults are better taken here than inside the calls' times */
    log->window->is_copy = !log->is_mapped;
    start_window(log);
    return 0;
}

void log_open(struct log *log, enum thread_role role)
{
    *log = (struct log){.slot = HEADER_SLOTS, .role = role, .held = PTHREAD_MUTEX_INITIALIZER};
    if (recording_stopped)
        return;
    int programs_errno = errno;
    log->index = files_made++;
    if (spool_succeeded(open_spool(log))) {
        if (role == THREAD_MAIN)
            main_log = log;
        else
            update_header(main_log);
        if (spool_succeeded(open_window(log)))
            for (log->next = logs; !atomic_compare_exchange_weak(&logs, &log->next, log);)
                ;
    }
    errno = programs_errno;
}

void log_relabel(struct log *log, int rank, int size, bool spawned)
{
    struct spool *spool = &log->condenser.spool;
    pthread_mutex_lock(&identity_lock);
    log_identity.rank = rank;
    log_identity.size = size;
    log_identity.spawned = spawned;
    char *path = log == main_log ? path_of(log) : NULL;
    if (path && rename(spool->path, path) == 0) {
        free(spool->path);
        spool->path = path;
    } else
        free(path);
    pthread_mutex_unlock(&identity_lock);
    update_header(main_log);
}

struct record *log_overflow(struct log *log)
{
    size_t used = log->overflow_capacity, capacity = used ? 2 * used : log->capacity;
    struct record *grown = recording_stopped ? NULL : allocate(capacity * RECORD_BYTES);
    if (!grown) {
        log->scratch = (struct record){0};
        return &log->scratch;
    }
    pthread_mutex_lock(&log->held);
    if (used)
        memcpy(grown, log->overflow, used * RECORD_BYTES);
    free(log->overflow);
    log->overflow = grown;
    log->overflow_capacity = capacity;
    pthread_mutex_unlock(&log->held);
    log->cursor = grown + used;
    log->limit = grown + capacity;
    return log_append(log);
}

/* Their thread may be adding more. */
__attribute__((no_sanitize("thread"))) static size_t count_published(const struct record *records,
                                                                     size_t most)
{
    size_t count = 0;
    while (count < most && __atomic_load_n(&records[count].kind, __ATOMIC_ACQUIRE))
        count++;
    return count;
}

/* Of the window and the overflow together, those up to `end`. */
static int append_to_spool(struct log *log, size_t end)
{
    int error = 0;
    while (log->written < end && !error) {
        bool in_window = log->written < log->capacity;
        size_t count = (in_window && end > log->capacity ? log->capacity : end) - log->written;
        error = spool_append(&log->condenser.spool,
                             in_window ? log->window->records + log->written
                                       : log->overflow + (log->written - log->capacity),
                             count * RECORD_BYTES);
        log->written += count;
    }
    return error;
}

void log_write_out(struct log *log)
{
    if (recording_stopped)
        return;
    uint64_t start = clock_ticks();
    pthread_mutex_lock(&log->held);
    size_t count = log->slot - log->window->first_slot;
    int error = append_to_spool(log, count);
    if (!error) {
        memset(log->window->records, 0, (count < log->capacity ? count : log->capacity) * RECORD_BYTES);
        free(log->overflow);
        log->overflow = NULL;
        log->overflow_capacity = 0;
        start_window(log);
    }
    pthread_mutex_unlock(&log->held);
    spool_succeeded(error);
    overhead_charge_stall(start);
}

/* Only the last few records ever change: the open call's, and folds. */
__attribute__((no_sanitize("thread"))) static uint64_t digest_of(const struct window *window, size_t count)
{
    enum { LAST_FEW = 16 };
    word digest = mixed(window->first_slot, count);
    for (size_t i = count > LAST_FEW ? count - LAST_FEW : 0; i < count; i++)
        digest = mixed(digest, (word)window->records[i].medium << 8 | window->records[i].flags);
    return digest;
}

static int save(struct log *log)
{
    size_t count = count_published(log->window->records, log->capacity);
    uint64_t digest = digest_of(log->window, count);
    if (digest == log->saved_digest || (log->written && count <= log->written))
        return 0;
    /* In place, so that a kill never finds the file empty. */
    int error = file_write(log->window_path, log->window, bytes_of_window(count + 1), 0);
    log->saved_digest = digest;
    return error == ENOENT ? file_create(log->window_path, log->window, bytes_of_window(count + 1)) : error;
}

void logs_save(void)
{
    for (struct log *log = logs; log && !recording_stopped; log = log->next) {
        pthread_mutex_lock(&log->held);
        int error = log->is_mapped ? 0 : save(log);
        pthread_mutex_unlock(&log->held);
        spool_succeeded(error);
    }
}

__attribute__((destructor)) static void save_at_exit(void)
{
    if (log_identity.pid == getpid())
        logs_save();
}

void logs_finish(void)
{
    int programs_errno = errno;
    for (struct log *log = logs; log && !recording_stopped; log = log->next) {
        pthread_mutex_lock(&log->held);
        int error = append_to_spool(log, count_published(log->window->records, log->capacity) +
                                             count_published(log->overflow, log->overflow_capacity));
        if (!error)
            unlink(log->window_path);
        if (!error && spools_have_parts) {
            log->final_length = log->condenser.spool.length;
            update_header(log);
        }
        pthread_mutex_unlock(&log->held);
        spool_succeeded(error);
    }
    errno = programs_errno;
}

void logs_resume(void)
{
    for (struct log *log = logs; log && !recording_stopped; log = log->next) {
        size_t bytes = bytes_of_window(log->capacity + 1);
        pthread_mutex_lock(&log->held);
        int error = log->is_mapped ? file_create(log->window_path, log->window, bytes) : 0;
        if (log->is_mapped && !error)
            error = file_map(log->window_path, bytes, &(void *){log->window});
        pthread_mutex_unlock(&log->held);
        spool_succeeded(error);
    }
}

void log_define(struct log *log, enum definition_kind kind, uint64_t id, const void *body, size_t bytes)
{
    log_put(log,
            (struct record){
                .kind = RECORD_DEFINITION, .flags = (uint8_t)kind, .medium = (uint32_t)bytes, .large = id});
    for (size_t done = 0; done < bytes; done += RECORD_BYTES - 1) {
        struct record text = {.kind = RECORD_TEXT};
        size_t left = bytes - done;
        memcpy((char *)&text + 1, (const char *)body + done,
               left < RECORD_BYTES - 1 ? left : RECORD_BYTES - 1);
        log_put(log, text);
    }
}

void log_fact(struct log *log, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log_define(log, DEFINE_FACT, 0, text, strlen(text));
}
