"""Sets of time intervals. Every metric is built on these few operations."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.arrays import is_ordered, order_within, running_maximum
from overlaptrace.errors import TraceError
from overlaptrace.trace import NONE, Trace
from overlaptrace.trace.arrays import Arrays

NEVER = np.iinfo(np.int64).max


class Axis:
    """Lays the ranks' timelines end to end, so that one set of intervals serves all ranks at once."""

    def __init__(self, trace: Trace) -> None:
        tables = [trace.arrays[name] for name in ("ranks", "calls", "regions", "pauses", "device_work")]
        self.first_ns = min(int(table.start_ns.min(initial=0)) for table in tables) - 1
        self.span = max(int(table.end_ns.max(initial=0)) for table in tables) - self.first_ns + 2
        self._ranks = trace.arrays.ranks.rank
        if self.span * (len(self._ranks) + 1) >= 2**63:
            raise TraceError("this trace is too long for its number of ranks; load fewer ranks at a time")
        self.origins = np.searchsorted(self._ranks, np.arange(self._ranks.max(initial=0) + 2)) * self.span

    def at(self, rank: np.ndarray | pd.Series, time_ns: np.ndarray | pd.Series) -> np.ndarray:
        rank, time_ns = np.broadcast_arrays(np.asarray(rank), np.asarray(time_ns))
        if not rank.size:
            return np.zeros(rank.shape, np.int64)
        return native.run("axis_times", axis=self, rank=rank, time_ns=time_ns)["time"].reshape(rank.shape)

    def origin_of(self, rank: np.ndarray) -> np.ndarray:
        return self.origins.take(rank, mode="clip")

    def rank_of(self, time: np.ndarray) -> np.ndarray:
        return self._ranks[time // self.span]

    def intervals(self, table: pd.DataFrame | Arrays) -> Intervals:
        """The union of the rows of any table with rank, start_ns and end_ns."""
        if not len(table):
            return NOTHING
        return Intervals.union(
            self.at(table["rank"], table["start_ns"]), self.at(table["rank"], table["end_ns"])
        )

    def table(self, start: np.ndarray, end: np.ndarray) -> pd.DataFrame:
        made = native.run("axis_table", axis=self, ranks=self._ranks, given={"start": start, "end": end})
        return pd.DataFrame(made["table"], copy=False)

    def merged(self, parts: list[Intervals]) -> tuple[pd.DataFrame, np.ndarray]:
        """One table of these sets in order of time, and the set that each of its rows is from."""
        start, end = (np.concatenate([getattr(part, edge) for part in parts]) for edge in ("start", "end"))
        order = np.argsort(start, kind="stable")
        code = np.arange(len(parts)).repeat([len(part.start) for part in parts])
        return self.table(start[order], end[order]), code[order]


def clusters(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """For intervals in order of start: the same rising number for those that overlap in a chain."""
    numbers = np.zeros(len(start), np.intp)
    np.cumsum(start[1:] >= running_maximum(end)[:-1], out=numbers[1:])
    return numbers


def count_up_to(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """As np.searchsorted on the right, for limits that are nearly in order."""
    return native.run("count_up_to_each", values=values, limits=limits)["count"]


def latest_in_group(group: np.ndarray, time: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """For each row, the row of its group with the latest `time` that is at most its `limit`, or NONE.

    Groups are numbered from 0, not too sparsely.
    """
    latest = native.run("latest_of_groups", group=group, time=time)["latest"]
    found = latest.take(group)
    if len(early := np.flatnonzero(time.take(found) > limit)):
        members = np.flatnonzero(np.bincount(group[early], minlength=len(latest)).take(group))
        both, count = np.r_[members, early], len(members)
        order = order_within(group[both], np.r_[time[members], limit[early]])
        before = np.empty(len(both), np.intp)
        before[order] = order[np.maximum.accumulate(np.where(order < count, np.arange(len(both)), 0))]
        row = both[before[count:]]
        found[early] = np.where((before[count:] < count) & (group[row] == group[early]), row, NONE)
    return found


def latest_of(rows: np.ndarray, group: np.ndarray, time: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """For each limit, which of its group's `rows` has the latest `time` up to it, or NONE.

    `group` has a number for each of the rows, and then for each limit.
    """
    latest = latest_in_group(group, np.r_[time, np.full(len(limit), -NEVER // 4)], np.r_[time, limit])
    return np.r_[rows, np.full(len(limit) + 1, NONE)][latest[len(rows) :]]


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
        if not len(start):
            return NOTHING
        given = {"start": start, "end": end}
        return Intervals(
            **native.run("interval_union", given=given if is_ordered(start) else by_start(given))
        )

    def __or__(self, other: Intervals) -> Intervals:
        if not len(other.start) or not len(self.start):
            return self if len(self.start) else other
        return Intervals(**native.run("interval_merge", set=self, other=other))

    def __and__(self, other: Intervals) -> Intervals:
        if not len(other.start) or not len(self.start):
            return NOTHING
        return Intervals(**native.run("interval_overlap", set=self, other=other, outside=False))

    def __invert__(self) -> Intervals:
        return Intervals(np.r_[-1, self.end], np.r_[self.start, NEVER])

    def __sub__(self, other: Intervals) -> Intervals:
        if not len(other.start) or not len(self.start):
            return self
        return Intervals(**native.run("interval_overlap", set=self, other=other, outside=True))

    def at_least(self, length: int) -> Intervals:
        long = self.end - self.start >= length
        return Intervals(self.start.compress(long), self.end.compress(long))

    def cut(self, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The parts of the given intervals that lie in this set: (which one it is part of, start, end)."""
        parts = native.run("interval_parts", set=self, given={"start": start, "end": end})
        return parts["owner"], parts["start"], parts["end"]

    @cached_property
    def lengths_before(self) -> np.ndarray:
        """Of all intervals before each, and then of all."""
        return native.run("interval_lengths", set=self)["before"]

    @property
    def total(self) -> int:
        return int(self.lengths_before[-1])

    def before(self, time: np.ndarray) -> np.ndarray:
        """How much of this set lies before each time."""
        return native.run("interval_time_before", set=self, time=time)["before"].reshape(np.shape(time))

    def within(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """How much of this set lies in each interval; 0 for a reversed one."""
        if not len(self.start) or not np.size(start):
            return np.zeros(np.shape(start), np.int64)
        return native.run("interval_time_within", set=self, start=start, end=end)["time"].reshape(
            np.shape(start)
        )

    def end_of_bulk(self, start: np.ndarray, end: np.ndarray, share: float) -> np.ndarray:
        """Where `share` of this set's time in each interval is over, rounded up to the end of a piece."""
        return native.run("interval_end_of_bulk", set=self, start=start, end=end, share=share)["over"]

    def holding(self, time: np.ndarray) -> np.ndarray:
        """The interval that each time lies in, or NONE."""
        row = count_up_to(self.end, time)
        if not len(self.start):
            return np.full(len(row), NONE)
        return np.where((row < len(self.start)) & (self.start.take(row, mode="clip") <= time), row, NONE)

    def last_end(self, time: np.ndarray) -> np.ndarray:
        """The latest end of an interval at or before each time, or -1."""
        return np.r_[-1, self.end].take(count_up_to(self.end, time))


NOTHING = Intervals(*np.zeros((2, 0), np.int64))


class Claims:
    """Owners that each hold intervals, and share whatever happens in them in proportion to their weights."""

    def __init__(
        self, owners: int, owner: np.ndarray, start: np.ndarray, end: np.ndarray, weight: np.ndarray
    ) -> None:
        """It is quickest if the intervals are nearly in order."""
        self._owners, self._claims = owners, {"owner": owner, "start": start, "end": end, "weight": weight}
        found = native.run("claim_edges", claims=self._claims)
        self._edges, self.held = found["edges"], Intervals(**found["held"])

    def share(self, time: Intervals) -> np.ndarray:
        """Each owner's part of it."""
        return self.shares(time, np.zeros(0, np.int8))[0] if len(time.start) else np.zeros(self._owners)

    def shares(self, time: Intervals, kind: np.ndarray) -> np.ndarray:
        """A row of those for each of four kinds of time, given the kind of each interval."""
        given = {"claims": self._claims, "edges": self._edges, "owners": self._owners}
        shares = native.run("claim_shares", time=time, kind=kind, **given)["share"]
        return shares.reshape(4 if len(kind) else 1, -1) if len(time.start) else np.zeros((4, self._owners))

    def share_after(self, time: Intervals, after: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """For the wanted owners: of what follows each one's own instant."""
        given = {"claims": self._claims, "edges": self._edges, "after": after, "wanted": wanted}
        return native.run("claim_shares_after", time=time, **given)["share"]
