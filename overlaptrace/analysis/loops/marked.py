"""Steps that the user or a profiler marked as regions."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.intervals import Intervals
from overlaptrace.analysis.loops.loop import FEWEST_ROUNDS
from overlaptrace.arrays import is_one_of
from overlaptrace.trace import Trace

# From the likeliest to be the time step. A user's "iteration" may be a solver's, inside their "step".
_STEP_NAMES = (
    r"(time|profiler)[ _-]?step",
    r"((train|training|main|outer|simulation)[ _-]?)?step",
    r"((time|train|training|main|outer)[ _-]?)?iter(ation)?",
)
_NUMBER = re.compile(r"[ _#:=-]*\d+$")
# A region of another name is the step if it holds this share of the time and calls while it repeats.
NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Marked:
    """One rank's regions of one name."""

    name: str
    likelihood: int  # 0 is the likeliest
    spans: Intervals

    def __len__(self) -> int:
        return len(self.spans.start)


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


def marked_steps(trace: Trace) -> dict[int, list[Marked]]:
    """For each rank, the regions that may be its steps."""
    regions = trace.regions
    regions = regions[(regions["source"] == "marked") & (regions["end_ns"] > regions["start_ns"] + 1)]
    if regions.empty:
        return {}
    stems = [_NUMBER.sub("", name) or name for name in regions["name"].cat.categories]
    stem_of, names = pd.factorize(np.array(stems, object))
    likelihoods = [_likelihood(name) for name in names]
    start, end = regions["start_ns"].to_numpy(), regions["end_ns"].to_numpy()
    communicates = is_one_of(trace.calls["role"], ("post", "blocking", "wait"))
    rank_of_call, call_ns = (trace.calls[name].to_numpy()[communicates] for name in ("rank", "start_ns"))
    calls = {
        rank: np.sort(call_ns[rows])
        for rank, rows in pd.Series(call_ns).groupby(rank_of_call).indices.items()
    }
    run_ns = dict(zip(trace.ranks["rank"], trace.ranks["end_ns"] - trace.ranks["start_ns"], strict=True))

    found: dict[int, list[Marked]] = {}
    groups = regions.groupby([regions["rank"].to_numpy(), stem_of[regions["name"].cat.codes]]).indices
    for (rank, stem), rows in groups.items():
        # A region that comes once may hold the whole loop.
        if len(rows) < 2 or len((spans := _spans(start[rows], end[rows])).start) < 2:
            continue
        is_named = likelihoods[stem] < len(_STEP_NAMES)
        if is_named or _fills_the_run(spans, calls.get(rank, call_ns[:0]), run_ns[rank]):
            found.setdefault(int(rank), []).append(Marked(names[stem], likelihoods[stem], spans))
    return found
