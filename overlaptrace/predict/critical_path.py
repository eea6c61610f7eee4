"""The chain of work and transfers that set the length of the run, from the recorded times."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.analysis.account import account
from overlaptrace.analysis.in_full import Analysis
from overlaptrace.analysis.places import UNKNOWN_PLACE
from overlaptrace.arrays import flags_at, scattered
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.predict.fit import Fitted
from overlaptrace.predict.graph import UNTIED, Graph, next_flagged
from overlaptrace.predict.sample import Sample
from overlaptrace.predict.steps import LOCAL, OPAQUE, POLLED_WORK
from overlaptrace.predict.waits import Waits, held_up_ns, unrecorded_off_cpu_ns
from overlaptrace.trace import NONE

# The path strays to any rank now and then. One is named for a line if it has this share of the most.
LEAST_PART_OF_A_RANK = 0.1
COMPUTE, KERNEL = "compute", "kernel"
END_OF_RUN, PAUSE = "MPI_Finalize", "MPI_Pcontrol"


@dataclass(frozen=True, eq=False)
class CriticalPath:
    # rank, lane, start_ns, end_ns, cause, site; in order of time, with no gaps but pauses.
    pieces: pd.DataFrame
    sample: Sample | None = None  # the pieces are those of its stretches

    @cached_property
    def lines(self) -> pd.DataFrame:
        """cause, site, seconds, share and ranks, longest first."""
        ns = (self.pieces["end_ns"] - self.pieces["start_ns"]).to_numpy(float)
        if self.sample:
            ns = ns * self.sample.weight_at(self.pieces["start_ns"].to_numpy())
            ns *= self.sample.wall_ns / max(ns.sum(), 1)
        pieces = self.pieces.assign(seconds=ns * 1e-9)
        parts = pieces.groupby(["cause", "site", "rank"], as_index=False)["seconds"].sum()
        of_line = parts.groupby(["cause", "site"])["seconds"]
        named = parts[parts["seconds"] >= LEAST_PART_OF_A_RANK * of_line.transform("max")]
        ranks = named.groupby(["cause", "site"])["rank"].agg(lambda own: tuple(own.tolist()))
        lines = pd.concat([of_line.sum(), ranks.rename("ranks")], axis=1).reset_index()
        lines.insert(3, "share", lines["seconds"] / lines["seconds"].sum())
        return lines.sort_values("seconds", ascending=False, kind="stable", ignore_index=True)


class _Names(dict[str, int]):
    """Numbers names as they come, so that no string is handled for each step. The empty one is 0."""

    def __init__(self) -> None:
        super().__init__({"": 0})

    def __missing__(self, name: str) -> int:
        return self.setdefault(name, len(self))

    def of(self, column: pd.Series) -> np.ndarray:
        values = pd.Categorical(column)
        return np.array([*(self[name] for name in values.categories), 0], np.int32)[values.codes]


def _walk(graph: Graph, waited: Waits) -> dict[str, np.ndarray]:
    """The pieces in order of time: each is the `inside` of a `step` or the gap before it, with its `end`."""
    times, activity = graph.recorded, graph.evidence.activity
    released = np.where(
        waited.until > times.start, np.hstack((waited.by_step, NONE))[waited.last_operation], NONE
    )
    # Where other threads were still at work when a call ended, they held the rank up, not its peer.
    beside = np.flatnonzero(graph.steps.beside)
    last_moment = activity.axis.at(graph.steps.rank[beside], graph.steps.end[beside]) - 1
    released[beside[activity.threads.work.holding(last_moment) != NONE]] = NONE
    held = graph.after[graph.after["held"]]
    held_by = scattered(held["step"].to_numpy(), held["earlier"].to_numpy(), len(released), NONE)
    last = graph.last[times.end[graph.last].argmax()]
    path = native.run("critical_path", steps=graph.steps, held_by=held_by, released=released, last=last)
    step = path["step"][::-1]
    return {
        "step": step,
        "inside": np.arange(len(step)) % 2 == 1,
        "handed_over": held_by[step] != NONE,
        # Clocks of a GPU and its host can disagree by a little.
        "end": np.maximum.accumulate(path["end"][::-1]),
    }


def _causes(graph: Graph, names: _Names, cause_of_operation: pd.Series) -> np.ndarray:
    """For each step. A call goes by the finding that explains its largest operation."""
    trace, kind, call, work = graph.trace, graph.steps.kind, graph.steps.call, graph.steps.work
    causes = np.where(kind == LOCAL, names["overhead"], names["transfer"])
    causes[kind == OPAQUE], causes[kind == POLLED_WORK] = names["unexplained"], names[COMPUTE]
    causes[np.hstack((trace.arrays.calls.has("role", "io"), False))[call]] = names["file-access"]
    held_up, overslept = held_up_ns(graph) > 0, graph.evidence.exposure.overslept_ns > 0
    causes[graph.awaits(held_up)] = names["off-cpu"]
    causes[graph.awaits(held_up & graph.at_either_end(overslept))] = names["sleeping-poll"]
    cause = names.of(cause_of_operation)
    rows = np.flatnonzero((cause != 0) & (graph.role != UNTIED))
    rows = rows[np.argsort(graph.size[rows], kind="stable")]
    steps = np.where(cause[rows] == names["blocking-start"], graph.post_step[rows], graph.complete_step[rows])
    causes[steps[steps != NONE]] = cause[rows][steps != NONE]
    # The polls before a Test that succeeds are part of the same wait.
    failed = np.hstack((trace.arrays.calls.empty, False))[call] & (kind != POLLED_WORK)
    causes = causes[next_flagged(~failed, graph.steps.lane)]
    causes[graph.steps.device_call != NONE] = names["gpu-sync"]
    on_device = np.where(trace.arrays.device_work.has("kind", "kernel"), names[KERNEL], names["gpu-copy"])
    on_device[trace.arrays.device_work.communication] = names["transfer"]
    causes[work != NONE] = on_device[work[work != NONE]]
    return causes


def _places(graph: Graph, names: _Names) -> np.ndarray:
    """For each step: its line or its kernel. A launch takes the line of the next step that has one."""
    trace, places, site = graph.trace, graph.evidence.places, graph.steps.site
    leading = np.array([names[places.leading(place)] for place in range(len(places.labels))])
    labels = leading[places.of_site][site] * (site != NONE)
    for column, otherwise in (
        ("call", trace.calls["function"]),
        ("device_call", trace.device_calls["function"]),
        ("work", trace.device_work["name"]),
        ("work", trace.device_work["kind"]),
    ):
        if len(rows := np.flatnonzero((graph.steps[column] != NONE) & (labels == 0))):
            labels[rows] = names.of(otherwise)[graph.steps[column][rows]]
    labels[graph.last] = names[END_OF_RUN if len(trace.calls) else "the end"]
    paused = (graph.steps.kind == OPAQUE) & (labels == 0)
    labels[paused] = names["what was left out" if trace.left_out else PAUSE]
    joins = graph.after[graph.steps.joining[graph.after["step"]] > 0]
    labels[joins["step"]] = labels[joins["earlier"]]
    labels = labels[next_flagged(labels != 0, graph.steps.lane)]
    labels[labels == 0], labels[graph.first] = (
        names[UNKNOWN_PLACE],
        names["MPI_Init" if len(trace.calls) else "the start"],
    )
    return labels


def _classes(graph: Graph, waited: Waits, analysis: Analysis, on_path: np.ndarray) -> dict[str, Intervals]:
    """The account's classes that the steps lack, with no overlap, and under "" the rest of the run."""
    activity, trace, axis = graph.evidence.activity, graph.trace, graph.evidence.activity.axis
    # A CPU clock does not say when in a call it stood still, so that goes last.
    lost = unrecorded_off_cpu_ns(graph, waited).astype(np.int64)
    rows = on_path[lost[on_path] > 0]
    end = axis.at(graph.steps.rank[rows], graph.steps.end[rows])
    classes = {
        COMPUTE: activity.threads.work,
        "off-cpu": graph.evidence.derived(account).off_cpu | Intervals.union(end - lost[rows], end),
        "idle": graph.evidence.derived(account).idle,
    }
    left = activity.run if len(trace.unselected) else ~axis.intervals(trace.arrays.pauses)
    for cause, time in classes.items():
        classes[cause], left = time & left, left - time
    return classes | {"": left}


