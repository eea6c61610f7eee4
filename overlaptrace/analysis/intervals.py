"""Sets of time intervals. Every metric is built on these few operations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from overlaptrace.arrays import is_ordered, merged, running_maximum, starts_run
from overlaptrace.errors import TraceError
from overlaptrace.trace import NONE, Trace

# Up to here, a float holds every whole number of nanoseconds.
EXACT_FLOATS = 2**53
NEVER = np.iinfo(np.int64).max


class Axis:
    """Lays the ranks' timelines end to end, so that one set of intervals serves all ranks at once."""

    def __init__(self, trace: Trace) -> None:
        tables = (trace.ranks, trace.calls, trace.regions, trace.pauses, trace.device_work)
        self._first = min(int(table["start_ns"].to_numpy().min(initial=0)) for table in tables) - 1
        self.span = max(int(table["end_ns"].to_numpy().max(initial=0)) for table in tables) - self._first + 2
        self._ranks = trace.ranks["rank"].to_numpy()
        if self.span * (len(self._ranks) + 1) >= 2**63:
            raise TraceError("this trace is too long for its number of ranks; load fewer ranks at a time")
        self._origins = np.searchsorted(self._ranks, np.arange(self._ranks.max(initial=0) + 2)) * self.span

    def at(self, rank: np.ndarray | pd.Series, time_ns: np.ndarray | pd.Series) -> np.ndarray:
        within = np.clip(np.asarray(time_ns) - self._first, 0, self.span - 1)
        return self._origins.take(np.asarray(rank), mode="clip") + within

    def intervals(self, table: pd.DataFrame) -> Intervals:
        """The union of the rows of any table with rank, start_ns and end_ns."""
        return Intervals.union(
            self.at(table["rank"], table["start_ns"]), self.at(table["rank"], table["end_ns"])
        )

    def table(self, start: np.ndarray, end: np.ndarray) -> pd.DataFrame:
        place = start // self.span
        shift = place * self.span - self._first
        return pd.DataFrame(
            {"rank": self._ranks[place], "start_ns": start - shift, "end_ns": end - shift}, copy=False
        )


