/* What stays of a thread's records when they are dropped: their definitions, totals by site, and how many
 * operations went by on each channel, so that later ones still match. */
#pragma once

#include "trace/spool.h"
#include "trace/table.h"

struct condenser {
    struct spool spool;  /* first */
    struct table places; /* of the records in spool.kept that are updated */
    /* The last call and operation, which later records may say more about. */
    struct record call, operation;
    bool has_failed;
};

void condense_calls(struct spool *spool, const void *records, size_t count);
