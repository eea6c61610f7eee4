/* The files of one process, held within --max-size.
 *
 * A spool is an append-only stream of records. Its first file, the head, grows until the process has used a
 * quarter of its room. The rest goes into parts, named by their decimal offsets, which all spools begin anew
 * at each epoch. When the room is used up, the oldest epoch's parts are condensed into one summary and
 * deleted. */
#pragma once

#include "trace/format.h"

struct spool {
    char *path;
    size_t record_bytes;
    enum spool_kind kind;
    uint32_t thread;
    /* Puts what must outlive these records into `kept`, by spool_keep. They come in order. */
    void (*condense)(struct spool *spool, const void *records, size_t count);

    /* Offsets are in the stream, as if it were one file. */
    uint64_t length, resumes_at;
    struct part {
        uint64_t epoch, offset;
    } parts[32]; /* those on disk, oldest first */
    unsigned part_count;
    bool is_head_full;
    char *kept;
    size_t kept_bytes, kept_capacity;
    struct spool *next;
};

/* Functions that return an int give 0 or an error number, which is SPOOLS_FULL at --max-size. */
enum { SPOOLS_FULL = -1 };

/* Makes the head. The fields before `length` must be set. */
int spool_open(struct spool *spool, const void *bytes, size_t length);
int spool_append(struct spool *spool, const void *bytes, size_t length);
/* For `condense`. Returns the offset in `kept`, or SIZE_MAX if there is no room. */
size_t spool_keep(struct spool *spool, const void *bytes, size_t length);

/* Counts a file that is no spool against --max-size. */
int spools_reserve(size_t bytes);
/* Old parts may be dropped only between these two, so that what follows MPI does not push it out. */
void spools_begin_run(uint64_t process);
void spools_end_run(void);
/* From then on, records may be dropped. */
INTERNAL extern atomic_bool spools_have_parts;

/* The recorder's own threads take turns at this pace. Short jobs write at each, and long ones once a second,
 * since every write is a request to a parallel file system's servers. */
enum { TURN_NS = 100000000, TURNS_A_WRITE = 10, TURNS_OF_A_SHORT_JOB = 50 };

static inline bool is_turn_to_write(unsigned turn)
{
    return turn <= TURNS_OF_A_SHORT_JOB || turn % TURNS_A_WRITE == 0;
}
