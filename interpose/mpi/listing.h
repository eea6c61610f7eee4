/* The list of operations that a call completes just as they were posted, at two bytes each. */
#pragma once

#include "trace/call.h"

#include <string.h>

/* The first operations that a call completes go in its own record, and the rest in records behind it. */
struct listing {
    struct record more;
    int listed;
};
#define NEW_LISTING                                                                                          \
    {                                                                                                        \
        .more = {.kind = RECORD_OPERATION, .flags = OP_AWAITS}                                               \
    }

enum { FARTHEST_LISTED = UINT16_MAX };

/* Lists the operation that lies this many slots before the call. */
INLINE void list_distance(struct call *call, uint16_t distance, struct listing *listing)
{
    if (likely(listing->listed < AWAITS_PER_RECORD)) {
        call->record->awaits[listing->listed++] = distance;
        call->record->flags = OP_AWAITS;
        return;
    }
    listing->more.awaits[listing->listed++ % AWAITS_PER_RECORD] = distance;
    if (listing->listed % AWAITS_PER_RECORD == 0) {
        call_put(call, listing->more);
        memset(listing->more.awaits, 0, sizeof listing->more.awaits);
    }
}

/* False if the operation cannot be named that way. */
INLINE bool list_briefly(struct call *call, const struct operation *operation, struct listing *listing)
{
    uint64_t distance = call->slot - operation->place.slot;
    if (unlikely(!call->slot || !operation->place.slot ||
                 operation->place.thread != call->thread->log.index || distance > FARTHEST_LISTED))
        return false;
    list_distance(call, (uint16_t)distance, listing);
    return true;
}

INLINE void close_listing(struct call *call, struct listing *listing)
{
    if (listing->listed > AWAITS_PER_RECORD && listing->listed % AWAITS_PER_RECORD)
        call_put(call, listing->more);
}
