#include "mpi/fresh.h"

#include "mpi/requests.h"

struct fresh_requests fresh;

struct request *fresh_to_request(const struct fresh_request *entry)
{
    struct request *request = request_blank(this_thread, entry->handle, entry->variable);
    if (!request)
        return NULL;
    request->operations[0] = (struct operation){.flags = entry->flags,
                                                .envelope = entry->envelope,
                                                .bytes = entry->envelope.bytes,
                                                .place = entry->place};
    request->operation_count = 1;
    request->active = true;
    return request;
}

void fresh_move_to_table(void)
{
    int count = fresh.count;
    fresh.count = 0;
    for (int i = 0; i < count; i++) {
        struct request *request = fresh_to_request(&fresh.oldest_first[i]);
        if (request)
            request_put_back(request);
    }
}
