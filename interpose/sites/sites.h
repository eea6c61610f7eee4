/* Call sites. Each pair of an MPI function and a call stack gets a number once for each thread.
 *
 * Unwinding takes microseconds, so it is done once for each stack. It leaves a trail: the words of the stack
 * that held the return addresses. A later call from the same address and stack pointer only compares them. */
#pragma once

#include "functions.h"
#include "sites/modules.h"
#include "sites/unwind.h"
#include "trace/thread.h"

struct site {
    uint16_t id;
    bool python; /* its innermost frame is Python's */
};

struct site site_search(struct thread *thread, enum function function, struct caller caller);
/* Of a trail that ends in an interpreter: its frames, then the Python or Julia code that is running. */
struct site site_in_interpreter(struct thread *thread, enum function function, const struct trail *trail);

/* mpi4py asks this for its own use with every message, so it is not recorded from there. */
INLINE bool is_routine_of_mpi4py(enum function function)
{
    return function == F_Type_get_extent || function == F_Type_get_extent_x ||
           function == F_Type_get_extent_c;
}

enum interpreter { INTERPRETER_NONE, INTERPRETER_PYTHON, INTERPRETER_JULIA };

struct trail {
    struct trail *older;
    const word *frames;
    uint16_t frame_count, word_count;
    uint16_t site;       /* 0 if interpreted frames follow */
    uint8_t interpreter; /* theirs */
    struct stack_word words[];
};

/* The first of the words from `from` on that has changed, or `count`. */
INLINE unsigned first_changed(const struct stack_word *words, unsigned from, unsigned count)
{
    while (from < count && likely(*words[from].at == words[from].value))
        from++;
    return from;
}

INLINE struct recent_site *site_recent(struct thread *thread, enum function function, struct caller caller)
{
    return &thread->recent_sites[cache_index((word)caller.address + (word)caller.stack + function,
                                             CACHED_SITE_BITS)];
}

INLINE struct site site_of(struct thread *thread, enum function function, struct caller caller)
{
    const struct recent_site *recent = site_recent(thread, function, caller);
    if (unlikely(recent->address != caller.address) || unlikely(recent->stack != caller.stack) ||
        unlikely(recent->function != function) || unlikely(thread->unloads != PEEK(modules_unloaded)))
        return site_search(thread, function, caller);
    if (recent->word_count) {
        if (unlikely(first_changed(recent->trail->words, 0, recent->word_count) < recent->word_count))
            return site_search(thread, function, caller);
        tally_add(&thread->tally, CHARGE_STACK_WORD, recent->word_count);
    }
    return likely(recent->id) ? (struct site){recent->id, false}
                              : site_in_interpreter(thread, function, recent->trail);
}

/* A site that names only the function. */
uint16_t site_without_place(struct thread *thread, enum function function);
/* True on a thread of MPI's own, whose stack holds no frame of the program. */
bool site_is_mpi_thread(struct caller caller);
void sites_free(struct thread *thread);
