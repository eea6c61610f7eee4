/* The native frames above a wrapper, and the words of the stack that prove them. */
#pragma once

#include "trace/thread.h"

struct stack_word {
    const word *at;
    word value;
};

enum { WORDS_OF_A_FRAME = 3 };

/* If a later call has the same frames up to the one before this, and these words still hold their values,
 * it has this frame too. Read in order, and no further than the first that differs, they all lie in the
 * running stack. */
struct native_frame {
    const void *address;
    struct stack_word words[WORDS_OF_A_FRAME];
    int word_count;
    bool opaque; /* its code has no unwind information, so it is the last */
};

/* Visits the frames from `caller` outwards, while `visit` returns true. It ends at a signal handler and at
 * the foot of a fiber. */
void unwind_from(struct caller caller, bool (*visit)(const struct native_frame *, void *), void *argument);

/* For each wrapper: its caller's frame pointer is then saved at a fixed place, where it can be compared. */
#define SAVE_FRAME_POINTER() __asm__("" : : "r"(__builtin_frame_address(0)))
