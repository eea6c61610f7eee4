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

/* A frame `by_line` is Python's or Julia's: it has a source file, a function as `more`, and a line. Any other
 * has a module, its build identifier and an offset. 0 if the numbers have run out. */
word number_frame(struct numbering *numbering, struct log *log, bool by_line, const char *path,
                  const char *more, word position);
/* Where numbers run short, it is the number of the innermost frame alone, and at last of no frame. */
uint16_t number_site(struct numbering *numbering, struct log *log, enum function function, const word *frames,
                     unsigned count);
void numbering_free(struct numbering *numbering);
