"""Steps that the user or a profiler marked as regions."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from overlaptrace.analysis.loops.thresholds import FEWEST_ROUNDS, NEARLY_ALL
from overlaptrace.arrays import rows_by_value
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.trace.window import Window

# From the likeliest to be the time step. A user's "iteration" may be a solver's, inside their "step".
_STEP_NAMES = (
    r"(time|profiler)[ _-]?step",
    r"((train|training|main|outer|simulation)[ _-]?)?step",
    r"((time|train|training|main|outer)[ _-]?)?iter(ation)?",
)
_NUMBER = re.compile(r"[ _#:=-]*\d+$")


def _likelihood(name: str) -> int:
    matches = (re.fullmatch(pattern, name, re.IGNORECASE) for pattern in _STEP_NAMES)
    return next((number for number, match in enumerate(matches) if match), len(_STEP_NAMES))


def _spans(start: np.ndarray, end: np.ndarray) -> Intervals:
    """Those that overlap are one, as when each thread marks the step. Those that only touch are not."""
    shortened = Intervals.union(start, end - 1)
    return Intervals(shortened.start, shortened.end + 1)


def _fills_the_run(spans: Intervals, call_ns: np.ndarray, run_ns: int) -> bool:
    length = spans.end[-1] - spans.start[0]
    if len(spans.start) < FEWEST_ROUNDS or spans.total < NEARLY_ALL * length or 2 * length < run_ns:
        return False
    before, through = np.searchsorted(call_ns, spans.start), np.searchsorted(call_ns, spans.end)
    return bool((through - before).sum() >= NEARLY_ALL * (through[-1] - before[0]))


def call_times(window: Window) -> dict[int, np.ndarray]:
    """When each rank's posts, blocking calls and waits began, in order."""
    calls = window.trace.arrays.calls
    communicates = calls.has("role", "post", "blocking", "wait") & window.holds(calls.start_ns)
    rank, call_ns = calls.rank[communicates], calls.start_ns[communicates]
    return {int(rank[rows[0]]): np.sort(call_ns[rows], kind="stable") for rows in rows_by_value(rank)}


def marked_steps(
    regions: pd.DataFrame, ranks: pd.DataFrame, calls: dict[int, np.ndarray]
) -> Iterator[tuple[int, str, int, Intervals]]:
    """The marked regions that may be a rank's steps: the rank, a name, its likelihood and their spans.

    A likelihood of 0 is the highest.
    """
    regions = regions[regions["end_ns"] > regions["start_ns"] + 1]
    stems = [_NUMBER.sub("", name) or name for name in regions["name"].cat.categories]
    stem_of, names = pd.factorize(np.array(stems, object))
    likelihoods = [_likelihood(name) for name in names]
    start, end = regions["start_ns"].to_numpy(), regions["end_ns"].to_numpy()
    run_ns = dict(zip(ranks["rank"], ranks["end_ns"] - ranks["start_ns"], strict=True))

    groups = regions.groupby([regions["rank"].to_numpy(), stem_of[regions["name"].cat.codes]]).indices
    for (rank, stem), rows in groups.items():
        # A region that comes once may hold the whole loop.
        if len(rows) < 2 or len((spans := _spans(start[rows], end[rows])).start) < 2:
            continue
        is_named = likelihoods[stem] < len(_STEP_NAMES)
        if is_named or _fills_the_run(spans, calls.get(rank, start[:0]), run_ns[rank]):
            yield int(rank), names[stem], likelihoods[stem], spans
