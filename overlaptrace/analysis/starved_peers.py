"""Calls that a peer held up by having no core or by a nap. That is waiting, though the peer had posted."""

import numpy as np

from overlaptrace.analysis import links
from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.lifetimes import Lifetimes
from overlaptrace.analysis.thresholds import LARGE_BYTES
from overlaptrace.arrays.intervals import latest_in_group
from overlaptrace.trace import NONE, Trace


def _absence(
    activity: Activity, rank: np.ndarray, start_ns: np.ndarray, end_ns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How long each rank was away in that time, and when it was running in MPI again."""
    start, end = activity.axis.at(rank, start_ns), activity.axis.at(rank, end_ns)
    away = activity.off_cpu | activity.naps
    back, calls = np.maximum(away.last_end(end), start), activity.in_calls
    in_mpi = np.hstack((calls.start, 0))[np.searchsorted(calls.end, back, side="right")]
    back = np.where(in_mpi < end, np.maximum(back, in_mpi), back)
    return away.within(start, back), back - start + start_ns


def starved_until(trace: Trace, activity: Activity, lifetimes: Lifetimes) -> np.ndarray:
    """For each operation: until when, on the axis, it waited for such a peer, or 0."""
    until = np.zeros(len(lifetimes.size), np.int64)
    if not activity.off_cpu.total and not activity.is_nap.any():
        return until
    rank, number, post_ns, end_ns = (
        trace.operations[name].to_numpy() for name in ("rank", "collective", "post_ns", "complete_ns")
    )
    to_ns, began = post_ns - lifetimes.post, np.maximum(lifetimes.ready, lifetimes.last_call)
    # No copy takes this long. A large message between hosts may, on a slow link.
    overlong = lifetimes.complete - began > links.longest_copy_ns(lifetimes.size)
    overlong &= lifetimes.communicates & (~lifetimes.inter_node | (lifetimes.size < LARGE_BYTES))

    def note(rows: np.ndarray, starved_ns: np.ndarray, back_ns: np.ndarray) -> None:
        back = back_ns - to_ns[rows]
        explains = overlong[rows] & (back > began[rows]) & (2 * starved_ns >= back - began[rows])
        until[rows[explains]] = back[explains]

    rows = np.flatnonzero(overlong & (lifetimes.partner != NONE))
    other = lifetimes.partner[rows]
    ready_ns, done_ns = lifetimes.ready[rows] + to_ns[rows], np.minimum(end_ns[rows], end_ns[other])
    note(rows, *_absence(activity, rank[other], ready_ns, done_ns))

    rows = np.flatnonzero(overlong & (number != NONE))
    starved_ns, back_ns = _absence(activity, rank[rows], post_ns[rows], end_ns[rows])
    back_ns *= starved_ns > 0
    last = latest_in_group(number[rows], back_ns, end_ns[rows])
    note(rows, starved_ns[last] * (last != NONE), back_ns[last] * (last != NONE))
    return until
