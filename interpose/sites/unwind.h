/* The frames above a wrapper, for calls that come through a Fortran or C++ binding. */
#pragma once

#include "trace/call.h"

struct stack {
    struct caller frames[12]; /* from the wrapper's caller outwards */
    int depth;
};

void unwind_from(struct caller caller, struct stack *stack);
/* How to step from one frame to the next with no unwinder. Leaves both at 0 where that is not safe. */
void unwind_measure(const struct stack *stack, int depth, uint16_t *frame_bytes, uint16_t *return_offset);
