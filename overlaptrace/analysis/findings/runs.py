"""Operations that a thread posts in a row, with no work between them."""

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.thresholds import SHORTEST_WORK_NS
from overlaptrace.arrays import starts_run


def after_work(evidence: Evidence) -> np.ndarray:
    """For each operation: whether it is its thread's first, or its first since any work."""
    post, lane = evidence.lifetimes.post, evidence.column("lane", "calls").take(evidence.column("post_call"))
    return starts_run(lane) | (np.diff(evidence.activity.work.before(post), prepend=0) >= SHORTEST_WORK_NS)


def paid_ns(evidence: Evidence) -> np.ndarray:
    """For each operation: its time in calls, without waiting."""
    return evidence.exposure.transfer_ns + evidence.exposure.overhead_ns


def spans_ns(evidence: Evidence, rows: np.ndarray, run: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hits.span_ns, as the whole of each one's run."""
    start, end = (
        np.full(run.max(initial=0) + 1, np.iinfo(np.int64).max),
        np.zeros(run.max(initial=0) + 1, np.int64),
    )
    np.minimum.at(start, run, evidence.column("post_ns")[rows])
    np.maximum.at(end, run, evidence.column("complete_ns")[rows])
    return start[run], end[run]
