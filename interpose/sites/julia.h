/* The Julia frames that a thread is running. The recorder links to no Julia; it finds the running one.
 *
 * Julia compiles to native code, so its stacks are unwound like any other. Only statements at the top level
 * of a file may be interpreted. Nothing here allocates in Julia's heap or reaches a safepoint, so all of it
 * may run on any thread, in a finalizer, or beside a collection. */
#pragma once

#include "core/base.h"

struct julia_frame {
    const char *file, *function;
    int line; /* 0 if unknown */
};

/* It gets frames innermost first, but not those of MPI.jl and of Base. */
typedef void julia_take(const struct julia_frame *frame, void *argument);

bool julia_is_loaded(void);
/* False also for a version whose internals are not known. Then the rest find nothing. */
bool julia_is_readable(void);
/* What _Unwind_Find_FDE gives, for the code that Julia compiled in this process. */
const void *julia_find_unwind_entry(void *address, void *bases);
/* The frames at a return address: several where functions were inlined. False if the code is not Julia's.
 * It takes about 0.1 ms, and the answer holds for good. */
bool julia_frames_at(const void *address, julia_take *take, void *argument);

/* Where the innermost interpreted top-level statement keeps its state on this stack, or NULL. */
const void *julia_statement(void);
/* A number, never 0, that stands for the frames of that statement. */
word julia_statement_key(const void *statement);
/* Its frames: several where macros were expanded. */
void julia_statement_frames(const void *statement, julia_take *take, void *argument);
