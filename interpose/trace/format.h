/* The trace file: a header, then 32-byte records, little-endian. overlaptrace/read/format.py mirrors it.
 *
 * A slot is a byte offset divided by 32. Times are ticks, which anchors tie to CLOCK_MONOTONIC. A new thread
 * carries on the file of one that has ended. Version 2 has no window, parts or summary. Version 1 has no
 * sources either: its site is one frame, of role, function, language, path, offset or line, and build ID or
 * function. */
#pragma once

#include "core/base.h"

#define FORMAT_MAGIC "OVLTRACE"
enum {
    FORMAT_VERSION = 5,
    HEADER_BYTES = 256,
    RECORD_BYTES = 32,
    HEADER_SLOTS = HEADER_BYTES / RECORD_BYTES
};

enum stop_reason { STOP_NONE, STOP_SIZE_LIMIT, STOP_DISK, STOP_MEMORY, STOP_FIBERS };
enum thread_role { THREAD_OTHER, THREAD_MAIN, THREAD_RECORDER };

struct header {
    char magic[8];
    uint32_t version, thread;
    uint64_t run;          /* the same in all files of a launch */
    uint64_t world;        /* the launcher's name for this MPI_COMM_WORLD, hashed; 0 if unknown */
    uint64_t process;      /* the same in all files of a process */
    uint64_t clock_domain; /* the same in processes that share CLOCK_MONOTONIC */
    double ticks_per_ns;   /* a first estimate */
    int32_t rank, size, pid;
    uint8_t thread_role, stop_reason, spawned, unused;
    uint32_t threads; /* in the main thread's file: how many files this process has made */
    char host[68];
    uint64_t started_ns; /* on CLOCK_REALTIME; it orders worlds that the launcher does not tell apart */
    uint64_t length;     /* of a file that goes on in parts: with all of them, once MPI has ended */
    char reserved[92];
    uint32_t checksum; /* 32-bit FNV-1a of all that comes before it */
};

/* Each comment gives the fields in the order flags, small, medium, large and payload; "-" is unused. */
enum record_kind {
    RECORD_UNWRITTEN,   /* a record's kind is stored last, so this marks the end */
    RECORD_CALL,        /* operation; site; ticks; entry; envelope or awaits */
    RECORD_FAILED_CALL, /* the same */
    RECORD_EMPTY_POLL,  /* the same */
    RECORD_FOLD,        /* -; site; ticks to the last exit; first entry; fold */
    /* One more operation of the call before it: operation; site of its _init, or 0; -; -; envelope or awaits
     */
    RECORD_OPERATION,
    /* Of the operation before it, from 16 KiB: -; -; persistent collective's number; address; bytes, received
     */
    RECORD_DETAIL,
    /* By the call before it: outcome; watched words within the message; operation's thread; its slot; status
     */
    RECORD_COMPLETION,
    RECORD_SLOW,    /* the call before it took over 50 µs: -; -; -; exit; CPU nanoseconds */
    RECORD_LANDING, /* -; a bit for each changed word; receive's thread; its slot; the last look, this look */
    RECORD_ANCHOR,  /* -; -; -; tick; nanoseconds */
    RECORD_DEFINITION, /* definition_kind; -; length of its body; its number */
    RECORD_TEXT,       /* 31 bytes of that body */
    RECORD_PROBED_BY,  /* of the receive before it: -; -; probe's thread; its slot */
    RECORD_REGION,     /* 1 if it begins; depth; name; tick */
    RECORD_PAUSE,      /* 1 if it begins; -; -; tick */
    /* Operations in a pause: kind; -; persistent collective's number; first tick; envelope, its bytes a count
     */
    RECORD_SKIPPED,
    RECORD_PING, /* -; -; its number; peer; sent, received */
    RECORD_LINK, /* 1 if between nodes; -; -; peer; bytes, nanoseconds */
    /* An operation ended on another channel than it was posted on, or on none: kind; -; its thread; its slot;
     * envelope, its bytes +1 or -1 */
    RECORD_RECOUNT,
    /* Only in a summary, of what was dropped: */
    RECORD_COUNT, /* kind, or 0 if of no channel; -; persistent collective's number; count; envelope */
    RECORD_TOTAL, /* -; site, or 0 for sends; -; count; ticks, or the sends' bytes */
    /* Since version 4: */
    RECORD_GRAIN, /* of the operation before it: constructor; -; -; -; a block's mean bytes, and stride */
    RECORD_READY, /* by the call before it: -; -; partitioned send's thread; its slot */
    /* Since version 5: */
    /* 1 if a post or a wait's edge came since the last; -; the most that was sent; this look; the last look,
     * bytes received */
    RECORD_WIRE,
    RECORD_HOLD,  /* of the call before it: 1 if it reached its deadline; -; block; exit; entry */
    RECORD_ROUND, /* of an experiment: -; -; its number; end; start */
    RECORD_KINDS
};

enum constructor { MADE_AS_VECTOR = 1, MADE_AS_INDEXED, MADE_AS_STRUCT, MADE_AS_SUBARRAY, MADE_AS_RESIZED };

