/* One thread's append-only file. A record is in the page cache, safe from the death of the process,
 * as soon as it is published. After any failure the records go to a scratch slot instead. */
#pragma once

#include "trace/format.h"

struct window {
    struct record *records;
    uint64_t first_slot, slots;
};

struct log {
    struct record *cursor, *limit;
    uint64_t slot; /* of the cursor */
    bool plain;    /* the window is private memory, which log_flush writes out */
    uint32_t index;
    /* The open call's record stays addressable until the call ends, even in an earlier window. */
    const struct record *pinned;
    struct window window, retired;
    uint64_t flushed;
    enum thread_role role;
    char *path;
    struct record scratch;
};

/* The fields that all headers of this process share. */
extern struct header log_identity;
INTERNAL extern atomic_bool log_stopped;

void log_open(struct log *log, enum thread_role role);
/* Puts what MPI has said into log_identity, the header and the file's name. */
void log_relabel(struct log *log, int rank, int size, bool spawned);
/* Gives back the disk space reserved beyond the last record. */
void log_trim(struct log *log);
/* Ends all recording in this process, for good, and says why once. */
void log_stop(enum stop_reason reason, int error);
/* Counts bytes written outside the threads' files against --max-size. False if they do not fit. */
bool log_claim_bytes(uint64_t bytes);

struct record *log_next_window(struct log *log);
void log_write_out(struct log *log, const struct record *changed);

/* A zeroed record. Readers ignore it until log_publish gives it a kind. */
static inline struct record *log_append(struct log *log)
{
    if (unlikely(log->cursor == log->limit))
        return log_next_window(log);
    log->slot++;
    return log->cursor++;
}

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

/* Takes back the last record appended. On the plain-write path the next log_flush does so in the file. */
static inline void log_retract(struct log *log)
{
    *--log->cursor = (struct record){0};
    log->slot--;
}

/* Makes new records visible on the plain-write path, and `changed`, an older one, if not NULL. */
static inline void log_flush(struct log *log, const struct record *changed)
{
    if (unlikely(log->plain))
        log_write_out(log, changed);
}

/* A definition record and the text records that hold its body. */
void log_define(struct log *log, enum definition_kind kind, uint64_t id, const void *body, size_t bytes);
/* A fact about the process, as "name=value". */
void log_fact(struct log *log, const char *format, ...) __attribute__((format(printf, 2, 3)));
