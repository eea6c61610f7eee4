/* One thread's records. They gather in a window, which is appended to the thread's spool when it is full.
 *
 * On a local disk the window is a small mapped file, so a record is safe from the death of the process as
 * soon as it is published. Elsewhere it is private memory, which logs_save copies to that file. The spool's
 * own files are never mapped, and nothing that happens to them can raise a signal. */
#pragma once

#include "trace/condense.h"
#include "trace/stop.h"

#include <pthread.h>

struct log {
    struct record *cursor, *limit;
    uint64_t slot;    /* of the cursor */
    uint64_t full_at; /* from this slot on, the window is written out before the next call */
    uint32_t index;
    enum thread_role role;

    pthread_mutex_t held; /* guards the rest against logs_save and logs_finish */
    struct window *window;
    size_t capacity, written; /* in records; logs_finish writes the first ones early */
    bool is_mapped;
    uint64_t saved_digest;
    _Atomic uint64_t final_length;
    /* What one call adds beyond the window. Its own record has to stay in place until it ends. */
    struct record *overflow, scratch;
    size_t overflow_capacity;
    char *window_path;
    struct condenser condenser;
    struct log *next;
};

/* The fields that all headers of this process share. */
extern struct header log_identity;

void log_open(struct log *log, enum thread_role role);
/* Puts what MPI has said into log_identity, the header and the file's name. */
void log_relabel(struct log *log, int rank, int size, bool spawned);
/* The thread must have no open call. */
void log_write_out(struct log *log);
/* Copies the windows that are not mapped to their files. Any thread may call it. */
void logs_save(void);
/* As MPI ends: writes out all threads' records, and removes the windows' files. */
void logs_finish(void);
/* If MPI starts again. */
void logs_resume(void);
/* Stops the recording if this is an error from a spool, and then returns false. */
bool spool_succeeded(int error);

struct record *log_overflow(struct log *log);

/* A zeroed record. Readers ignore it until log_publish gives it a kind. */
static inline struct record *log_append(struct log *log)
{
    if (unlikely(log->cursor == log->limit))
        return log_overflow(log);
    log->slot++;
    return log->cursor++;
}

static inline bool log_is_full(const struct log *log) { return log->slot >= log->full_at; }

static inline void log_publish(struct record *record, enum record_kind kind)
{
    __atomic_store_n(&record->kind, (uint8_t)kind, __ATOMIC_RELEASE);
}

static inline void log_put(struct log *log, struct record record)
{
    enum record_kind kind = record.kind;
    struct record *target = log_append(log);
    record.kind = RECORD_UNWRITTEN;
    *target = record;
    log_publish(target, kind);
}

/* Takes back the last record appended. */
static inline void log_retract(struct log *log)
{
    *--log->cursor = (struct record){0};
    log->slot--;
}

/* A definition record and the text records that hold its body. */
void log_define(struct log *log, enum definition_kind kind, uint64_t id, const void *body, size_t bytes);
/* A fact about the process, as "name=value". */
void log_fact(struct log *log, const char *format, ...) __attribute__((format(printf, 2, 3)));
