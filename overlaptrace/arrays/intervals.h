/* Questions to a set of intervals. They come nearly in order, so each search starts where the last ended. */
#pragma once

#include "native/kernel.h"

struct intervals {
    const int64_t *start, *end;
    int64_t count;
    const int64_t *before; /* the length of all intervals before each, and then of all */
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
    int64_t at = set->last_found;
    /* Most often it is the same one or the next, which takes no branch that is hard to foresee. */
    if (at + 2 < set->count) {
        at += set->end[at] <= time;
        at += set->end[at] <= time;
        if (set->end[at] > time && (!at || set->end[at - 1] <= time))
            return set->last_found = at;
    }
    return set->last_found = count_up_to(set->end, set->count, time, at);
}

static inline int64_t time_before(struct intervals *set, int64_t time)
{
    int64_t at = first_ending_after(set, time);
    return set->before[at] + (at < set->count ? most(time - set->start[at], 0) : 0);
}

#define INTERVALS(name)                                                                                      \
    COLUMN(int64_t, name, start);                                                                            \
    COLUMN(int64_t, name, end);                                                                              \
    struct intervals name = {.start = name##_start, .end = name##_end, .count = LENGTH(name##_start)}

/* For time_before. */
#define MEASURED_INTERVALS(name)                                                                             \
    INTERVALS(name);                                                                                         \
    COLUMN(int64_t, name, lengths_before);                                                                   \
    name.before = name##_lengths_before
