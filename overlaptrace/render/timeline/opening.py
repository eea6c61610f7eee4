"""Where the timeline looks when it opens."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.results import Analysis
from overlaptrace.render.timeline.spans import extent

# More calls than this on one rank are no longer told apart across a screen.
_LEGIBLE_CALLS = 60


def opening_window(
    analysis: Analysis, *, rank: int | None = None, within: tuple[int, int] | None = None
) -> tuple[int, int]:
    """Start and end, in nanoseconds, of a typical step of `rank`: by default the one that paid most."""
    rank = leading_rank(analysis, analysis.trace.ranks["rank"].to_numpy()) if rank is None else rank
    start, end = within or extent(analysis.trace)
    steps = analysis.steps
    steps = steps[(steps["rank"] == rank) & (steps["start_ns"] >= start) & (steps["end_ns"] <= end)]
    if len(steps):
        return _typical(steps)
    return _middle_stretch(analysis, rank, start, end)


def leading_rank(analysis: Analysis, ranks: np.ndarray) -> int:
    """Of `ranks`, the one with the worst finding, else the one with the most exposed time."""
    for finding in analysis.findings:
        if finding.worst_rank in ranks:
            return finding.worst_rank
    exposed = analysis.exposed[analysis.exposed["rank"].isin(ranks)]
    if not len(exposed):
        return int(ranks[0])
    return int(np.bincount(exposed["rank"], exposed["end_ns"] - exposed["start_ns"] + 1).argmax())


def _typical(steps: pd.DataFrame) -> tuple[int, int]:
    """The step nearest to the median in both length and exposed time."""
    if not steps["warm_up"].all():
        steps = steps[~steps["warm_up"]]
    length = steps["end_ns"] - steps["start_ns"]
    distance = (length - length.median()).abs() + (steps["exposed_ns"] - steps["exposed_ns"].median()).abs()
    step = steps.iloc[int(np.argmin(distance))]
    return int(step["start_ns"]), int(step["end_ns"])


def _middle_stretch(analysis: Analysis, rank: int, start: int, end: int) -> tuple[int, int]:
    """With no steps to go by: the middle of the run, or all of it if little happens."""
    calls, work = analysis.trace.calls, analysis.trace.device_work
    events = calls[(calls["rank"] == rank) & (calls["role"] != "lifecycle")]
    legible = _LEGIBLE_CALLS
    if (work["rank"] == rank).sum() > len(events):
        # Kernels read well as a texture, and a step holds hundreds.
        events, legible = work[work["rank"] == rank], 10 * _LEGIBLE_CALLS
    events = events[(events["end_ns"] >= start) & (events["start_ns"] <= end)].sort_values("start_ns")
    if not len(events):
        return start, end
    events = events.iloc[max((len(events) - legible) // 2, 0) :][:legible]
    first = max(int(events["start_ns"].min()), start)
    return first, max(min(int(events["end_ns"].max()), end), first + 1)
