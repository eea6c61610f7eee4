/* The Python line that called mpi4py. The recorder links to no Python; it finds the running one. */
#pragma once

#include "core/base.h"

struct python_place {
    word key;       /* the same for every call from this line */
    bool innermost; /* no frame of mpi4py's own Python code lies between */
    int line;
    char file[1024], function[256];
};

/* A number that stands for the instruction that this thread is running, read without the GIL.
 * 0 where the interpreter's layout is unknown. */
word python_instruction(void);
/* Takes the GIL, so it is meant for the first call from each instruction. `past_mpi4py` asks for the frame
 * that called mpi4py's own Python code, if that is what runs. */
bool python_locate(struct python_place *place, bool past_mpi4py);