/* The low four bits of the flags of a call or an operation. */
enum operation_kind {
    OP_NONE,
    OP_SEND,
    OP_RECEIVE,
    OP_COLLECTIVE,
    OP_PROBE,
    OP_PUT,
    OP_GET,
    OP_IO,
    OP_OTHER,
    OP_PARTITIONED_SEND,
    OP_PARTITIONED_RECEIVE,
    OP_SYNC,        /* ends the open one-sided or split operations of a window or file */
    OP_AWAITS = 15, /* the payload lists operations that this call completes */
};
enum memory_kind { MEMORY_UNKNOWN, MEMORY_HOST, MEMORY_PINNED, MEMORY_DEVICE, MEMORY_MANAGED };
enum { MEMORY_SHIFT = 4, OP_OUTLIVES_CALL = 0x80 };

enum role { ROLE_LOCAL, ROLE_LIFECYCLE, ROLE_IO, ROLE_POST, ROLE_BLOCKING, ROLE_WAIT, ROLE_TEST, ROLE_PROBE };
enum outcome { OUTCOME_COMPLETE, OUTCOME_PENDING, OUTCOME_CANCELLED, OUTCOME_FREED, OUTCOME_FAILED };
/* The program's own Wait follows a completion in a hold, and adds only the outcome and the status. */
enum { COMPLETION_HAS_STATUS = 0x80, COMPLETION_IN_HOLD = 0x40 };
/* Sites and sources are numbered from 1 in each file, and communicators in each process. */
enum definition_kind {
    DEFINE_SITE = 1, /* role, NUL, function, NUL; then its frames, innermost first */
    /* u32 origin (unseen, world, self, derived or copy), holder (communicator, window or file), parent, local
     * runs, remote runs, unused; u64 tag; then runs of world ranks, as i32 first, stride and count */
    DEFINE_COMMUNICATOR,
    /* name=value. Readers ignore unknown names. A process ended cleanly if its highest `finalized` exceeds
     * its highest `restarts`, or 0. */
    DEFINE_FACT,
    DEFINE_NAME,   /* of a region */
    DEFINE_SOURCE, /* NUL-separated: "native", path and build ID; or "python", which serves Julia too, path
                      and function */
};
/* A frame of a site is a u64: the number of its source, above an offset or a line. */
enum { FRAME_SOURCE_SHIFT = 48 };
enum { PEER_UNKNOWN = -1, PEER_IS_SELF = -2, TAG_UNKNOWN = -1, AWAITS_PER_RECORD = 8 };

struct envelope {
    int32_t peer; /* a rank in `comm`, or a collective's root */
    int32_t tag;  /* of a collective: the bytes that it receives */
    uint32_t bytes, comm;
};

struct record {
    uint8_t kind, flags;
    uint16_t small;  /* of a call: its site */
    uint32_t medium; /* of a call: its ticks, saturated; 0 while it is open */
    uint64_t large;  /* of a call: the tick of its entry */
    union {
        struct envelope envelope;
        uint16_t awaits[AWAITS_PER_RECORD]; /* how many slots before the call each one lies; 0 for none */
        struct {
            uint32_t count, busy, longest, spin;
        } fold;
        struct {
            int32_t peer, tag;
            uint64_t bytes;
        } status;
        uint64_t pair[2];
    };
};

_Static_assert(sizeof(struct header) == HEADER_BYTES, "the header's size is part of the format");
_Static_assert(sizeof(struct record) == RECORD_BYTES, "the record's size is part of the format");

/* The file that holds a thread's latest records until they are appended to its own. They are ignored if
 * that already has others from `first_slot` on. */
struct window {
    uint64_t first_slot;
    bool is_copy; /* made now and then, so it may lack the very last */
    char unused[23];
    struct record records[];
};

#define SUMMARY_MAGIC "OVLSUMRY"
enum spool_kind { SPOOL_CALLS, SPOOL_THREADS, SPOOL_GPU };

/* A process's summary of its dropped records: this, then sections. */
struct summary_header {
    char magic[8];
    int64_t from_ns, to_ns; /* what happened between these is incomplete; they count from `began_ns` */
    uint64_t began_ns;      /* on CLOCK_MONOTONIC */
};

struct summary_section {
    uint32_t kind, thread;
    uint64_t resumes_at, bytes; /* that many bytes of the spool's own records follow: definitions, the outer
                                   edges of regions and pauses, counts and totals */
};

/* True if the n-th such operation of this envelope matches the n-th on the other side. */
static inline bool operation_has_channel(enum operation_kind kind, struct envelope envelope)
{
    bool is_message = kind == OP_SEND || kind == OP_RECEIVE || kind == OP_PARTITIONED_SEND ||
                      kind == OP_PARTITIONED_RECEIVE;
    return kind == OP_COLLECTIVE ||
           (is_message && envelope.peer != PEER_UNKNOWN && envelope.tag != TAG_UNKNOWN);
}

static inline uint32_t saturated(uint64_t value) { return value > UINT32_MAX ? UINT32_MAX : (uint32_t)value; }

/* A record's place in the trace of a process. Slot 0 means that it was not recorded. */
struct place {
    uint64_t slot;
    uint32_t thread;
};
