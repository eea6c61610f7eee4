#include "sites/numbering.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Site numbers have 16 bits. A quarter are kept for single frames, and the last few for no frame. */
enum { LAST_WHOLE_SITE = 3 << 14, LAST_PLACED_SITE = UINT16_MAX - RECORDED_COUNT - 1 };
/* So that one recursive function leaves numbers for the rest of the program. */
enum { MOST_STACKS_THROUGH_A_FRAME = 4096 };

word number_frame(struct numbering *numbering, struct log *log, bool by_line, const char *path,
                  const char *more, word position)
{
    word first = hash_text(HASH_START + by_line, path) | 1, second = hash_text(HASH_START, more);
    word source = table_get(&numbering->sources, first, second);
    if (!source) {
        char *body;
        int length = numbering->last_source == UINT16_MAX
                         ? -1
                         : asprintf(&body, "%s%c%s%c%s", by_line ? "python" : "native", 0, path, 0, more);
        if (length < 0)
            return 0;
        source = ++numbering->last_source;
        log_define(log, DEFINE_SOURCE, source, body, (size_t)length);
        free(body);
        table_put(&numbering->sources, first, second, source);
    }
    return source << FRAME_SOURCE_SHIFT | (position & (((word)1 << FRAME_SOURCE_SHIFT) - 1));
}

static uint16_t define_site(struct numbering *numbering, struct log *log, enum function function,
                            const word *frames, unsigned count)
{
    char body[64 + DEEPEST_STACK * sizeof *frames];
    size_t length =
        (size_t)sprintf(body, "%d%c%s", function_roles[function], 0, function_names[function]) + 1;
    if (count)
        memcpy(body + length, frames, count * sizeof *frames);
    log_define(log, DEFINE_SITE, ++numbering->last_site, body, length + count * sizeof *frames);
    return numbering->last_site;
}

uint16_t number_site(struct numbering *numbering, struct log *log, enum function function, const word *frames,
                     unsigned count)
{
    if (!count) {
        if (!numbering->unplaced[function])
            numbering->unplaced[function] = define_site(numbering, log, function, NULL, 0);
        return numbering->unplaced[function];
    }
    word hash = mixed(HASH_START, function);
    for (unsigned i = 1; i < count; i++)
        hash = mixed(hash, frames[i]);
    uint16_t site = (uint16_t)table_get(&numbering->sites, frames[0], hash);
    if (site)
        return site;
    if (count > 1) {
        word stacks = table_get(&numbering->stacks_through, frames[0], function);
        if (stacks == MOST_STACKS_THROUGH_A_FRAME || numbering->last_site >= LAST_WHOLE_SITE)
            return number_site(numbering, log, function, frames, 1);
        table_put(&numbering->stacks_through, frames[0], function, stacks + 1);
    } else if (numbering->last_site >= LAST_PLACED_SITE)
        return number_site(numbering, log, function, NULL, 0);
    site = define_site(numbering, log, function, frames, count);
    table_put(&numbering->sites, frames[0], hash, site);
    return site;
}

void numbering_free(struct numbering *numbering)
{
    table_clear(&numbering->sources);
    table_clear(&numbering->sites);
    table_clear(&numbering->stacks_through);
}
