#include "trace/log.h"

#include "core/clock.h"
#include "core/locks.h"
#include "core/settings.h"
#include "core/system.h"
#include "trace/overhead.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Windows grow with the file, so that short runs leave small files and long ones seldom remap. */
enum { SMALLEST_WINDOW = 64 << 10, LARGEST_WINDOW = 1 << 20 };
/* Where the file system has huge pages, one fault maps what would take 512. Only the main thread's file
 * uses them, which bounds the memory of a rank with many threads. */
enum { HUGE_PAGE = 2 << 20, HUGE_PAGES_FROM = 2 * HUGE_PAGE };

struct header log_identity;
atomic_bool log_stopped;

static struct log *main_log;
static atomic_uint files_made;
static _Atomic uint64_t bytes_reserved;
static spinlock header_lock;

/* Files are opened only for a moment. A program that closes every descriptor, or counts them, then
 * neither breaks the recorder nor has its own files written to. */
static bool write_at(const char *path, const void *bytes, size_t length, uint64_t offset)
{
    int file = path ? open(path, O_WRONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    /* A short write sets no errno; the next one says why. */
    size_t done = 0;
    for (ssize_t step = 1; done < length && (step > 0 || errno == EINTR);) {
        errno = EIO;
        step = pwrite(file, (const char *)bytes + done, length - done, (off_t)(offset + done));
        done += step > 0 ? (size_t)step : 0;
    }
    int error = errno;
    close(file);
    errno = error;
    return done == length;
}

static bool write_header(const struct log *log)
{
    spin_acquire(&header_lock);
    struct header header = log_identity;
    header.thread = log->index;
    header.thread_role = (uint8_t)log->role;
    header.threads = atomic_load(&files_made);
    header.checksum = 0x811c9dc5;
    for (size_t i = 0; i < offsetof(struct header, checksum); i++)
        header.checksum = (header.checksum ^ ((const uint8_t *)&header)[i]) * 0x01000193;
    bool written = write_at(log->path, &header, sizeof header, 0);
    spin_release(&header_lock);
    return written;
}

void log_stop(enum stop_reason reason, int error)
{
    if (atomic_exchange(&log_stopped, true))
        return;
    spin_acquire(&header_lock);
    log_identity.stop_reason = (uint8_t)reason;
    spin_release(&header_lock);
    if (main_log)
        write_header(main_log);
    if (reason == STOP_SIZE_LIMIT)
        warn_once("a rank's trace reached --max-size (%lu bytes); its recording stopped and the job goes on",
                  (unsigned long)settings.max_bytes);
    else
        warn_once("cannot record to %s (%s); recording stopped and the job goes on", settings.folder,
                  strerror(error));
}

static char *path_of(const struct log *log)
{
    spin_acquire(&header_lock);
    int rank = log_identity.rank;
    spin_release(&header_lock);
    char *path;
    int length = asprintf(&path, "%s/rank%d.%016lx.%08x.t%u.otr", settings.folder, rank,
                          (unsigned long)log_identity.run, (unsigned)log_identity.process, log->index);
    return length < 0 ? NULL : path;
}

/* The folder may be local to each host, where `overlaptrace run` could not make it. */
static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path, 0777);
        *slash = '/';
    }
}

/* Growing a file past RLIMIT_FSIZE raises SIGXFSZ, which would kill the job. */
static bool within_file_limit(uint64_t bytes)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) || bytes <= limit.rlim_cur;
}

static int create_file(struct log *log)
{
    if (!within_file_limit(HEADER_BYTES))
        return EFBIG;
    char *path = path_of(log);
    if (!path)
        return ENOMEM;
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0 && errno == ENOENT) {
        make_folders(path);
        file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    }
    int error = errno;
    if (file < 0) {
        free(path);
        return error;
    }
    close(file);
    log->path = path;
    return write_header(log) ? 0 : errno;
}

void log_open(struct log *log, enum thread_role role)
{
    *log = (struct log){
        .slot = HEADER_SLOTS, .flushed = HEADER_SLOTS, .role = role, .plain = settings.plain_writes};
    if (atomic_load(&log_stopped))
        return;
    log->index = atomic_fetch_add(&files_made, 1);
    if (role == THREAD_MAIN)
        main_log = log;
    int error = create_file(log);
    if (error)
        log_stop(STOP_DISK, error);
    else if (main_log && log != main_log)
        write_header(main_log);
}

void log_relabel(struct log *log, int rank, int size, bool spawned)
{
    spin_acquire(&header_lock);
    log_identity.rank = rank;
    log_identity.size = size;
    log_identity.spawned = spawned;
    spin_release(&header_lock);
    char *path = log->path ? path_of(log) : NULL;
    spin_acquire(&header_lock);
    if (path && rename(log->path, path) == 0) {
        free(log->path);
        log->path = path;
    } else
        free(path);
    spin_release(&header_lock);
    write_header(log);
}

