#include "mpi/recent_requests.h"

#include "mpi/requests.h"

struct recent_requests recent_requests = {.room = MOST_RECENT};

struct request *recent_to_request(const struct recent_request *entry)
{
    struct request *request = request_blank(this_thread, entry->handle, entry->variable);
    if (!request)
        return NULL;
    request->operations[0] = recent_operation(entry);
    request->operation_count = 1;
    request->active = true;
    return request;
}

/* Sends that finish at once share one handle, so a copy of it may stand for an older send. */
static bool is_in_table(word handle)
{
    struct shard *shard = map_lock(&requests_by_handle, handle);
    bool found = *shard_find(shard, handle);
    unlock(&shard->held);
    return found;
}

struct recent_request *recent_find_copied(const struct call *call, word requests)
{
    if (call->slot - recent_requests.oldest_first->place.slot > FARTHEST_LISTED)
        return NULL;
    for (int i = 0; i < PEEK(recent_requests.count); i++) {
        struct recent_request *entry = &recent_requests.oldest_first[i];
        if (handle_at(requests, i) != entry->handle || entry->place.thread != call->thread->log.index ||
            is_in_table(entry->handle))
            return NULL;
        entry->index = i;
    }
    return recent_requests.oldest_first;
}

void recent_move_to_table(void)
{
    static spinlock held;
    lock(&held);
    for (int i = 0; i < PEEK(recent_requests.count); i++) {
        struct request *request = recent_to_request(&recent_requests.oldest_first[i]);
        if (request)
            request_insert(request);
    }
    /* Last, so that a thread that sees none finds them all in the table. */
    atomic_store_explicit(&recent_requests.count, 0, memory_order_release);
    unlock(&held);
}
