/* Where in a receive buffer to look: a few words spread evenly over the message, all inside the type map. */
#pragma once

#include "core/base.h"

enum { WATCHED_WORDS = 16 };

struct layout {
    int64_t count;                        /* of the datatype */
    uint64_t positions[WATCHED_WORDS];    /* in the message, rising */
    int64_t displacements[WATCHED_WORDS]; /* from the buffer's address */
    unsigned width;                       /* of every word, in bytes; 0 if the type is not understood */
    unsigned basic_bytes;                 /* the size of a predefined type that fills words evenly, or 0 */
};

/* `layout` is the last one found for this datatype, or has a count of 0. */
void layout_find(struct layout *layout, word datatype, int64_t count);
