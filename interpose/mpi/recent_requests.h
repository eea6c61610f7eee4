/* Recent requests: small messages that are not in the table of requests yet. Most programs post a few and
 * then wait for just those, which needs no table. Any use of the table first moves them into it.
 *
 * Only a thread that is alone, as core/locks.h has it, adds or claims any. */
#pragma once

#include "core/locks.h"
#include "mpi/listing.h"
#include "mpi/operations.h"

/* A Wait keeps a bit for each. */
enum { MOST_RECENT = 64 };

struct recent_request {
    word handle, variable;
    struct envelope envelope;
    struct place place;
    uint8_t flags;
    int index; /* among the requests of the Wait that has claimed it */
};

INTERNAL extern struct recent_requests {
    atomic_int count;
    atomic_int room;
    struct recent_request oldest_first[MOST_RECENT];
} recent_requests;

INLINE struct operation recent_operation(const struct recent_request *entry)
{
    return (struct operation){.flags = entry->flags,
                              .envelope = entry->envelope,
                              .bytes = entry->envelope.bytes,
                              .place = entry->place};
}

struct request;

/* The same as an ordinary request, outside the table. NULL if memory ran out. */
struct request *recent_to_request(const struct recent_request *entry);
void recent_move_to_table(void);

/* None is added from now on, so those that a Wait has claimed stay as they are. */
static inline void recent_disable(void) { recent_requests.room = 0; }

/* Before any use of the table. */
INLINE void recent_flush(void)
{
    if (unlikely(atomic_load_explicit(&recent_requests.count, memory_order_acquire)))
        recent_move_to_table();
}

/* After a call that posted a request. False if that has to go in the table. */
INLINE bool recent_add(const struct call *call, word request_at)
{
    int count = PEEK(recent_requests.count);
    if (unlikely(!call->small_message || count >= PEEK(recent_requests.room) || !alone_begin()))
        return false;
    struct recent_request *entry = &recent_requests.oldest_first[count];
    entry->handle = handle_at(request_at, 0);
    entry->variable = request_at;
    entry->envelope = call->operations->envelope;
    entry->place = call->operations->place;
    entry->flags = call->operations->flags;
    atomic_store_explicit(&recent_requests.count, count + 1, memory_order_relaxed);
    alone_end();
    return true;
}

/* The newest `count`, if they are these requests, in any order and still where MPI stored them. Else NULL. */
INLINE struct recent_request *recent_find(const struct call *call, word requests, int count)
{
    struct recent_request *end = recent_requests.oldest_first + PEEK(recent_requests.count),
                          *first = end - count;
    if (unlikely(call->slot - first->place.slot > FARTHEST_LISTED))
        return NULL;
    uint64_t named = 0;
    int shift = __builtin_ctzl(abi.handle_bytes);
    for (struct recent_request *entry = first; entry < end; entry++) {
        word index = (entry->variable - requests) >> shift;
        if (unlikely(index >= (word)count) || unlikely(named >> index & 1) ||
            unlikely(handle_at(requests, (ptrdiff_t)index) != entry->handle) ||
            unlikely(entry->place.thread != call->thread->log.index))
            return NULL;
        named |= (uint64_t)1 << index;
        entry->index = (int)index;
    }
    return first;
}

/* All of them, if these are copies of their handles, in order. mpi4py passes such copies. Else NULL. */
struct recent_request *recent_find_copied(const struct call *call, word requests);

/* Takes those out and lists them in the call. What it returns is valid until this thread's next post. */
INLINE const struct recent_request *recent_claim(struct call *call, word requests, int count)
{
    int left = PEEK(recent_requests.count) - count;
    if (unlikely(left < 0) || unlikely(!call->slot) || unlikely(!alone_begin()))
        return NULL;
    const struct recent_request *first = recent_find(call, requests, count);
    if (unlikely(!first) && !left)
        first = recent_find_copied(call, requests);
    if (likely(first))
        atomic_store_explicit(&recent_requests.count, left, memory_order_relaxed);
    alone_end();
    if (unlikely(!first))
        return NULL;
    struct listing listing = NEW_LISTING;
    for (const struct recent_request *entry = first; entry < first + count; entry++)
        list_distance(call, (uint16_t)(call->slot - entry->place.slot), &listing);
    close_listing(call, &listing);
    return first;
}

/* True if each receive got just what it asked for, so that the list says all. */
INLINE bool recent_ended_as_posted(const struct recent_request *claimed, int count, word statuses)
{
    for (const struct recent_request *entry = claimed; entry < claimed + count; entry++)
        if ((entry->flags & 15) == OP_RECEIVE &&
            unlikely(!status_matches((const char *)statuses + (size_t)entry->index * abi.status_bytes,
                                     &entry->envelope, entry->envelope.bytes)))
            return false;
    return true;
}
