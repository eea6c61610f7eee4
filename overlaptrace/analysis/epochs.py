"""Whom the calls of one-sided epochs waited for: MPI_Win_post and wait at a target, start and complete at an
origin. Their groups are not recorded, so the accesses tie an origin to its targets."""

from typing import NamedTuple

import numpy as np

from overlaptrace.arrays.columns import group_numbers
from overlaptrace.arrays.intervals import latest_of
from overlaptrace.trace import NONE, Trace
from overlaptrace.trace.arrays import Arrays

# The calls of a target that can wait for an origin, and those of an origin that can wait for a target.
_OF_TARGET, _OF_ORIGIN = ("MPI_Win_wait", "MPI_Win_test"), ("MPI_Win_start",)


class Epochs(NamedTuple):
    """Rows of Trace.operations."""

    accesses: np.ndarray  # whose target awaits the MPI_Win_complete that ends them
    rows: np.ndarray
    other: np.ndarray  # for each of `rows`: the operation that it needs last


def _latest(
    operations: Arrays,
    rows: np.ndarray,
    time: np.ndarray,
    rank: np.ndarray,
    comm: np.ndarray,
    limit: np.ndarray,
) -> np.ndarray:
    """For each rank, window and limit: which of these rows there is the latest by then, or NONE."""
    group = group_numbers(np.r_[operations.rank[rows], rank], np.r_[operations.comm[rows], comm])
    return latest_of(rows, group, time[rows], limit)


def _last_of_each(rows: np.ndarray, other: np.ndarray, time: np.ndarray) -> np.ndarray:
    order = np.lexsort((-time, rows))
    return np.array([rows, other])[:, order[np.unique(rows[order], return_index=True)[1]]]


def _clock_error_ns(trace: Trace, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Between each two ranks."""
    ranks = trace.arrays.ranks
    one, other = (np.searchsorted(ranks.rank, own).clip(max=len(ranks) - 1) for own in (one, other))
    error_ns = np.nan_to_num(ranks.clock_error_ns[one] + ranks.clock_error_ns[other])
    return error_ns * (ranks.host[one] != ranks.host[other])


def epochs(trace: Trace) -> Epochs:
    operations, calls = trace.arrays.operations, trace.arrays.calls
    if not len(posts := np.flatnonzero(operations.has("function", "MPI_Win_post"))):
        return Epochs(posts, posts, posts)
    waits, starts = (np.flatnonzero(operations.has("function", *names)) for names in (_OF_TARGET, _OF_ORIGIN))
    ends_epoch = np.hstack((calls.has("function", "MPI_Win_complete"), False))[operations.complete_call]
    access = np.flatnonzero(ends_epoch & operations.has("kind", "put", "get"))
    origin, target, window = (operations[name][access] for name in ("rank", "peer", "comm"))
    post_ns, end_ns = operations.post_ns, operations.complete_ns
    closed_ns = calls.start_ns[operations.complete_call[access]]
    # An exposure cannot end before its origins have closed their epochs, but the clocks may say so.
    error_ns = _clock_error_ns(trace, origin, target)
    after = _latest(operations, waits, -end_ns, target, window, -closed_ns)
    before = _latest(operations, waits, end_ns, target, window, closed_ns)
    too_soon_ns = closed_ns - end_ns[before]
    is_nearer = (too_soon_ns < error_ns) & ((after == NONE) | (too_soon_ns < end_ns[after] - closed_ns))
    wait = np.where((before != NONE) & is_nearer, before, after)
    post = np.where(wait == NONE, NONE, _latest(operations, posts, post_ns, target, window, post_ns[wait]))
    start = _latest(operations, starts, post_ns, origin, window, post_ns[access])
    # MPI may wait for the target's post in MPI_Win_start, or only in MPI_Win_complete.
    in_start = (start != NONE) & (post != NONE) & (post_ns[post] <= end_ns[start] + error_ns)
    rows, other = np.hstack(
        [
            _last_of_each(wait[wait != NONE], access[wait != NONE], closed_ns[wait != NONE]),
            _last_of_each(start[in_start], post[in_start], post_ns[post[in_start]]),
            [access, post],
        ]
    )
    return Epochs(access, rows, other)
