/* When to hold. A round ends when a burst of posts begins at a site where one of the round's already has, so
 * in most programs it is a time step. Blocks of rounds run as written and held in turn. Ranks agree on them
 * by counting alike, with no message, and the analysis leaves out the steps in which they did not. */
#pragma once

#include "core/base.h"

struct call;

/* Records the round that it ends, if any. */
void blocks_note_burst(struct call *first, word site);
/* From 0. Odd ones are held. */
uint32_t current_block(void);
/* How long a hold may take, in ticks. */
uint64_t longest_hold(void);
