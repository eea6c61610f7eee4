/* Questions to a set of intervals. They come nearly in order, so each search starts where the last ended. */
#pragma once

#include "native/kernel.h"

struct intervals {
    const int64_t *start, *end;
    int64_t count;
    int64_t *before; /* the length of all intervals before each, and then of all */
    int64_t last_found;
};

/* How many of the ordered values are at most `limit`. The answer is likely to be near `guess`. */
static inline int64_t count_up_to(const int64_t *values, int64_t count, int64_t limit, int64_t guess)
{
    int64_t low = guess = least(guess, count), high = guess;
    for (int64_t step = 1; high < count && values[high] <= limit; step *= 2) {
        low = high + 1;
        high = least(high + step, count);
    }
    for (int64_t step = 1; low > 0 && values[low - 1] > limit; step *= 2) {
        high = low - 1;
        low = most(low - step, 0);
    }
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (values[middle] <= limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static inline int64_t first_ending_after(struct intervals *set, int64_t time)
{
    return set->last_found = count_up_to(set->end, set->count, time, set->last_found);
}

static inline int64_t time_before(struct intervals *set, int64_t time)
{
    int64_t at = first_ending_after(set, time);
    return set->before[at] + (at < set->count ? most(time - set->start[at], 0) : 0);
}

static inline int64_t time_within(struct intervals *set, int64_t start, int64_t end)
{
    if (end <= start)
        return 0;
    int64_t earlier = time_before(set, start);
    return time_before(set, end) - earlier;
}

static inline void measure(struct intervals *set, int64_t *before)
{
    FOR (row, set->count)
        before[row + 1] = before[row] + set->end[row] - set->start[row];
    set->before = before;
}

#define INTERVALS(name)                                                                                      \
    COLUMN(int64_t, name, start);                                                                            \
    COLUMN(int64_t, name, end);                                                                              \
    struct intervals name = {.start = name##_start, .end = name##_end, .count = LENGTH(name##_start)}

/* For time_before and time_within. */
#define MEASURED_INTERVALS(name)                                                                             \
    INTERVALS(name);                                                                                         \
    SCRATCH(int64_t, name##_before, name.count + 1);                                                         \
    measure(&name, name##_before)
