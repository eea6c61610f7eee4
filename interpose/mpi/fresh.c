#include "mpi/fresh.h"

#include "mpi/requests.h"

struct fresh_requests fresh = {.room = MOST_FRESH};

struct request *fresh_to_request(const struct fresh_request *entry)
{
    struct request *request = request_blank(this_thread, entry->handle, entry->variable);
    if (!request)
        return NULL;
    request->operations[0] = fresh_operation(entry);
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

struct fresh_request *fresh_find_copied(const struct call *call, word requests)
{
    if (call->slot - fresh.oldest_first->place.slot > FARTHEST_LISTED)
        return NULL;
    for (int i = 0; i < PEEK(fresh.count); i++) {
        struct fresh_request *entry = &fresh.oldest_first[i];
        if (handle_at(requests, i) != entry->handle || entry->place.thread != call->thread->log.index ||
            is_in_table(entry->handle))
            return NULL;
        entry->index = i;
    }
    return fresh.oldest_first;
}

void fresh_move_to_table(void)
{
    static spinlock held;
    lock(&held);
    for (int i = 0; i < PEEK(fresh.count); i++) {
        struct request *request = fresh_to_request(&fresh.oldest_first[i]);
        if (request)
            request_insert(request);
    }
    /* Last, so that a thread that sees none finds them all in the table. */
    atomic_store_explicit(&fresh.count, 0, memory_order_release);
    unlock(&held);
}
