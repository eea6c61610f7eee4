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

static inline bool watch_pending(void) { return PEEK(watch_count) != 0; }

/* Starts the sampler thread, if one was asked for. */
void watch_start(void);

/* Before the receive is posted. NULL if the buffer is not to be watched. */
struct watch *watch_begin(struct call *call, struct place receive, word buffer, const struct layout *layout,
                          bool may_mark);
/* Its request, for watch_look_away. */
void watch_name(struct watch *watch, word request);

void watch_at_entry(struct call *call);
void watch_at_exit(struct call *call);

/* Takes a last look and removes the markers that `received` bytes did not cover. Returns how many of the
 * watched words lay within those bytes. With LENGTH_UNKNOWN there is no look, and `call` may be NULL. */
unsigned watch_end(struct call *call, struct watch *watch, uint64_t received);
/* Lets go of these requests' buffers: a call that the recorder does not follow may complete them. */
void watch_look_away(word requests, int count);
/* Lets go of every buffer. The watches stay valid for watch_end. */
void watch_abandon_all(void);
