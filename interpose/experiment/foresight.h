/* Foresees what will follow a call in a burst of posts, from what followed such calls before. A hold has to
 * begin before the work does, and by then no call has shown that the burst is over. */
#pragma once

#include "core/base.h"

enum sequel {
    POST_AT_ONCE,
    POST_AFTER_WORK,
    NO_MORE_POSTS, /* until something has been completed */
    SEQUELS
};

/* Where a call stands. */
struct standing {
    word site;
    unsigned position;        /* in its burst */
    int balance;              /* the burst's sends so far, less its receives */
    unsigned last_lengths[2]; /* of the bursts before */
};

struct forecast {
    enum sequel likeliest;
    /* Forecasts for this site often fail, and work or the end may follow whatever they say. */
    bool is_unsure;
};

struct forecast foresee(struct standing standing);
void foresight_learn(struct standing standing, enum sequel sequel);
