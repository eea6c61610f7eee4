/* Groups rows by their keys, and adds up each group's values. It takes a block of rows at a time. */
#include "native/kernel.h"

#include <stdio.h>

enum { BLOCK = 512 };

/* `width` is in bytes, and 0 for doubles. */
struct column {
    const void *data;
    int width;
};

#define FOR_VALUES(column, first, count, statement)                                                          \
    switch ((column).width) {                                                                                \
    case 0: FOR_TYPED(double, column, first, count, statement) break;                                        \
    case 1: FOR_TYPED(int8_t, column, first, count, statement) break;                                        \
    case 2: FOR_TYPED(int16_t, column, first, count, statement) break;                                       \
    case 4: FOR_TYPED(int32_t, column, first, count, statement) break;                                       \
    default: FOR_TYPED(int64_t, column, first, count, statement)                                             \
    }
#define FOR_TYPED(type, column, first, count, statement)                                                     \
    FOR (at, count) {                                                                                        \
        type value = ((const type *)(column).data)[(first) + at];                                            \
        statement;                                                                                           \
    }

struct slot {
    uint64_t hash;
    int64_t group; /* from 1 */
};

static inline struct slot *find(struct slot *table, int64_t slots, uint64_t hash)
{
    for (uint64_t at = hash;; at++) {
        struct slot *slot = &table[at & (slots - 1)];
        if (!slot->group || slot->hash == hash)
            return slot;
    }
}

/* Groups are numbered in order of first appearance, and a row that is not wanted is in none. They are told
 * apart by 64 bits of hash, so two among a million are confused once in 30 million times. */
KERNEL(sum_by_keys)
{
    INPUT(int8_t, widths); /* of the keys, and then of the values */
    INPUT(bool, wanted);   /* or none at all, for every row */
    SCALAR(int64_t, keys);
    int64_t values = LENGTH(widths) - keys, rows = 0, slots = 0, groups = 0;
    struct column columns[LENGTH(widths)];
    FOR (number, LENGTH(widths)) {
        char name[32];
        snprintf(name, sizeof name, "columns.%d", (int)number);
        struct array given = ARRAY(void, name, NONE);
        columns[number] = (struct column){given.data, widths[number]};
        rows = given.length;
    }
    UNSET_OUTPUT(int32_t, group, rows);
    struct slot *table = NULL;
    /* `sums` has a row of values for NONE, and then for each group. */
    OUTPUTS(found, 0, int64_t *first_row, *count; uint64_t *hash);
    OUTPUT(double, sums, values);

    for (int64_t first = 0; first < rows; first += BLOCK) {
        int64_t count = least(BLOCK, rows - first);
        if (2 * (groups + count) > slots) {
            slots = slots ? 4 * slots : 4 * BLOCK;
            RESIZE_TABLE(found, slots / 2);
            RESIZE(sums, (slots / 2 + 1) * values);
            (void)ARRAY(uint64_t, "_table", 0);
            table = ARRAY(uint64_t, "_table", 2 * slots).data;
            FOR (known, groups)
                *find(table, slots, found.hash[known]) = (struct slot){found.hash[known], known + 1};
        }
        uint64_t hash[BLOCK] = {0};
        FOR (key, keys)
            FOR_VALUES(columns[key], first, count, hash[at] = mixed(hash[at] + (int64_t)value))
        int32_t *own = &group[first];
        FOR (at, count) {
            own[at] = NONE;
            if (LENGTH(wanted) && !wanted[first + at])
                continue;
            struct slot *slot = find(table, slots, hash[at]);
            if (!slot->group) {
                found.first_row[groups] = first + at;
                found.hash[groups] = hash[at];
                *slot = (struct slot){hash[at], ++groups};
            }
            found.count[own[at] = slot->group - 1]++;
        }
        FOR (column, values)
            FOR_VALUES(columns[keys + column], first, count, sums[(own[at] + 1) * values + column] += value)
    }
    RESIZE_TABLE(found, groups);
    RESIZE(sums, (groups + 1) * values);
}
