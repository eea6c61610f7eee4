"""Operations that a thread posts in a row, with no work between them."""

from typing import NamedTuple

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.thresholds import SHORTEST_WORK_NS
from overlaptrace.arrays import starts_run
from overlaptrace.arrays.intervals import NEVER, count_up_to

# Interrupts and the recorder's own writing are shorter than this, and take less than this share of the time.
SHORTEST_PHASE_NS, LEAST_WORK_SHARE = 100_000, 0.02


def after_work(evidence: Evidence) -> np.ndarray:
    """For each operation: whether it is its thread's first, or its first since any work."""
    post, lane = evidence.lifetimes.post, evidence.calls.lane.take(evidence.operations.post_call)
    return starts_run(lane) | (np.diff(evidence.activity.work.before(post), prepend=0) >= SHORTEST_WORK_NS)


def paid_ns(evidence: Evidence) -> np.ndarray:
    """For each operation: its time in calls, without waiting."""
    return evidence.exposure.transfer_ns + evidence.exposure.overhead_ns


def _extents(run: np.ndarray, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, last = np.full(run.max(initial=0) + 1, NEVER), np.zeros(run.max(initial=0) + 1, np.int64)
    np.minimum.at(first, run, start)
    np.maximum.at(last, run, end)
    return first[run], last[run]


def spans_ns(evidence: Evidence, rows: np.ndarray, run: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hits.span_ns, as the whole of each one's run."""
    return _extents(run, evidence.operations.post_ns[rows], evidence.operations.complete_ns[rows])


class Loop(NamedTuple):
    """For each operation, of its run. One that is neither may well be the time loop of a small problem."""

    is_dense: np.ndarray  # it is mostly MPI
    is_inner: np.ndarray  # its rank does real work between such runs
    receives: np.ndarray  # something came in between its first post and its last


def loops(evidence: Evidence, rows: np.ndarray, run: np.ndarray) -> Loop:
    own, activity, post = evidence.lifetimes, evidence.activity, evidence.lifetimes.post[rows]
    first, last = _extents(run, post, post)
    takes_in = own.is_receive | evidence.operations.has("kind", "get")
    received = np.sort(own.complete[takes_in], kind="stable")
    start, end = _extents(evidence.operations.rank[rows], post, post)
    work_ns = (activity.work - activity.off_cpu).at_least(SHORTEST_PHASE_NS).within(start, end)
    return Loop(
        2 * activity.compute.within(first, last) < last - first,
        work_ns >= LEAST_WORK_SHARE * (end - start),
        count_up_to(received, first - 1) < count_up_to(received, last - 1),
    )
