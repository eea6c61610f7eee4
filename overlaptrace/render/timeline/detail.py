"""Chooses what a page holds in full: everything that was asked for, or as much of it as fits."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.in_full import Analysis
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.errors import OverlaptraceError
from overlaptrace.render.timeline.ending import stopped_ranks
from overlaptrace.render.timeline.opening import extent
from overlaptrace.trace import NONE, Trace
from overlaptrace.units import format_ranks, format_seconds


@dataclass(frozen=True)
class Cut:
    """The ranks and the time that a page covers."""

    ranks: np.ndarray
    start_ns: int
    end_ns: int
    is_all_the_time: bool
    read: Intervals  # the part of it for which there are tables

    @property
    def span(self) -> tuple[int, int]:
        return self.start_ns, self.end_ns


@dataclass(frozen=True)
class Detail:
    """The part of a cut whose events are embedded one by one."""

    ranks: np.ndarray
    windows: Intervals
    whole: bool

    def holds(self, table: pd.DataFrame, start: str = "start_ns", end: str = "end_ns") -> np.ndarray:
        """Whether each row is on a detailed rank and touches a window."""
        ended_before = np.searchsorted(self.windows.end, table[start], side="left")
        begun_by_end = np.searchsorted(self.windows.start, table[end], side="right")
        return (ended_before < begun_by_end) & np.isin(table["rank"].to_numpy(), self.ranks)


def cut_of(
    trace: Trace,
    ranks: Iterable[int] | None,
    start_ns: int | None,
    end_ns: int | None,
    bounds: tuple[int, int] | None = None,
) -> Cut:
    """`bounds` is the extent of a trace that lacks its events."""
    held = trace.arrays.ranks.rank
    chosen = held if ranks is None else np.unique(np.fromiter(ranks, np.int64))
    if len(absent := np.setdiff1d(chosen, held)) or not len(chosen):
        lacking = f"has no {format_ranks(absent.tolist())}" if len(absent) else "was asked for no rank"
        raise OverlaptraceError(f"this trace {lacking}; choose from {format_ranks(held.tolist())}")
    first, last = bounds or extent(trace)
    start = first if start_ns is None else max(start_ns, first)
    end = last if end_ns is None else min(end_ns, last)
    if start >= end:
        raise OverlaptraceError(
            f"the window holds no time; give a start before its end, within the trace's "
            f"{format_seconds(first / 1e9)} to {format_seconds(last / 1e9)}"
        )
    return Cut(chosen, start, end, (start, end) == (first, last), Intervals(*np.array([[start], [end]])))


def _event_starts(trace: Trace, detail: Detail) -> tuple[np.ndarray, np.ndarray]:
    """The rank and the start of each event that `detail` holds."""
    tables = [
        *(
            (table, "start_ns", "end_ns")
            for table in (trace.calls, trace.regions, trace.device_work, trace.device_calls)
        ),
        (trace.operations, "post_ns", "complete_ns"),
    ]
    held = [
        (table[["rank", start]].to_numpy(), detail.holds(table, start, end)) for table, start, end in tables
    ]
    events = np.concatenate([columns[rows] for columns, rows in held])
    return events[:, 0], events[:, 1]


def count_events(trace: Trace, detail: Detail) -> int:
    return len(_event_starts(trace, detail)[0])


def choose_detail(analysis: Analysis, cut: Cut, opening: tuple[int, int], most_events: int) -> Detail:
    """All that was read, or else windows round the opening step and each finding's worst instance."""
    trace = analysis.trace
    whole = Detail(cut.ranks, cut.read, whole=cut.read.total == cut.end_ns - cut.start_ns)
    if count_events(trace, whole) <= most_events:
        return whole

    wanted = np.array([opening, *((finding.start_ns, finding.end_ns) for finding in analysis.findings)])
    wanted = wanted[cut.read.within(wanted[:, 0] - 1, wanted[:, 1] + 1) > 0]
    if not len(wanted):
        wanted = np.array([[0, 1]]) + cut.read.start[0]
    ranks = _affordable_ranks(analysis, Detail(cut.ranks, Intervals.union(*wanted.T), False), most_events)
    starts = np.sort(_event_starts(trace, Detail(ranks, whole.windows, False))[1])
    first, last = np.searchsorted(starts, wanted.T)
    spare = (most_events - int((last - first).sum())) // (2 * len(wanted))
    if spare < 0:
        # Even one rank has too much in these windows, so each keeps its beginning.
        last, spare = np.minimum(last, first + most_events // len(wanted)), 0
    bounds = np.concatenate([[cut.start_ns], starts, [cut.end_ns]]).clip(cut.start_ns, cut.end_ns)
    begin, end = bounds[np.maximum(first - spare, 0)], bounds[np.minimum(last + spare + 1, len(bounds) - 1)]
    return Detail(ranks, Intervals.union(begin, end) & cut.read, whole=False)


def _affordable_ranks(analysis: Analysis, wanted: Detail, most_events: int) -> np.ndarray:
    """As many ranks as fit, starting with those that the findings' worst instances involve."""
    peer = analysis.trace.arrays.operations.peer
    involved = [rank for f in analysis.findings for rank in (f.worst_rank, *peer[list(f.operations)])]
    stopped = stopped_ranks(analysis, pd.Index(wanted.ranks))
    queue = pd.unique(np.array([*stopped, *involved, *wanted.ranks], np.int64))
    queue = queue[(queue != NONE) & np.isin(queue, wanted.ranks)]
    events = np.bincount(_event_starts(analysis.trace, wanted)[0], minlength=queue.max() + 1)
    return np.sort(queue[: max(int(np.searchsorted(np.cumsum(events[queue]), most_events, "right")), 1)])
