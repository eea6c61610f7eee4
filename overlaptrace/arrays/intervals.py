"""Sets of time intervals. Every metric is built on these few operations."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.arrays import is_ordered, running_maximum
from overlaptrace.errors import TraceError
from overlaptrace.trace import NONE, Trace

NEVER = np.iinfo(np.int64).max


class Axis:
    """Lays the ranks' timelines end to end, so that one set of intervals serves all ranks at once."""

    def __init__(self, trace: Trace) -> None:
        tables = (trace.ranks, trace.calls, trace.regions, trace.pauses, trace.device_work)
        self.first_ns = min(int(table["start_ns"].to_numpy().min(initial=0)) for table in tables) - 1
        self.span = (
            max(int(table["end_ns"].to_numpy().max(initial=0)) for table in tables) - self.first_ns + 2
        )
        self._ranks = trace.ranks["rank"].to_numpy()
        if self.span * (len(self._ranks) + 1) >= 2**63:
            raise TraceError("this trace is too long for its number of ranks; load fewer ranks at a time")
        self.origins = np.searchsorted(self._ranks, np.arange(self._ranks.max(initial=0) + 2)) * self.span

    def at(self, rank: np.ndarray | pd.Series, time_ns: np.ndarray | pd.Series) -> np.ndarray:
        rank, time_ns = np.broadcast_arrays(np.asarray(rank), np.asarray(time_ns))
        return native.run("axis_times", axis=self, rank=rank, time_ns=time_ns)["time"].reshape(rank.shape)

    def origin_of(self, rank: np.ndarray) -> np.ndarray:
        return self.origins.take(rank, mode="clip")

    def rank_of(self, time: np.ndarray) -> np.ndarray:
        return self._ranks[time // self.span]

    def intervals(self, table: pd.DataFrame) -> Intervals:
        """The union of the rows of any table with rank, start_ns and end_ns."""
        if table.empty:
            return NOTHING
        return Intervals.union(
            self.at(table["rank"], table["start_ns"]), self.at(table["rank"], table["end_ns"])
        )

    def table(self, start: np.ndarray, end: np.ndarray) -> pd.DataFrame:
        place = start // self.span
        shift = place * self.span - self.first_ns
        return pd.DataFrame(
            {"rank": self._ranks[place], "start_ns": start - shift, "end_ns": end - shift}, copy=False
        )


def clusters(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """For intervals in order of start: the same rising number for those that overlap in a chain."""
    numbers = np.zeros(len(start), np.intp)
    np.cumsum(start[1:] >= running_maximum(end)[:-1], out=numbers[1:])
    return numbers


def by_start(given: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    order = np.argsort(given["start"], kind="stable")
    return {edge: np.asarray(times)[order] for edge, times in given.items()}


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
        given = {"start": start, "end": end}
        return Intervals(
            **native.run("interval_union", given=given if is_ordered(start) else by_start(given))
        )

    def __or__(self, other: Intervals) -> Intervals:
        if not len(other.start) or not len(self.start):
            return self if len(self.start) else other
        return Intervals.union(np.r_[self.start, other.start], np.r_[self.end, other.end])

    def __and__(self, other: Intervals) -> Intervals:
        if not len(other.start) or not len(self.start):
            return NOTHING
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
        parts = native.run("interval_parts", set=self, given={"start": start, "end": end})
        return parts["owner"], parts["start"], parts["end"]

    @cached_property
    def total(self) -> int:
        return int((self.end - self.start).sum())

    def before(self, time: np.ndarray) -> np.ndarray:
        """How much of this set lies before each time."""
        return self.within(np.full(np.shape(time), -NEVER // 2), time)

    def within(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """How much of this set lies in each interval; 0 for a reversed one."""
        if not len(self.start):
            return np.zeros(np.shape(start), np.int64)
        return native.run("interval_time_within", set=self, start=start, end=end)["time"].reshape(
            np.shape(start)
        )

    def end_of_bulk(self, start: np.ndarray, end: np.ndarray, share: float) -> np.ndarray:
        """Where `share` of this set's time in each interval is over, rounded up to the end of a piece."""
        return native.run("interval_end_of_bulk", set=self, start=start, end=end, share=share)["over"]

    def holding(self, time: np.ndarray) -> np.ndarray:
        """The interval that each time lies in, or NONE."""
        row = np.searchsorted(self.end, time, side="right")
        return np.where(np.append(self.start, NEVER)[row] <= time, row, NONE)

    def last_end(self, time: np.ndarray) -> np.ndarray:
        """The latest end of an interval at or before each time, or -1."""
        return np.r_[-1, self.end][np.searchsorted(self.end, time, side="right")]


NOTHING = Intervals(*np.zeros((2, 0), np.int64))


class Claims:
    """Owners that each hold intervals, and share whatever happens in them in proportion to their weights."""

    def __init__(
        self, owners: int, owner: np.ndarray, start: np.ndarray, end: np.ndarray, weight: np.ndarray
    ) -> None:
        """It is quickest if the intervals are nearly in order."""
        self._owners = owners
        self._claims = {"owner": owner, "weight": weight}
        found = native.run("claim_edges", start=start, end=end, weight=weight)
        self._edges, self.held = found["edges"], Intervals(**found["held"])

    def share(self, time: Intervals, after: np.ndarray | None = None) -> np.ndarray:
        """Each owner's part of `time`; with `after`, only of what follows each owner's own instant."""
        if not len(self.held.start) or not len(time.start):
            return np.zeros(self._owners)
        after = np.zeros(0, np.int64) if after is None else after
        arguments = {"claims": self._claims, "edges": self._edges, "owners": self._owners, "after": after}
        return native.run("claim_shares", time=time, **arguments)["share"]
