#include "gpu/level_zero/allocations.h"

#include "core/locks.h"

#include <stdlib.h>
#include <string.h>

/* In order, and never overlapping. */
static struct allocation {
    word low, high, context;
    enum memory_kind kind;
} *all;
static size_t count, capacity;
static bool some_are_missing;
static spinlock held;

static size_t first_ending_after(word address)
{
    size_t first = 0;
    for (size_t end = count; first < end;) {
        size_t middle = (first + end) / 2;
        if (all[middle].high <= address)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* Returns where the range belongs. */
static size_t clear(word low, word high)
{
    size_t first = first_ending_after(low), end = first;
    while (end < count && all[end].low < high)
        end++;
    if (end > first)
        memmove(all + first, all + end, (count - end) * sizeof *all);
    count -= end - first;
    return first;
}

static bool make_room(void)
{
    struct allocation *grown = count < capacity ? all : realloc(all, (2 * capacity + 64) * sizeof *all);
    if (grown && count == capacity) {
        all = grown;
        capacity = 2 * capacity + 64;
    }
    return grown;
}

void allocations_add(word context, word address, uint64_t bytes, enum memory_kind kind)
{
    spin_acquire(&held);
    if (bytes && make_room()) {
        size_t at = clear(address, address + bytes);
        memmove(all + at + 1, all + at, (count++ - at) * sizeof *all);
        all[at] = (struct allocation){address, address + bytes, context, kind};
    } else
        some_are_missing = true;
    spin_release(&held);
}

void allocations_remove(word address)
{
    spin_acquire(&held);
    clear(address, address + 1);
    spin_release(&held);
}

void allocations_remove_all(word context)
{
    spin_acquire(&held);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (all[i].context != context)
            all[kept++] = all[i];
    count = kept;
    spin_release(&held);
}

enum memory_kind allocations_kind(word address)
{
    spin_acquire(&held);
    size_t at = first_ending_after(address);
    /* MPI_BOTTOM and MPI_IN_PLACE are small numbers, or -1. */
    enum memory_kind kind = at < count && all[at].low <= address           ? all[at].kind
                            : some_are_missing || (intptr_t)address < 4096 ? MEMORY_UNKNOWN
                                                                           : MEMORY_HOST;
    spin_release(&held);
    return kind;
}
