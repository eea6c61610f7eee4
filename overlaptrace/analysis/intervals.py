"""Sets of time intervals. Every metric is built on these few operations."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from overlaptrace.errors import TraceError
from overlaptrace.trace import Trace


class Axis:
    """Lays the ranks' timelines end to end, so that one set of intervals serves all ranks at once."""

    def __init__(self, trace: Trace) -> None:
        tables = (trace.ranks, trace.calls, trace.regions, trace.pauses, trace.device_work)
        self._first = min(int(table["start_ns"].to_numpy().min(initial=0)) for table in tables) - 1
        self.span = max(int(table["end_ns"].to_numpy().max(initial=0)) for table in tables) - self._first + 2
        self._ranks = trace.ranks["rank"].to_numpy()
        if self.span * (len(self._ranks) + 1) >= 2**63:
            raise TraceError("this trace is too long for its number of ranks; load fewer ranks at a time")

    def at(self, rank: np.ndarray | pd.Series, time_ns: np.ndarray | pd.Series) -> np.ndarray:
        within = np.clip(np.asarray(time_ns) - self._first, 0, self.span - 1)
        return np.searchsorted(self._ranks, np.asarray(rank)) * self.span + within

    def intervals(self, table: pd.DataFrame) -> Intervals:
        """The union of the rows of any table with rank, start_ns and end_ns."""
        return Intervals.union(
            self.at(table["rank"], table["start_ns"]), self.at(table["rank"], table["end_ns"])
        )

    def table(self, start: np.ndarray, end: np.ndarray) -> pd.DataFrame:
        start_ns = start % self.span + self._first
        return pd.DataFrame(
            {"rank": self._ranks[start // self.span], "start_ns": start_ns, "end_ns": start_ns + end - start}
        )


def clusters(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """For intervals in order of start: the same rising number for those that overlap in a chain."""
    return np.cumsum(np.r_[True, start[1:] >= np.maximum.accumulate(end)[:-1]][: len(start)]) - 1


@dataclass(frozen=True)
class Intervals:
    """Disjoint, in order, and none empty."""

    start: np.ndarray
    end: np.ndarray

    @staticmethod
    def union(start: np.ndarray, end: np.ndarray) -> Intervals:
        order = np.flatnonzero(end > start)
        order = order[np.argsort(start[order], kind="stable")]
        start, reach = start[order], np.maximum.accumulate(end[order])
        is_first = np.r_[True, start[1:] > reach[:-1]][: len(start)]
        return Intervals(start[is_first], reach[np.roll(is_first, -1)])

    def __or__(self, other: Intervals) -> Intervals:
        return Intervals.union(np.r_[self.start, other.start], np.r_[self.end, other.end])

    def __and__(self, other: Intervals) -> Intervals:
        return Intervals(*other.cut(self.start, self.end)[1:])

    def __invert__(self) -> Intervals:
        return Intervals(np.r_[-1, self.end], np.r_[self.start, np.iinfo(np.int64).max])

    def __sub__(self, other: Intervals) -> Intervals:
        return self & ~other

    def at_least(self, length: int) -> Intervals:
        long = self.end - self.start >= length
        return Intervals(self.start[long], self.end[long])

    def cut(self, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The parts of the given intervals that lie in this set: (which one it is part of, start, end)."""
        first = np.searchsorted(self.end, start, side="right")
        count = np.where(end > start, np.searchsorted(self.start, end) - first, 0)
        owner = np.repeat(np.arange(len(start)), count)
        own = np.arange(len(owner)) + np.repeat(first - (np.cumsum(count) - count), count)
        return owner, np.maximum(start[owner], self.start[own]), np.minimum(end[owner], self.end[own])

    @cached_property
    def _length_before(self) -> np.ndarray:
        return np.r_[0, np.cumsum(self.end - self.start)]

    @property
    def total(self) -> int:
        return int(self._length_before[-1])

    def before(self, time: np.ndarray) -> np.ndarray:
        """How much of this set lies before each time."""
        begun = np.searchsorted(self.start, time)
        return self._length_before[begun] - np.maximum(np.r_[-1, self.end][begun] - time, 0) * (begun > 0)

    def within(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """How much of this set lies in each interval; 0 for a reversed one."""
        return np.maximum(self.before(end) - self.before(start), 0)

    def end_of_bulk(self, start: np.ndarray, end: np.ndarray, share: float) -> np.ndarray:
        """Where `share` of this set's time in each interval is over, rounded up to the end of a piece."""
        first, last = self.before(start), self.before(end)
        piece = np.searchsorted(self._length_before, first + share * (last - first))
        return np.where(last > first, np.minimum(np.r_[-1, self.end][piece], end), start)

    def last_end(self, time: np.ndarray) -> np.ndarray:
        """The latest end of an interval at or before each time, or -1."""
        return np.r_[-1, self.end][np.searchsorted(self.end, time, side="right")]


class Claims:
    """Owners that each hold intervals, and share whatever happens in them in proportion to their weights."""

    def __init__(
        self, owners: int, owner: np.ndarray, start: np.ndarray, end: np.ndarray, weight: np.ndarray
    ) -> None:
        kept = end > start
        self._owners, self._owner, self._weight = owners, owner[kept], weight[kept].astype(np.int64)
        self._start, self._end = start[kept], end[kept]
        edges = np.r_[self._start, self._end]
        order = np.argsort(edges, kind="stable")
        self._edges = edges[order]
        self._load = np.cumsum(np.r_[self._weight, -self._weight][order])
        self._place = np.empty(len(order), np.int64)
        self._place[order] = np.arange(len(order))

    @cached_property
    def held(self) -> Intervals:
        return Intervals.union(self._start, self._end)

    def share(self, time: Intervals, after: np.ndarray | None = None) -> np.ndarray:
        """Each owner's part of `time`; with `after`, only of what follows each owner's own instant."""
        if not len(self._edges):
            return np.zeros(self._owners)
        reached = time.before(self._edges)
        per_weight = np.divide(1.0, self._load, out=np.zeros(len(self._load)), where=self._load > 0)
        accrued = np.r_[0.0, np.cumsum(np.diff(reached) * per_weight[:-1])]
        at_start, at_end = np.split(accrued[self._place], 2)
        if after is not None:
            begin = np.clip(after[self._owner], self._start, self._end)
            edge = np.searchsorted(self._edges, begin, side="right") - 1
            at_start = accrued[edge] + (time.before(begin) - reached[edge]) * per_weight[edge]
        return np.bincount(self._owner, np.maximum(at_end - at_start, 0) * self._weight, self._owners)
