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

/* Each slice takes the lowest level of its group that is free at its start. `order` has the rows by group and
 * then by start, and `level` follows it. `earlier` has each group's count of levels from earlier windows, and
 * when each of them is free; `levels` and `busy_until` are the same for the next window. */
KERNEL(slice_levels)
{
    INPUT(int64_t, order);
    INPUT(bool, opens_group);
    INPUT(int64_t, start_ns);
    INPUT(int64_t, end_ns);
    COLUMN(int64_t, earlier, count);
    COLUMN(int64_t, earlier, end_ns);
    int64_t room = LENGTH(order) + LENGTH(earlier_end_ns);
    OUTPUT(int32_t, level, LENGTH(order));
    OUTPUT(int64_t, levels, LENGTH(earlier_count));
    OUTPUT(int64_t, busy_until, room);
    SCRATCH(struct entry, by_end, room);
    SCRATCH(struct entry, by_level, room);
    struct heap busy = {by_end, 0}, vacant = {by_level, 0};
    int64_t group = NONE, first = 0, known = 0;
    FOR (at, LENGTH(order)) {
        int64_t row = order[at];
        if (opens_group[at]) {
            first += busy.count + vacant.count;
            busy.count = vacant.count = 0;
            group++;
            FOR (own, earlier_count[group])
                push(&busy, (struct entry){busy_until[first + own] = earlier_end_ns[known++], own});
        }
        while (busy.count && by_end[0].key <= start_ns[row]) {
            int64_t freed = pop(&busy);
            push(&vacant, (struct entry){freed, freed});
        }
        level[at] = vacant.count ? pop(&vacant) : busy.count;
        push(&busy, (struct entry){busy_until[first + level[at]] = end_ns[row], level[at]});
        levels[group] = busy.count + vacant.count;
    }
    RESIZE(busy_until, first + busy.count + vacant.count);
}
