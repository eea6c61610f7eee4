/* What both passes over a thread's records must agree on. */
#pragma once

#include "trace/codes.h"

/* The recorder has a LENGTH of its own. */
#pragma push_macro("LENGTH")
#undef LENGTH
#include "trace/format.h"
#pragma pop_macro("LENGTH")

static inline bool is_call(const struct record *record) { return record->kind <= RECORD_FOLD; }

static inline int operation_of(const struct record *record)
{
    return record->kind <= RECORD_OPERATION && record->kind != RECORD_FOLD ? record->flags & 15 : OP_NONE;
}

/* A row is a position among the records that are still there. `dropped` has the first slot that is gone,
 * the slot at which the records resume, and the row of that one. */
static inline int64_t row_of_slot(const int64_t dropped[3], int64_t slot)
{
    if (slot >= dropped[1])
        return slot - dropped[1] + dropped[2];
    return slot >= HEADER_SLOTS && slot < dropped[0] ? slot - HEADER_SLOTS : NONE;
}

static inline int64_t slot_of_row(const int64_t dropped[3], int64_t row)
{
    return row >= dropped[2] ? row - dropped[2] + dropped[1] : row + HEADER_SLOTS;
}
