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

/* Lists an operation among those that the call completes, in two bytes. False if it does not fit. */
INLINE bool list_briefly(struct call *call, const struct operation *operation, struct listing *listing)
{
    uint64_t distance = call->slot - operation->place.slot;
    if (unlikely(!call->slot || !operation->place.slot ||
                 operation->place.thread != call->thread->log.index || distance > UINT16_MAX))
        return false;
    if (likely(listing->listed < AWAITS_PER_RECORD)) {
        call->record->awaits[listing->listed++] = (uint16_t)distance;
        call->record->flags = OP_AWAITS;
        return true;
    }
    listing->more.awaits[listing->listed++ % AWAITS_PER_RECORD] = (uint16_t)distance;
    if (listing->listed % AWAITS_PER_RECORD == 0) {
        call_put(call, listing->more);
        memset(listing->more.awaits, 0, sizeof listing->more.awaits);
    }
    return true;
}

INLINE void close_listing(struct call *call, struct listing *listing)
{
    if (listing->listed > AWAITS_PER_RECORD && listing->listed % AWAITS_PER_RECORD)
        call_put(call, listing->more);
}
