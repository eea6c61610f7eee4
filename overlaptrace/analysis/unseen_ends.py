"""Some profilers do not record which call completed a request. The importer infers that, or guesses."""

import numpy as np

from overlaptrace.analysis.alone import HIGH, time_alone_ns
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.trace import NONE


def widened(evidence: Evidence, bounds_ns: np.ndarray) -> np.ndarray:
    """Hidden.bounds_ns with no claim for such requests. One whose end is a guess may have lasted longer."""
    if not (is_unseen := evidence.operations.has("completion", "inferred", "guessed")).any():
        return bounds_ns
    bounds_ns = bounds_ns.copy()
    bounds_ns[:HIGH, is_unseen] = 0
    if (
        is_guessed := evidence.operations.has("completion", "guessed") & evidence.lifetimes.communicates
    ).any():
        room_ns = evidence.activity.compute.total / is_unseen.sum()
        most_ns = np.minimum(evidence.derived(time_alone_ns)[0][HIGH], room_ns)
        np.maximum(bounds_ns[HIGH], most_ns, out=bounds_ns[HIGH], where=is_guessed)
    return bounds_ns


def gives_no_finding(evidence: Evidence) -> np.ndarray:
    """For each operation: whether its end is a guess, or nothing tells its waiting from its transfer."""
    own = evidence.lifetimes
    is_alone = (own.partner == NONE) & (evidence.operations.collective == NONE)
    is_blank = is_alone & (evidence.operations.bytes == NONE) & (evidence.operations.comm == NONE)
    return evidence.operations.has("completion", "guessed") | is_blank
