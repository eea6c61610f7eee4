"""The part of a run that a check's timeline shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from overlaptrace.analysis import Analysis, Run, Summary
from overlaptrace.analysis.selection import Selected
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.read import sizes


class Excerpt(NamedTuple):
    analysis: Analysis
    # None for the trace's own.
    start_ns: int | None
    end_ns: int | None


def _usual_instant(run: Run, summary: Summary) -> int:
    """The start of the step with the median exposed time, or else the middle window's."""
    if summary.steps.empty:
        return run.spans[len(run.spans) // 2].start_ns
    steps = summary.steps.groupby("step").agg({"start_ns": "min", "exposed_ns": "mean"})
    return int(steps.sort_values("exposed_ns", kind="stable")["start_ns"].iat[len(steps) // 2])


def excerpt(run: Run, summary: Summary, instants: Sequence[int]) -> Excerpt:
    """All of a run that is held. Of any other, half a window, round a usual step and these instants."""
    if run.is_held or not (load := run.load):
        return Excerpt(run.analysis(summary), *Selected(run.trace).span)
    instants = [_usual_instant(run, summary), *instants]
    reach = sizes.window_records(len(run.trace.ranks)) / 4 / len(instants)
    around = np.array([load.span(instant, instant + 1, reach) for instant in instants])
    around = around.clip(run.spans[0].start_ns, run.spans[-1].end_ns)
    shown = Intervals.union(around[:, 0], around[:, -1])
    edges = zip(shown.start.tolist(), shown.end.tolist(), strict=True)
    spans = [load.span(start, end, reach * sizes.MARGIN) for start, end in edges]
    return Excerpt(run.analysis(summary, spans), spans[0].start_ns, spans[-1].end_ns)