static bool holds(const struct window *window, const struct record *record)
{
    return window->records && (word)record - (word)window->records < window->slots * RECORD_BYTES;
}

static void unmap(struct window *window)
{
    if (window->records)
        munmap(window->records, window->slots * RECORD_BYTES);
    *window = (struct window){0};
}

static void write_slots(struct log *log, const struct window *window, uint64_t first, uint64_t count)
{
    const struct record *records = window->records + (first - window->first_slot);
    if (!write_at(log->path, records, count * RECORD_BYTES, first * RECORD_BYTES))
        log_stop(STOP_DISK, errno);
}

void log_write_out(struct log *log, const struct record *changed)
{
    int programs_errno = errno;
    if (log->flushed > log->slot) /* a record was retracted */
        write_slots(log, &log->window, log->slot, 1);
    const struct window *window = holds(&log->window, changed) ? &log->window : &log->retired;
    if (holds(window, changed) && window->first_slot + (uint64_t)(changed - window->records) < log->flushed)
        write_slots(log, window, window->first_slot + (uint64_t)(changed - window->records), 1);
    if (log->flushed < log->slot)
        write_slots(log, &log->window, log->flushed, log->slot - log->flushed);
    log->flushed = log->slot;
    errno = programs_errno;
}

/* Disk blocks are reserved first, because a store to a mapped hole on a full disk raises SIGBUS. */
static int map_window(struct log *log, uint64_t offset, uint64_t bytes)
{
    if (!within_file_limit(offset + bytes))
        return EFBIG;
    int file = open(log->path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return errno;
    uint64_t used = log->slot * RECORD_BYTES;
    int error;
    do
        error = posix_fallocate(file, (off_t)used, (off_t)(offset + bytes - used));
    while (error == EINTR);
    bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
    void *records = MAP_FAILED;
    if (!error && !log->plain)
        records = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    close(file);
    if (full)
        return error;
    if (records == MAP_FAILED) {
        log->plain = true;
        log->flushed = log->slot;
        records = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    if (records == MAP_FAILED)
        return errno;
    if (bytes == HUGE_PAGE && !log->plain)
        madvise(records, bytes, MADV_HUGEPAGE);

    if (!holds(&log->retired, log->pinned))
        unmap(&log->retired);
    if (holds(&log->window, log->pinned))
        log->retired = log->window;
    else
        unmap(&log->window);
    log->window = (struct window){records, offset / RECORD_BYTES, bytes / RECORD_BYTES};
    log->cursor = log->window.records + (log->slot - log->window.first_slot);
    log->limit = log->window.records + log->window.slots;
    /* Page faults are better taken here than inside the calls' times. */
    size_t records_a_page = (size_t)getpagesize() / RECORD_BYTES;
    for (size_t i = 0; i < (size_t)(log->limit - log->cursor); i += records_a_page)
        log_publish(log->cursor + i, RECORD_UNWRITTEN);
    return 0;
}

bool log_claim_bytes(uint64_t bytes)
{
    return atomic_fetch_add(&bytes_reserved, bytes) + bytes <= settings.max_bytes;
}

static void advance(struct log *log)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), used = log->slot * RECORD_BYTES,
             offset = used / page * page;
    uint64_t bytes = offset / 4 / page * page;
    bytes = bytes < SMALLEST_WINDOW ? SMALLEST_WINDOW : bytes > LARGEST_WINDOW ? LARGEST_WINDOW : bytes;
    if (log->role == THREAD_MAIN && offset >= HUGE_PAGES_FROM)
        bytes = HUGE_PAGE - offset % HUGE_PAGE;

    uint64_t wanted = offset + bytes - (log->window.records ? used : 0);
    uint64_t before = atomic_fetch_add(&bytes_reserved, wanted);
    uint64_t room =
        before < settings.max_bytes ? (settings.max_bytes - before) / RECORD_BYTES * RECORD_BYTES : 0;
    uint64_t excess = wanted > room ? wanted - room : 0;
    if (offset + bytes <= used + excess) {
        log_stop(STOP_SIZE_LIMIT, 0);
        return;
    }
    int error = map_window(log, offset, bytes - excess);
    if (error)
        log_stop(STOP_DISK, error);
}

struct record *log_next_window(struct log *log)
{
    int programs_errno = errno;
    log_flush(log, NULL);
    if (!atomic_load(&log_stopped)) {
        uint64_t start = clock_ticks();
        advance(log);
        overhead_charge_stall(start);
    }
    errno = programs_errno;
    if (log->cursor != log->limit)
        return log_append(log);
    log->scratch = (struct record){0};
    return &log->scratch;
}

void log_trim(struct log *log)
{
    log_flush(log, NULL);
    if (log->cursor != log->limit && truncate(log->path, (off_t)(log->slot * RECORD_BYTES)) == 0) {
        atomic_fetch_sub(&bytes_reserved, (uint64_t)(log->limit - log->cursor) * RECORD_BYTES);
        log->limit = log->cursor;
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