def clusters(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """For intervals in order of start: the same rising number for those that overlap in a chain."""
    numbers = np.zeros(len(start), np.intp)
    np.cumsum(start[1:] >= running_maximum(end)[:-1], out=numbers[1:])
    return numbers


def one_at_a_time(
    rows: np.ndarray, start: np.ndarray, end: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """These rows in order of time, with starts and ends. Where they overlap, the earlier keeps the time."""
    start, end = start[rows], end[rows]
    if not is_ordered(start):
        order = np.argsort(start, kind="stable")
        rows, start, end = rows[order], start[order], end[order]
    np.maximum(start[1:], running_maximum(end)[:-1], out=start[1:])
    return rows, start, end


@dataclass(frozen=True)
class Intervals:
    """Disjoint, in order, and none empty."""

    start: np.ndarray
    end: np.ndarray

    @staticmethod
    def union(start: np.ndarray, end: np.ndarray) -> Intervals:
        if not (filled := end > start).all():
            start, end = start.compress(filled), end.compress(filled)
        return Intervals(*merged(start, end))

    def __or__(self, other: Intervals) -> Intervals:
        if not len(other.start):
            return self
        return Intervals.union(np.r_[self.start, other.start], np.r_[self.end, other.end])

    def __and__(self, other: Intervals) -> Intervals:
        return Intervals(*other.cut(self.start, self.end)[1:])

    def __invert__(self) -> Intervals:
        return Intervals(np.r_[-1, self.end], np.r_[self.start, NEVER])

    def __sub__(self, other: Intervals) -> Intervals:
        return self & ~other if len(other.start) and len(self.start) else self

    def at_least(self, length: int) -> Intervals:
        long = self.end - self.start >= length
        return Intervals(self.start.compress(long), self.end.compress(long))

    def cut(self, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The parts of the given intervals that lie in this set: (which one it is part of, start, end)."""
        first = np.searchsorted(self.end, start, side="right")
        starts = np.append(self.start, [NEVER, NEVER])
        meets = (starts[first] < end) & (end > start)
        # Most meet one interval or none, and need no second search.
        several = np.flatnonzero(meets & (starts[1:][first] < end))
        if len(several):
            count = meets.astype(np.intp)
            count[several] = np.searchsorted(self.start, end[several]) - first[several]
            owner = np.repeat(np.arange(len(start)), count)
            own = np.arange(len(owner)) + (first + count - np.cumsum(count))[owner]
        else:
            owner = np.flatnonzero(meets)
            own = first[owner]
        return owner, np.maximum(start[owner], self.start[own]), np.minimum(end[owner], self.end[own])

    def _lengths_before(self) -> np.ndarray:
        lengths = np.zeros(len(self.start) + 1, np.int64)
        np.cumsum(self.end - self.start, out=lengths[1:])
        return lengths

    @cached_property
    def total(self) -> int:
        return int((self.end - self.start).sum())

    def before_each(self, *times: np.ndarray) -> list[np.ndarray]:
        """`before` for several arrays. What they share is not kept, as it is larger than the set itself."""
        if not len(self.start):
            return [np.zeros(np.shape(time), np.int64) for time in times]
        lengths = self._lengths_before()
        if self.end[-1] < EXACT_FLOATS and 3 * sum(map(np.size, times)) > len(self.start):
            # The answer is a line with slopes of 0 and 1. Unlike np.searchsorted, np.interp looks first
            # beside its last find, and times come nearly in order.
            x, y = np.empty((2, 2 * len(self.start)))
            x[::2], x[1::2], y[::2], y[1::2] = self.start, self.end, lengths[:-1], lengths[1:]
            return [np.interp(time, x, y).astype(np.int64) for time in times]
        found = ((time, np.searchsorted(self.start, time)) for time in times)
        return [
            lengths[begun] - np.maximum(self.end[begun - 1] - time, 0) * (begun > 0) for time, begun in found
        ]

    def before(self, time: np.ndarray) -> np.ndarray:
        """How much of this set lies before each time."""
        return self.before_each(time)[0]

    def within(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """How much of this set lies in each interval; 0 for a reversed one."""
        first, last = self.before_each(start, end)
        return np.maximum(last - first, 0)

    def end_of_bulk(self, start: np.ndarray, end: np.ndarray, share: float) -> np.ndarray:
        """Where `share` of this set's time in each interval is over, rounded up to the end of a piece."""
        first, last = self.before_each(start, end)
        rows = np.flatnonzero(last > first)
        bulk = first[rows] + np.ceil(share * (last[rows] - first[rows])).astype(np.int64)
        over = start.copy()
        over[rows] = np.minimum(self.end[np.searchsorted(self._lengths_before()[1:], bulk)], end[rows])
        return over

    def holding(self, time: np.ndarray) -> np.ndarray:
        """The interval that each time lies in, or NONE."""
        row = np.searchsorted(self.end, time, side="right")
        return np.where(np.append(self.start, NEVER)[row] <= time, row, NONE)

    def last_end(self, time: np.ndarray) -> np.ndarray:
        """The latest end of an interval at or before each time, or -1."""
        return np.r_[-1, self.end][np.searchsorted(self.end, time, side="right")]


NOTHING = Intervals(*np.zeros((2, 0), np.int64))


class Claims:
    """Owners that each hold intervals, and share whatever happens in them in proportion to their weights.

    Time is divided by the weight that holds it and summed along the axis; an interval's share is the rise of
    that sum over it. The sum is kept in wrapping integers, so no rounding passes from one rank to the next.
    """

    def __init__(
        self, owners: int, owner: np.ndarray, start: np.ndarray, end: np.ndarray, weight: np.ndarray
    ) -> None:
        if not (kept := (end > start) & (weight > 0)).all():
            owner, start, end, weight = (values.compress(kept) for values in (owner, start, end, weight))
        weight = weight.astype(np.int64, copy=False)
        edges = np.concatenate([start, end])
        order = np.argsort(edges, kind="stable")
        edges = edges[order]
        is_new = starts_run(edges)
        place = np.empty(len(order), np.intp)
        place[order] = np.cumsum(is_new) - 1
        self._owners, self._owner, self._edges = owners, owner, edges.compress(is_new)
        self._first, self._last = place[: len(start)], place[len(start) :]

        # The weight that holds the time from each edge to the next.
        load = np.cumsum(np.concatenate([weight, -weight])[order]).compress(np.roll(is_new, -1))
        is_held = load > 0
        last = np.flatnonzero(~is_held)
        first = np.append(0, last + 1)[:-1]
        self.held = Intervals(self._edges[first], self._edges[last])
        # Each stretch that is held without a break has the finest unit in which its sum cannot overflow.
        per_weight = is_held / np.maximum(load, 1)
        most = np.add.reduceat(np.diff(self._edges) * per_weight[:-1], first)
        units = np.repeat(2.0**62 / most, last - first + 1)
        self._rate, self._weight = per_weight * units, weight / units[self._first]

    def share(self, time: Intervals, after: np.ndarray | None = None) -> np.ndarray:
        """Each owner's part of `time`; with `after`, only of what follows each owner's own instant.

        An instant of NEVER costs no work.
        """
        return self.shares(time, [after])[0]

    def shares(self, time: Intervals, afters: Sequence[np.ndarray | None]) -> list[np.ndarray]:
        """`share` for each of `afters`, for little more than the cost of one."""
        if not len(self._edges) or not len(time.start):
            return [np.zeros(self._owners) for _ in afters]
        reached = time.before(self._edges)
        accrued = np.zeros(len(reached), np.int64)
        np.cumsum((np.diff(reached) * self._rate[:-1]).astype(np.int64), out=accrued[1:])

        def share(after: np.ndarray | None) -> np.ndarray:
            if after is None:
                part = accrued[self._last] - accrued[self._first]
                return np.bincount(self._owner, part * self._weight, self._owners)
            rows = np.flatnonzero((after < NEVER)[self._owner])
            owner, edge, last = self._owner[rows], self._first[rows], self._last[rows]
            begin = np.minimum(after[owner], self._edges[last])
            late = np.flatnonzero(begin > self._edges[edge])
            edge[late] = inside = np.searchsorted(self._edges, begin[late], side="right") - 1
            part = accrued[last] - accrued[edge]
            part[late] -= ((time.before(begin[late]) - reached[inside]) * self._rate[inside]).astype(np.int64)
            return np.bincount(owner, part * self._weight[rows], self._owners).astype(float, copy=False)

        return [share(after) for after in afters]
