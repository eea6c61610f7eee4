/* Gives each site and each source of frames a number, once for each thread, and a definition record. */
#pragma once

#include "functions.h"
#include "trace/log.h"
#include "trace/table.h"

enum { DEEPEST_STACK = 128 };

/* A frame is the number of its source, shifted by FRAME_SOURCE_SHIFT, and an offset or a line. */
struct frames {
    unsigned count;
    word of[DEEPEST_STACK];
};

struct numbering {
    struct table sources, sites, stacks_through;
    uint16_t last_source, last_site, unplaced[RECORDED_COUNT];
};

/* `more` is a module's build identifier, or a Python function. 0 if the numbers have run out. */
word number_frame(struct numbering *numbering, struct log *log, bool python, const char *path,
                  const char *more, word position);
/* Where numbers run short, it is the number of the innermost frame alone, and at last of no frame. */
uint16_t number_site(struct numbering *numbering, struct log *log, enum function function, const word *frames,
                     unsigned count);
void numbering_free(struct numbering *numbering);
