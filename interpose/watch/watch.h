/* Watching pending receives: a few words of each buffer are compared at MPI entries and exits, and a
 * landing is recorded when some have changed. */
#pragma once

#include "trace/format.h"
#include "watch/layout.h"

struct call;
struct watch;

enum { SMALLEST_WATCHED = 16 << 10 };
#define LENGTH_UNKNOWN UINT64_MAX

INTERNAL extern atomic_uint watch_count;
INTERNAL extern uint64_t watch_shortest_gap;

static inline bool watch_pending(void) { return PEEK(watch_count) != 0; }

/* Whether enough ticks have passed for another look to tell anything. */
INLINE bool watch_is_due(uint64_t ticks) { return ticks >= watch_shortest_gap; }

/* Starts the sampler thread, if one was asked for. */
void watch_start(void);

/* Before the receive is posted. NULL if the buffer is not to be watched. */
struct watch *watch_begin(struct call *call, struct place receive, word buffer, const struct layout *layout,
                          bool may_mark);
/* The request whose mention in a call shows that the program still owns the buffer. */
void watch_name(struct watch *watch, word request);
/* From now on its mention shows nothing. */
void watch_doubt(struct watch *watch);

void watch_at_entry(struct call *call);
void watch_at_exit(struct call *call);

/* Takes a last look and removes the markers that `received` bytes did not cover. Returns how many of the
 * watched words lay within those bytes. With LENGTH_UNKNOWN there is no look, and `call` may be NULL. */
unsigned watch_end(struct call *call, struct watch *watch, uint64_t received);
/* Lets go of these requests' buffers: a call that the recorder does not follow may complete them. */
void watch_look_away(word requests, int count);
/* Lets go of every buffer. The watches stay valid for watch_end. */
void watch_abandon_all(void);
