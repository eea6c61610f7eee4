/* Grouping rows by their keys, and adding up each group's values. */
#include "native/kernel.h"

static inline uint64_t mixed(uint64_t value)
{
    value *= 0x9E3779B97F4A7C15;
    return value ^ value >> 32;
}

struct slot {
    uint64_t key;
    int64_t group; /* from 1 */
};

static inline struct slot *find(struct slot *table, int64_t slots, uint64_t key)
{
    for (uint64_t at = mixed(key);; at++) {
        struct slot *slot = &table[at & (slots - 1)];
        if (!slot->group || slot->key == key)
            return slot;
    }
}

/* Numbers the groups in order of first appearance. A row that is not wanted is in none. */
KERNEL(number_groups)
{
    INPUT(uint64_t, key);
    INPUT(bool, wanted); /* or none at all, for every row */
    int64_t slots = 256, groups = 0;
    UNSET_OUTPUT(int32_t, group, LENGTH(key));
    OUTPUT(int64_t, first_row, slots / 4);
    OUTPUT(uint64_t, _table, 2 * slots);
    FOR (row, LENGTH(key)) {
        if (LENGTH(wanted) && !wanted[row]) {
            group[row] = NONE;
            continue;
        }
        if (4 * groups >= slots) {
            RESIZE(first_row, slots);
            RESIZE(_table, 0);
            RESIZE(_table, 2 * (slots *= 4));
            FOR (known, groups)
                *find((void *)_table, slots, key[first_row[known]]) =
                    (struct slot){key[first_row[known]], known + 1};
        }
        struct slot *slot = find((void *)_table, slots, key[row]);
        if (!slot->group) {
            first_row[groups] = row;
            *slot = (struct slot){key[row], ++groups};
        }
        group[row] = slot->group - 1;
    }
    RESIZE(first_row, groups);
}

/* Neighbouring rows add to sums of their own, so that an addition need not wait for the one before. */
enum { LANES = 4, MOST_GROUPS_IN_LANES = 1024 };

#define ADD_UP(type)                                                                                         \
    KERNEL(add_up_##type)                                                                                    \
    {                                                                                                        \
        INPUT(int32_t, group);                                                                               \
        INPUT(type, values); /* or none at all, to count the rows */                                         \
        SCALAR(int64_t, groups);                                                                             \
        int64_t lanes = groups <= MOST_GROUPS_IN_LANES ? LANES : 1;                                          \
        OUTPUT(double, sums, groups);                                                                        \
        SCRATCH(type, parts, (groups + 1) * lanes); /* the first are for NONE */                             \
        if (LENGTH(values))                                                                                  \
            FOR (row, LENGTH(group))                                                                         \
                parts[(group[row] + 1) * lanes + (row & (lanes - 1))] += values[row];                        \
        else                                                                                                 \
            FOR (row, LENGTH(group))                                                                         \
                parts[(group[row] + 1) * lanes + (row & (lanes - 1))]++;                                     \
        FOR (part, groups * lanes)                                                                           \
            sums[part / lanes] += parts[lanes + part];                                                       \
    }
ADD_UP(double)
ADD_UP(int64_t)
