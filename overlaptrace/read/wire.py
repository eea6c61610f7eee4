"""Finds the stretches in which bytes kept arriving at a rank. They show the rate of its link."""

import numpy as np

from overlaptrace.arrays import starts_run
from overlaptrace.arrays.columns import Columns, select

# Less in one look is acknowledgements and small messages, which may come at any time.
LEAST_ARRIVAL_BYTES = 8 << 10
# The kernel hands over up to 64 KiB at once. A stretch has at least about that, and is cut to eight of those.
LEAST_BYTES, USUAL_BYTES = 60 << 10, 512 << 10
# The last bytes came at some time between two looks, which may be this share of the stretch apart.
LONGEST_LAST_LOOK = 0.4
MOST_OF_A_RANK, MOST_OF_A_JOB = 256, 4096


def thinned(rows: Columns, most: int) -> Columns:
    return select(rows, slice(None, None, max(-(-len(rows["bytes"]) // most), 1)))


def arrivals(wire: Columns, follows_pause: np.ndarray) -> Columns:
    """Rows of Trace.arrivals. `follows_pause` flags the looks before which a call may have let the link idle."""
    rows = np.flatnonzero(wire["bytes_received"] >= LEAST_ARRIVAL_BYTES)
    train, (start, end, size) = (
        np.cumsum(follows_pause)[rows],
        (wire[name][rows] for name in ("start_ns", "end_ns", "bytes_received")),
    )
    # A train's first bytes only start the clock.
    begins, total = starts_run(train), np.cumsum(size)
    since_first = total - np.maximum.accumulate(np.where(begins, total, 0))
    edges = np.flatnonzero(begins | starts_run(since_first // USUAL_BYTES) | np.roll(begins, -1))
    first, last = edges[:-1], edges[1:]
    found = {"bytes": total[last] - total[first], "duration_ns": end[last] - end[first]}
    is_timed = (end - start)[last] < LONGEST_LAST_LOOK * found["duration_ns"]
    return thinned(select(found, ~begins[last] & (found["bytes"] >= LEAST_BYTES) & is_timed), MOST_OF_A_RANK)
