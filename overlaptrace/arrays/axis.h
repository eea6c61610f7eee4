/* intervals.Axis, for a kernel. */
#pragma once

#include "native/kernel.h"

struct axis {
    const int64_t *origins;
    int64_t ranks, first_ns, span;
};

static inline int64_t on_axis(struct axis axis, int64_t rank, int64_t time_ns)
{
    return axis.origins[clamp(rank, 0, axis.ranks - 1)] + clamp(time_ns - axis.first_ns, 0, axis.span - 1);
}

#define AXIS(name)                                                                                           \
    COLUMN(int64_t, name, origins);                                                                          \
    COLUMN(int64_t, name, first_ns);                                                                         \
    COLUMN(int64_t, name, span);                                                                             \
    const struct axis name = {name##_origins, LENGTH(name##_origins), *name##_first_ns, *name##_span}
