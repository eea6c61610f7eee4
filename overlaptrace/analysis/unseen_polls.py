"""Some profilers record only the Test that succeeds. The time before it may have been work, or polling."""

import numpy as np

from overlaptrace.analysis.device_activity import compute_kernels
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.results import Summary
from overlaptrace.analysis.thresholds import SMALLEST_FINDING
from overlaptrace.arrays.intervals import NOTHING, Intervals

REASON = "does not record the Tests that fail, so the time before one that succeeds may be work or polling"


def _completed_by_test(evidence: Evidence) -> np.ndarray:
    return evidence.lifetimes.communicates & evidence.has_role(evidence.operations.complete_call, "test")


def was_polled(evidence: Evidence) -> np.ndarray:
    """For each operation: whether a Test completed it, or its other end."""
    tested = _completed_by_test(evidence)
    return tested | evidence.lifetimes.of_partner(tested)


def maybe_polling(evidence: Evidence) -> Intervals:
    """The compute that may be exposed time. Polls beside a kernel would cost nothing."""
    if not evidence.trace.lacks_failed_polls:
        return NOTHING
    own, activity = evidence.lifetimes, evidence.activity
    rows = _completed_by_test(evidence)
    before = Intervals.union(own.posted[rows], own.last_call[rows]) & evidence.counted
    return before - evidence.exposure.exposed - activity.axis.intervals(compute_kernels(evidence.trace))


def polling_seconds(summary: Summary) -> float:
    """Summed over ranks; 0 if it is too little to matter."""
    seconds = summary.bounds_seconds["exposed"][1] - summary.overlap.exposed_seconds
    return seconds * (summary.trace.lacks_failed_polls and seconds >= SMALLEST_FINDING * summary.run_seconds)
