#include "sites/unwind.h"

#include <unwind.h>

/* A frame may be smaller at the next call than when it was measured. This much stack above any frame is
 * always mapped, so a read at a stale offset is harmless: it gives an address that is no known site. */
enum { LARGEST_FRAME = 2048 };

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *argument)
{
    struct stack *stack = argument;
    struct caller frame = {(const void *)_Unwind_GetIP(context), (const char *)_Unwind_GetCFA(context)};
    if (frame.address && frame.stack > stack->frames[0].stack)
        stack->frames[stack->depth++] = frame;
    return stack->depth == LENGTH(stack->frames) ? _URC_END_OF_STACK : _URC_NO_REASON;
}

void unwind_from(struct caller caller, struct stack *stack)
{
    stack->frames[0] = caller;
    stack->depth = 1;
    _Unwind_Backtrace(visit, stack);
}

__attribute__((no_sanitize("address", "thread"))) void
unwind_measure(const struct stack *stack, int depth, uint16_t *frame_bytes, uint16_t *return_offset)
{
    const struct caller *frame = &stack->frames[depth], *outer = frame + 1;
    ptrdiff_t bytes = outer->stack - frame->stack;
    if (bytes > LARGEST_FRAME)
        return;
    for (ptrdiff_t offset = bytes - (ptrdiff_t)sizeof(word); offset >= 0; offset -= (ptrdiff_t)sizeof(word))
        if (*(const word *)(frame->stack + offset) == (word)outer->address) {
            *frame_bytes = (uint16_t)bytes;
            *return_offset = (uint16_t)offset;
            return;
        }
}
