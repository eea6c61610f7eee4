/* intervals.Axis, for a kernel. */
#pragma once

#include "native/kernel.h"

TABLE(axis, int64_t *origins, first_ns, span);

static inline int64_t on_axis(struct axis axis, int64_t rank, int64_t time_ns)
{
    return axis.origins[clamp(rank, 0, axis.rows - 1)] + clamp(time_ns - axis.first_ns, 0, axis.span - 1);
}
