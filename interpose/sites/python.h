/* The Python frames that a thread is running. The recorder links to no Python; it finds the running one. */
#pragma once

#include "core/base.h"

struct python_frame {
    const char *file, *function;
    int line;
};

struct python_key {
    word key; /* 0 where the interpreter's layout is unknown */
    unsigned frames;
};

bool python_is_loaded(void);
/* Whether python_key works in this process. The first time, it takes the GIL. */
bool python_is_readable(void);
/* A number that stands for the instructions that the innermost `depth` frames are at. It is read without the
 * GIL, and stays unique once python_visit has seen those frames. */
struct python_key python_key(unsigned depth);
/* Visits the same frames from the innermost outwards, while `visit` returns true, but for those of mpi4py and
 * of the import system. It takes the GIL, so it is meant for the first call with each key. */
void python_visit(unsigned depth, bool (*visit)(const struct python_frame *, void *), void *argument);
/* Gives `take` the first frame that python_visit would, and never waits for the GIL. False if there is none,
 * or the interpreter's layout is unknown. */
bool python_peek(unsigned depth, void (*take)(const struct python_frame *, void *), void *argument);
/* If set, each python_visit ends with it: the GIL is then held, and an exception that it raises is dropped.
 */
extern void (*_Atomic python_after_visit)(void);