def critical_path(graph: Graph, fitted: Fitted, analysis: Analysis, sample: Sample | None) -> CriticalPath:
    """Compute is named after the call that ends it."""
    path, names, axis = _walk(graph, fitted.waited), _Names(), graph.evidence.activity.axis
    step, end = path["step"], path["end"]
    on_gpu = (graph.steps.work[step] != NONE) | (graph.steps.device_call[step] != NONE)
    cause = np.where(path["handed_over"] & on_gpu, names["gpu-launch"], names[COMPUTE])
    # A rank that left MPI_Init after the others was still starting up.
    cause[flags_at(graph.first, len(graph.steps))[step]] = names["start-up"]
    cause = np.where(path["inside"], _causes(graph, names, analysis.operation_causes)[step], cause)
    start = np.hstack((min(graph.steps.start[graph.first].min(), end[0]), end[:-1]))

    edges, parts = [axis.at(graph.steps.rank[step], time) for time in (start, end)], []
    for name, time in _classes(graph, fitted.waited, analysis, step[path["inside"]]).items():
        row, *cut = time.cut(*edges)
        parts.append((step[row], np.full(len(row), names[name]) if name else cause[row], *cut))
    step, cause, start, end = map(np.concatenate, zip(*parts, strict=True))
    site, lane, pieces = _places(graph, names)[step], graph.steps.lane[step], axis.table(start, end)
    pieces.insert(1, "lane", np.where(lane < len(graph.trace.lanes), lane, NONE))
    words = np.array(list(names), object)
    pieces = pieces.assign(cause=words[cause], site=words[site])
    if sample:
        stretches = Intervals(sample.starts, sample.ends)
        row, start, end = stretches.cut(pieces["start_ns"].to_numpy(), pieces["end_ns"].to_numpy())
        pieces = pieces.iloc[row].assign(start_ns=start, end_ns=end)
    return CriticalPath(pieces.sort_values("start_ns", kind="stable", ignore_index=True), sample)
