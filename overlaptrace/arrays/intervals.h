/* Questions to a set of intervals. They come nearly in order, so each search starts where the last ended. */
#pragma once

#include "native/kernel.h"

#include <math.h>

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

static inline bool touches(struct intervals *set, int64_t start, int64_t end)
{
    int64_t first = first_ending_after(set, start);
    return first < set->count && most(set->start[first], start) < end;
}

/* 0 for a reversed interval. */
static inline int64_t time_within(struct intervals *set, int64_t start, int64_t end)
{
    if (!touches(set, start, end))
        return 0;
    int64_t first = set->last_found;
    int64_t ns = time_before(set, end) - set->before[first] - most(start - set->start[first], 0);
    set->last_found = first;
    return ns;
}

/* The interval in which the set's time reaches this much. */
static inline int64_t reaching(const struct intervals *set, int64_t ns)
{
    return count_up_to(set->before + 1, set->count, ns - 1, set->last_found);
}

/* Where a share of the set's time in an interval is over, rounded up to the end of a piece. */
static inline int64_t end_of_bulk(struct intervals *set, int64_t start, int64_t end, double share)
{
    int64_t ns = time_within(set, start, end);
    return ns ? least(set->end[reaching(set, time_before(set, start) + (int64_t)ceil(share * ns))], end)
              : start;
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
