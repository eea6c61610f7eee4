#include "sites/unwind.h"

#include "sites/julia.h"
#include "sites/unindexed.h"

#include <sys/auxv.h>
#include <unwind.h>

/* DWARF's numbers for two registers. */
#if defined(__x86_64__)
enum { FRAME_POINTER = 6, RETURN_ADDRESS = 16 };
#elif defined(__aarch64__)
enum { FRAME_POINTER = 29, RETURN_ADDRESS = 30 };
#else
enum { FRAME_POINTER = 31, RETURN_ADDRESS = 65 }; /* ppc64 */
#endif

/* Pointer authentication signs a saved return address in the bits above these. */
#define ADDRESS_BITS (((word)1 << 48) - 1)
/* The registers that a function may push below its frame pointer. */
enum { SAVED_REGISTERS = 6 };

#define READS_THE_STACK __attribute__((no_sanitize("address", "thread")))

struct walk {
    struct caller inner; /* the frame visited last */
    const word *inner_frame_pointer;
    bool begun;
    bool (*visit)(const struct native_frame *, void *);
    void *argument;
};

/* Where libgcc finds no unwind information it reads the code, to see if that returns from a signal. At the
 * foot of a fiber the address may be junk, and the read would crash the job. So the linker sends its
 * look-ups here, and such code gets the information of a function that stands for "unknown". */
const void *__real__Unwind_Find_FDE(void *address, void *bases);

APART void unknown_code(void) { __asm__ volatile(""); }

const void *__wrap__Unwind_Find_FDE(void *address, void *bases)
{
    const void *found = __real__Unwind_Find_FDE(address, bases);
    found = found ? found : julia_find_unwind_entry(address, bases);
    if (!found && unindexed_register(address))
        found = __real__Unwind_Find_FDE(address, bases);
    return found ? found : __real__Unwind_Find_FDE((void *)(word)unknown_code, bases);
}

/* libgcc's context begins with the address at which each register was saved. That is not in its interface,
 * so only an address in the part of the stack that has been unwound is believed. */
READS_THE_STACK static const word *saved_at(struct _Unwind_Context *context, int reg)
{
    const word *at = ((const word *const *)context)[reg];
    /* ppc64 saves a return address in the caller's frame. */
    return (word)at > (word)__builtin_frame_address(0) && (word)at <= _Unwind_GetCFA(context) + 16 ? at
                                                                                                   : NULL;
}

READS_THE_STACK static void add_word(struct native_frame *frame, const word *at)
{
    frame->words[frame->word_count++] = (struct stack_word){at, *at};
}

/* A frame's size follows from its return address, unless it has a frame pointer: it may then hold an alloca
 * or be realigned, and an old return address can linger where a smaller frame once ended. */
READS_THE_STACK static void pin_inner_frame(const struct walk *walk, const char *end, const word *return_slot,
                                            struct native_frame *frame)
{
    const word *start = (const word *)walk->inner.stack;
    const word *base = walk->inner_frame_pointer ? (const word *)*walk->inner_frame_pointer : NULL;
    if (base < start || base > (const word *)end - 2 || (word)base % sizeof(word) || base[1] != *return_slot)
        return;
    add_word(frame, walk->inner_frame_pointer);
    /* A frame that was realigned before it got its frame pointer keeps its true end among its registers. */
    for (int i = 1; base + 1 != return_slot && i <= SAVED_REGISTERS && base - i >= start; i++)
        if (base[-i] == (word)end) {
            add_word(frame, base - i);
            return;
        }
}

READS_THE_STACK static _Unwind_Reason_Code step(struct _Unwind_Context *context, void *argument)
{
    struct walk *walk = argument;
    int interrupted;
    word address = _Unwind_GetIPInfo(context, &interrupted), function = _Unwind_GetRegionStart(context);
    const char *stack = (const char *)_Unwind_GetCFA(context);
    struct native_frame frame = {.address = (const void *)address, .opaque = function == (word)unknown_code};
    if (!walk->begun) {
        if (stack != walk->inner.stack || frame.address != walk->inner.address)
            return frame.opaque ? _URC_END_OF_STACK : _URC_NO_REASON;
        walk->begun = true;
    } else {
        const word *slot = saved_at(context, RETURN_ADDRESS);
        if (!address || interrupted || stack <= walk->inner.stack || !slot ||
            (*slot ^ address) & ADDRESS_BITS)
            return _URC_END_OF_STACK;
        /* Nothing called _start. Nor did anything call a fiber, which returns to the start of a function. */
        if (function == getauxval(AT_ENTRY) ||
            (word)_Unwind_FindEnclosingFunction((void *)(address + 1)) == address)
            return _URC_END_OF_STACK;
        pin_inner_frame(walk, stack, slot, &frame);
        add_word(&frame, slot);
    }
    walk->inner = (struct caller){frame.address, stack};
    walk->inner_frame_pointer = saved_at(context, FRAME_POINTER);
    return walk->visit(&frame, walk->argument) && !frame.opaque ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void unwind_from(struct caller caller, bool (*visit)(const struct native_frame *, void *), void *argument)
{
    struct walk walk = {.inner = caller, .visit = visit, .argument = argument};
    _Unwind_Backtrace(step, &walk);
    if (!walk.begun)
        visit(&(struct native_frame){.address = caller.address}, argument);
}
