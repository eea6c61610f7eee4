/* The trace file: a header, then 32-byte records. docs/format.md describes it, and
 * overlaptrace/read/format.py mirrors it. */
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
    uint64_t run, world, process, clock_domain;
    double ticks_per_ns;
    int32_t rank, size, pid;
    uint8_t thread_role, stop_reason, spawned, unused;
    uint32_t threads; /* in the main thread's file: how many files this process has made */
    char host[68];
    uint64_t started_ns; /* on CLOCK_REALTIME; it orders worlds that the launcher does not tell apart */
    uint64_t length;     /* of a file that goes on in parts: with all of them, once MPI has ended */
    char reserved[92];
    uint32_t checksum; /* 32-bit FNV-1a of all that comes before it */
};

enum record_kind {
    RECORD_UNWRITTEN,
    RECORD_CALL,
    RECORD_FAILED_CALL,
    RECORD_EMPTY_POLL,
    RECORD_FOLD,
    RECORD_OPERATION, /* one more operation of the call before it */
    RECORD_DETAIL,    /* wide fields of the operation before it */
    RECORD_COMPLETION,
    RECORD_SLOW,
    RECORD_LANDING,
    RECORD_ANCHOR,
    RECORD_DEFINITION,
    RECORD_TEXT,
    RECORD_PROBED_BY, /* names the probe that matched the receive before it */
    RECORD_REGION,
    RECORD_PAUSE,
    RECORD_SKIPPED,
    RECORD_PING,
    RECORD_LINK,
    RECORD_RECOUNT, /* an operation that ended on another channel than it was posted on, or on none */
    /* Only in a summary: */
    RECORD_COUNT,
    RECORD_TOTAL,
    /* Since version 4: */
    RECORD_GRAIN, /* of the derived datatype of the operation before it */
    RECORD_READY, /* names the partitioned send that the call before it marks ready */
    /* Since version 5: */
    RECORD_WIRE,  /* the bytes that crossed MPI's TCP connections between two looks */
    RECORD_HOLD,  /* the call before it went on until pending requests were done */
    RECORD_ROUND, /* of an experiment */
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
enum definition_kind { DEFINE_SITE = 1, DEFINE_COMMUNICATOR, DEFINE_FACT, DEFINE_NAME, DEFINE_SOURCE };
/* A frame of a site is a u64: the number of its source, above an offset or a line. */
enum { FRAME_SOURCE_SHIFT = 48 };
enum { PEER_UNKNOWN = -1, PEER_IS_SELF = -2, TAG_UNKNOWN = -1, AWAITS_PER_RECORD = 8 };

struct envelope {
    int32_t peer; /* a rank in `comm` */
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

/* The file that holds a thread's latest records until they are appended to its own. */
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
    uint64_t resumes_at, bytes; /* that many bytes of the spool's own records follow */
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
