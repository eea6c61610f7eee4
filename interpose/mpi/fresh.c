#include "mpi/fresh.h"

#include "mpi/requests.h"

struct fresh_requests fresh;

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
