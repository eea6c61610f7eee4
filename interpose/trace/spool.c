#include "trace/spool.h"

#include "core/clock.h"
#include "core/files.h"
#include "core/settings.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HEADS_IN_MAX_SIZE = 4, EPOCHS_IN_MAX_SIZE = 16, RECORDS_READ_AT_ONCE = 8192 };
/* The summary is held in memory too. */
enum { LARGEST_SUMMARY = 64 << 20 };
/* Threads' and GPUs' events are collected this late at most, so the heads may lack the last of them. */
enum { LONGEST_DELAY_NS = 2 * TURN_NS };

atomic_bool spools_have_parts;

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static struct spool *spools;
static char *summary_path;
static bool may_drop, has_lost_kept;
static uint64_t used_bytes, epoch_bytes, summary_bytes;
/* Epoch 0 is the heads'. Those from 1 to `oldest_epoch` - 1 are dropped. */
static uint64_t epoch, oldest_epoch = 1;
static uint64_t run_began_ns, heads_ended_ns, epoch_began_ns[LENGTH(spools->parts)];

static void name_part(const struct spool *spool, const struct part *part, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s.%lu", spool->path, (unsigned long)part->offset);
}

static uint64_t end_of_oldest_part(const struct spool *spool)
{
    return spool->part_count > 1 ? spool->parts[1].offset : spool->length;
}

static bool has_oldest_epoch(const struct spool *spool)
{
    return spool->part_count && spool->parts->epoch == oldest_epoch;
}

size_t spool_keep(struct spool *spool, const void *bytes, size_t length)
{
    size_t at = spool->kept_bytes;
    if (at + length > spool->kept_capacity) {
        char *grown = at < LARGEST_SUMMARY ? realloc(spool->kept, 2 * (at + length)) : NULL;
        if ((has_lost_kept |= !grown))
            return SIZE_MAX;
        spool->kept = grown;
        spool->kept_capacity = 2 * (at + length);
    }
    memcpy(spool->kept + at, bytes, length);
    spool->kept_bytes += length;
    return at;
}

static int condense_oldest_part(struct spool *spool)
{
    char path[PATH_MAX];
    name_part(spool, spool->parts, path);
    size_t piece = RECORDS_READ_AT_ONCE * spool->record_bytes;
    uint64_t bytes = end_of_oldest_part(spool) - spool->parts->offset;
    void *records = malloc(piece);
    int error = records ? 0 : ENOMEM;
    for (uint64_t done = 0; done < bytes && !error; done += piece) {
        size_t length = bytes - done < piece ? bytes - done : piece;
        if (!(error = file_read(path, records, length, done)))
            spool->condense(spool, records, length / spool->record_bytes);
    }
    free(records);
    spool->resumes_at = end_of_oldest_part(spool);
    return error ? error : has_lost_kept ? SPOOLS_FULL : 0;
}

/* It takes its name only once it is whole, and before any part goes. */
static int write_summary(void)
{
    char draft[PATH_MAX];
    snprintf(draft, sizeof draft, "%s.new", summary_path);
    uint64_t resumed_ns = epoch_began_ns[(oldest_epoch + 1) % LENGTH(epoch_began_ns)];
    struct summary_header header = {SUMMARY_MAGIC, (int64_t)(heads_ended_ns - run_began_ns),
                                    (int64_t)(resumed_ns - run_began_ns), run_began_ns};
    int error = file_create(draft, &header, sizeof header);
    uint64_t length = sizeof header;
    for (const struct spool *spool = spools; spool && !error; spool = spool->next) {
        struct summary_section section = {spool->kind, spool->thread, spool->resumes_at, spool->kept_bytes};
        if (spool->resumes_at && !(error = file_write(draft, &section, sizeof section, length))) {
            error = file_write(draft, spool->kept, spool->kept_bytes, length + sizeof section);
            length += sizeof section + spool->kept_bytes;
        }
    }
    if (error || (rename(draft, summary_path) && (error = errno)))
        unlink(draft);
    summary_bytes = length;
    return error;
}

