"""Some profilers do not record which call completed a request. The importer infers that, or guesses."""

import numpy as np

from overlaptrace.analysis.alone import HIGH, time_alone_ns
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.arrays import is_one_of
from overlaptrace.trace import NONE


def widened(evidence: Evidence, bounds_ns: np.ndarray) -> np.ndarray:
    """Hidden.bounds_ns with no claim for such requests. One whose end is a guess may have lasted longer."""
    if not evidence.trace.imported_from:
        return bounds_ns
    completion, bounds_ns = evidence.trace.operations["completion"], bounds_ns.copy()
    is_unseen = ~is_one_of(completion, ["recorded"])
    bounds_ns[:HIGH, is_unseen] = 0
    if (is_guessed := is_one_of(completion, ["guessed"]) & evidence.lifetimes.communicates).any():
        room_ns = evidence.activity.compute.total / is_unseen.sum()
        most_ns = np.minimum(time_alone_ns(evidence)[0][HIGH], room_ns)
        np.maximum(bounds_ns[HIGH], most_ns, out=bounds_ns[HIGH], where=is_guessed)
    return bounds_ns


def gives_no_finding(evidence: Evidence) -> np.ndarray:
    """For each operation: whether its end is a guess, or nothing tells its waiting from its transfer."""
    own = evidence.lifetimes
    is_alone = (own.partner == NONE) & (evidence.column("collective") == NONE)
    is_blank = is_alone & (evidence.column("bytes") == NONE) & (evidence.column("comm") == NONE)
    return is_one_of(evidence.trace.operations["completion"], ["guessed"]) | is_blank
