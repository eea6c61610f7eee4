"""Finds the stretches in which bytes kept arriving at a rank. They show the rate of its link."""

import numpy as np

from overlaptrace.arrays import starts_run
from overlaptrace.arrays.columns import Columns, select

# Less in one look is acknowledgements and small messages, which may come at any time.
LEAST_ARRIVAL_BYTES = 8 << 10
# The kernel hands over up to 64 KiB at once. A stretch has at least about that, and is cut to eight of those.
LEAST_BYTES, USUAL_BYTES = 60 << 10, 512 << 10
# No one of its looks may come after more than this share of it. That is a stall, or too rough a timing.
LONGEST_GAP = 0.7
# A train's last bytes came at any time since the look before, so they count only in one of so few looks,
# and if that time is no more than this share of the stretch.
LOOKS_OF_A_SHORT_TRAIN, LONGEST_LAST_LOOK = 4, 0.35
MOST_OF_A_RANK, MOST_OF_A_JOB = 256, 4096


def thinned(rows: Columns, most: int) -> Columns:
    return select(rows, slice(None, None, max(-(-len(rows["bytes"]) // most), 1)))


def arrivals(wire: Columns, follows_pause: np.ndarray) -> Columns:
    """Rows of Trace.arrivals. A train of looks begins at each that `follows_pause` of the link."""
    rows = np.flatnonzero(wire["bytes_received"] >= LEAST_ARRIVAL_BYTES)
    train = np.cumsum(follows_pause)[rows]
    is_rough = np.roll(starts_run(train), -1) & (np.bincount(train)[train] > LOOKS_OF_A_SHORT_TRAIN)
    rows, begins = rows[~is_rough], starts_run(train[~is_rough])
    # A train's first bytes only start the clock.
    time, total = wire["end_ns"][rows], np.cumsum(wire["bytes_received"][rows])
    since_first = total - np.maximum.accumulate(np.where(begins, total, 0))
    edges = np.flatnonzero(begins | starts_run(since_first // USUAL_BYTES) | np.roll(begins, -1))
    first, last = edges[:-1], edges[1:]
    found = {"bytes": total[last] - total[first], "duration_ns": time[last] - time[first]}
    is_even = np.maximum.reduceat(np.diff(time), first) < LONGEST_GAP * found["duration_ns"]
    is_end, look_ns = np.roll(begins, -1) & ~np.roll(is_rough, -1)[~is_rough], time - wire["start_ns"][rows]
    is_even &= (look_ns * is_end)[last] < LONGEST_LAST_LOOK * found["duration_ns"]
    return thinned(select(found, ~begins[last] & (found["bytes"] >= LEAST_BYTES) & is_even), MOST_OF_A_RANK)