static int drop_oldest_epoch(void)
{
    int error = 0;
    for (struct spool *spool = spools; spool && !error; spool = spool->next)
        if (has_oldest_epoch(spool))
            error = condense_oldest_part(spool);
    if (error || (error = write_summary())) {
        may_drop = false; /* a second try would count those records twice */
        return error;
    }
    for (struct spool *spool = spools; spool; spool = spool->next)
        if (has_oldest_epoch(spool)) {
            char path[PATH_MAX];
            name_part(spool, spool->parts, path);
            unlink(path);
            used_bytes -= end_of_oldest_part(spool) - spool->parts->offset;
            memmove(spool->parts, spool->parts + 1, --spool->part_count * sizeof *spool->parts);
        }
    oldest_epoch++;
    return 0;
}

static void begin_epoch(void)
{
    uint64_t now = epoch_began_ns[++epoch % LENGTH(epoch_began_ns)] = clock_ns(CLOCK_MONOTONIC);
    epoch_bytes = 0;
    if (atomic_exchange(&spools_have_parts, true))
        return;
    uint64_t half = (now - run_began_ns) / 2;
    heads_ended_ns = now - (half < LONGEST_DELAY_NS ? half : LONGEST_DELAY_NS);
}

/* The summary counts twice, as the next one is written beside it. */
static int make_room(size_t bytes)
{
    while (used_bytes + bytes + 2 * summary_bytes > settings.max_bytes) {
        int error = may_drop && oldest_epoch < epoch ? drop_oldest_epoch() : SPOOLS_FULL;
        if (error)
            return error;
    }
    used_bytes += bytes;
    epoch_bytes += bytes;
    return 0;
}

static int write_to_part(struct spool *spool, const void *bytes, size_t length)
{
    bool is_new = !spool->part_count || spool->parts[spool->part_count - 1].epoch != epoch;
    if (is_new)
        spool->parts[spool->part_count++] = (struct part){epoch, spool->length};
    const struct part *part = &spool->parts[spool->part_count - 1];
    char path[PATH_MAX];
    name_part(spool, part, path);
    return is_new ? file_create(path, bytes, length)
                  : file_write(path, bytes, length, spool->length - part->offset);
}

int spool_append(struct spool *spool, const void *bytes, size_t length)
{
    if (!length)
        return 0;
    int programs_errno = errno;
    pthread_mutex_lock(&held);
    uint64_t share = settings.max_bytes / (epoch ? EPOCHS_IN_MAX_SIZE : HEADS_IN_MAX_SIZE);
    if (may_drop && epoch_bytes > share)
        begin_epoch();
    int error = make_room(length);
    if (!error)
        error = spool->is_head_full ? write_to_part(spool, bytes, length)
                                    : file_write(spool->path, bytes, length, spool->length);
    spool->length += error ? 0 : length;
    /* Only now, as these records may be from the time that the other heads cover. */
    spool->is_head_full = epoch > 0;
    pthread_mutex_unlock(&held);
    errno = programs_errno;
    return error;
}

int spools_reserve(size_t bytes)
{
    int programs_errno = errno;
    pthread_mutex_lock(&held);
    int error = make_room(bytes);
    pthread_mutex_unlock(&held);
    errno = programs_errno;
    return error;
}

int spool_open(struct spool *spool, const void *bytes, size_t length)
{
    int error = file_create(spool->path, bytes, length);
    if (error)
        return error;
    pthread_mutex_lock(&held);
    used_bytes += spool->length = length;
    spool->next = spools;
    spools = spool;
    pthread_mutex_unlock(&held);
    return 0;
}

void spools_begin_run(uint64_t process)
{
    pthread_mutex_lock(&held);
    if (!summary_path) {
        run_began_ns = clock_ns(CLOCK_MONOTONIC);
        if (asprintf(&summary_path, "%s/summary.%016lx.%016lx.otl", settings.folder,
                     (unsigned long)settings.run, (unsigned long)process) < 0)
            summary_path = NULL;
    }
    may_drop = summary_path;
    pthread_mutex_unlock(&held);
}

void spools_end_run(void)
{
    pthread_mutex_lock(&held);
    may_drop = false;
    pthread_mutex_unlock(&held);
}
