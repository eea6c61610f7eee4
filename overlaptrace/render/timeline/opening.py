"""Where the timeline looks when it opens."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.exposure import EXPOSED_CLASSES
from overlaptrace.analysis.in_full import Analysis
from overlaptrace.analysis.results import Summary
from overlaptrace.arrays.intervals import NOTHING, Intervals
from overlaptrace.predict.sample import Sample
from overlaptrace.render.timeline.ending import ending_window, stopped_ranks
from overlaptrace.trace import Trace

# More calls than this on one rank are no longer told apart across a screen.
_LEGIBLE_CALLS = 60


def extent(trace: Trace) -> tuple[int, int]:
    """From the first thing recorded to the last."""
    present = trace.ranks[trace.ranks["ended"] != "missing"]
    tables = [
        t for t in (present, trace.calls, trace.regions, trace.device_work, trace.device_calls) if len(t)
    ]
    start = min((int(t["start_ns"].min()) for t in tables), default=0)
    end = max((int(t["end_ns"].max()) for t in tables), default=0)
    return start, max(end, start + 1)


def opening_window(
    analysis: Analysis,
    *,
    rank: int | None = None,
    within: tuple[int, int] | None = None,
    sample: Sample | None = None,
) -> tuple[int, int]:
    """Start and end, in nanoseconds, of a typical step of `rank`: by default the one that paid most.

    Of a job that did not finish, it is the end.
    """
    rank = leading_rank(analysis, analysis.trace.arrays.ranks.rank) if rank is None else rank
    start, end = within or extent(analysis.trace)
    stopped = stopped_ranks(analysis, pd.Index(analysis.trace.ranks["rank"]))
    if stopped and (ending := ending_window(analysis, stopped, (start, end))):
        return ending
    if not (step := typical_step(analysis, rank, (start, end), sample)):
        return _middle_stretch(analysis, rank, start, end)
    first, last = step
    shift = min(_idle_tail(analysis.trace, rank, first, last) // 2, first - start)
    return first - shift, last - shift


def exposed_by_rank(summary: Summary) -> pd.Series:
    return summary.account_by_rank()[[f"{name}_ns" for name in EXPOSED_CLASSES]].sum(axis=1)


def leading_rank(summary: Summary, ranks: np.ndarray) -> int:
    """Of `ranks`, the first that did not finish, or that with the worst finding, or the most exposed."""
    if stopped := stopped_ranks(summary, pd.Index(ranks)):
        return stopped[0]
    for finding in summary.findings:
        if finding.worst_rank in ranks:
            return finding.worst_rank
    return int(ranks[exposed_by_rank(summary).reindex(ranks, fill_value=0).argmax()])


def typical_step(
    summary: Summary, rank: int, within: tuple[int, int], sample: Sample | None
) -> tuple[int, int] | None:
    """The step in which all ranks came nearest to their medians of length and of exposed time.

    One in the sample comes first, since only there is the critical path known.
    """
    steps = summary.steps
    steps = steps[(steps["start_ns"] >= within[0]) & (steps["end_ns"] <= within[1])]
    if not (steps["rank"] == rank).any():
        return None
    times = pd.DataFrame({"length": steps["end_ns"] - steps["start_ns"], "exposed": steps["exposed_ns"]})
    distance = (times - times.groupby(steps["rank"]).transform("median")).abs().sum(axis=1)
    own = steps.assign(distance=distance.groupby(steps["step"]).transform("mean"))[steps["rank"] == rank]
    start, end = own["start_ns"].to_numpy(), own["end_ns"].to_numpy()
    # The last step has no true end, and a very short one is only part of an iteration.
    unusual = own["warm_up"] | (own["step"] == own["step"].max())
    unusual |= end - start < np.quantile(end - start, 0.75) / 4
    replayed = Intervals.union(sample.starts, sample.ends) if sample else NOTHING
    best = np.lexsort((own["distance"], replayed.within(start, end) < end - start, unusual))[0]
    return int(start[best]), int(end[best])


def _idle_tail(trace: Trace, rank: int, start: int, end: int) -> int:
    """How long a step goes on after its last operation. Sharing that out keeps its start off the edge."""
    operations = trace.operations
    own = (operations["rank"] == rank) & (operations["post_ns"] >= start) & (operations["post_ns"] < end)
    return max(end - int(operations["complete_ns"][own].max()), 0) if own.any() else 0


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
