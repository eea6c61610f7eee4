/* What the recorder keeps for each thread that calls MPI. No other thread touches it, but to read its tally.
 */
#pragma once

#include "trace/log.h"
#include "trace/overhead.h"

enum { OPEN_FOLDS = 8, CACHED_HANDLE_BITS = 4, CACHED_SITE_BITS = 8 };

struct caller {
    const void *address; /* the return address */
    const char *stack;   /* the caller's stack pointer */
};

struct communicator {
    uint32_t id; /* 0: not a valid communicator */
    int rank, size;
    int peers; /* the size of the group that messages go to */
    bool inter;
};

/* Of a datatype that is not contiguous: the mean length of its blocks, and from one's start to the next's. */
struct grain {
    uint32_t block_bytes, stride_bytes;
    uint8_t constructor; /* an enum constructor */
};

struct datatype {
    int64_t size;
    struct grain grain;
    struct layout *layout; /* of the last watched receive that used it */
};

/* The trail last seen from a return address and stack pointer, with copies of what each call needs. */
struct recent_site {
    const void *address;
    const char *stack;
    const struct trail *trail;
    uint16_t function, id, word_count;
};

struct thread {
    struct log log;
    const struct call *open_call;
    uint64_t last_exit;      /* tick at which the last call that could move data returned */
    uint64_t last_look;      /* and at which one last looked at the watched buffers */
    unsigned spinning_polls; /* since the last work, while buffers are watched */
    struct {
        uint64_t tick, cpu_ns;
    } cpu_anchor;
    uint64_t next_anchor_tick;
    uint64_t burst_bytes; /* of its posts since the last work, while it has connections to other hosts */
    /* Folds that can still grow: nothing but anchors and other folds lies between them and slot `end`. */
    struct {
        struct record *records[OPEN_FOLDS];
        unsigned count;
        uint64_t end;
    } folds;
    struct tally tally;
    struct sites *sites;
    unsigned unloads; /* modules_unloaded, when `sites` was last checked against it */
    struct {
        word handle;
        uint64_t generation;
        struct communicator value;
    } communicators[1 << CACHED_HANDLE_BITS];
    struct {
        word handle;
        uint64_t generation;
        struct datatype value;
    } datatypes[1 << CACHED_HANDLE_BITS];
    struct grain finest; /* of the datatypes that were sized for the operation being described */
    struct request *spare_requests;
    unsigned spare_request_count;
    void *scratch;
    size_t scratch_bytes;
    uint16_t region_depth;
    struct thread *next_idle;
    /* For trace/fibers.c, which alone hands a thread's state from one of the kernel's threads to another. */
    const struct caller *_Atomic runner; /* the address of that one's inside_wrapper */
    const struct call *suspended_call;
    struct caller suspended_caller;
    struct recent_site recent_sites[1 << CACHED_SITE_BITS]; /* in front of `sites` */
};

extern _Thread_local struct thread *this_thread;

/* Gives the calling thread its state and file. NULL if memory ran out. */
struct thread *thread_attach(enum thread_role role);
/* The same, for no thread yet. */
struct thread *thread_create(enum thread_role role);
void thread_write_anchor(struct thread *thread);

void thread_grow_scratch(struct thread *thread, size_t bytes);

/* Memory that is valid until the next call of this function. NULL if there is none. */
INLINE void *thread_scratch(struct thread *thread, size_t bytes)
{
    if (unlikely(bytes > thread->scratch_bytes))
        thread_grow_scratch(thread, 2 * bytes);
    return thread->scratch;
}
