/* Spreads overlapping slices over levels, since those on one of Perfetto's tracks must nest. */
#include "native/kernel.h"

struct entry {
    int64_t key, level;
};

/* The least key is first. */
struct heap {
    struct entry *entries;
    int64_t count;
};

static void push(struct heap *heap, struct entry entry)
{
    int64_t at = heap->count++;
    for (; at && heap->entries[(at - 1) / 2].key > entry.key; at = (at - 1) / 2)
        heap->entries[at] = heap->entries[(at - 1) / 2];
    heap->entries[at] = entry;
}

static int64_t pop(struct heap *heap)
{
    struct entry *entries = heap->entries, last = entries[--heap->count];
    int64_t level = entries[0].level, at = 0;
    for (int64_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && entries[child + 1].key < entries[child].key;
        if (entries[child].key >= last.key)
            break;
        entries[at] = entries[child];
    }
    entries[at] = last;
    return level;
}

/* Each slice takes the lowest level of its group that is free at its start. `order` has the rows by group,
 * and `level` follows it. If a group's rows do not come in order of start, `unordered` is all that counts. */
KERNEL(slice_levels)
{
    INPUT(int64_t, order);
    INPUT(int64_t, group);
    INPUT(int64_t, start_ns);
    INPUT(int64_t, end_ns);
    OUTPUT(int32_t, level, LENGTH(order));
    OUTPUT(bool, opens_group, LENGTH(order));
    OUTPUT(bool, unordered, 1);
    int64_t largest = 0, first = 0;
    FOR (at, LENGTH(order)) {
        if (!at || group[order[at]] != group[order[at - 1]]) {
            opens_group[first = at] = true;
        } else if (start_ns[order[at]] < start_ns[order[at - 1]]) {
            *unordered = true;
            return;
        }
        largest = most(largest, at - first + 1);
    }

    SCRATCH(struct entry, by_end, largest);
    SCRATCH(struct entry, by_level, largest);
    struct heap busy = {by_end, 0}, vacant = {by_level, 0};
    FOR (at, LENGTH(order)) {
        int64_t row = order[at];
        if (opens_group[at])
            busy.count = vacant.count = 0;
        while (busy.count && by_end[0].key <= start_ns[row]) {
            int64_t freed = pop(&busy);
            push(&vacant, (struct entry){freed, freed});
        }
        level[at] = vacant.count ? pop(&vacant) : busy.count;
        push(&busy, (struct entry){end_ns[row], level[at]});
    }
}
