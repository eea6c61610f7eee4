"""Spans of all ranks laid end to end on one axis, so that one NumPy call serves every rank."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from overlaptrace.trace import Trace


def extent(trace: Trace) -> tuple[int, int]:
    """From the first thing recorded to the last."""
    present = trace.ranks[trace.ranks["ended"] != "missing"]
    tables = [t for t in (present, trace.calls, trace.regions, trace.device_work) if len(t)]
    start = min((int(t["start_ns"].min()) for t in tables), default=0)
    end = max((int(t["end_ns"].max()) for t in tables), default=0)
    return start, max(end, start + 1)


class Axis:
    def __init__(self, trace: Trace) -> None:
        start, end = extent(trace)
        self._ranks = trace.ranks["rank"].to_numpy()
        self._origin = start
        self._stride = end - start + 2

    def place(self, rank: np.ndarray | pd.Series, time_ns: np.ndarray | pd.Series) -> np.ndarray:
        within = np.clip(np.asarray(time_ns) - self._origin, 0, self._stride - 2)
        return np.searchsorted(self._ranks, np.asarray(rank)) * self._stride + within

    def spans(self, table: pd.DataFrame) -> "Spans":
        """The time that a table with rank, start_ns and end_ns covers."""
        return Spans.union(*(self.place(table["rank"], table[edge]) for edge in ("start_ns", "end_ns")))

    def table(self, spans: "Spans") -> pd.DataFrame:
        slot, start = np.divmod(spans.start, self._stride)
        start += self._origin
        end = start + spans.end - spans.start
        return pd.DataFrame({"rank": self._ranks[slot], "start_ns": start, "end_ns": end})


@dataclass(frozen=True)
class Spans:
    """Sorted and disjoint."""

    start: np.ndarray
    end: np.ndarray

    @classmethod
    def union(cls, start: np.ndarray, end: np.ndarray) -> "Spans":
        start, end = start[end > start], end[end > start]
        order = np.argsort(start, kind="stable")
        start, reach = start[order], np.maximum.accumulate(end[order])
        opens = np.ones(len(start), bool)
        opens[1:] = start[1:] > reach[:-1]
        return cls(start[opens], reach[np.roll(opens, -1)])

    @cached_property
    def _totals(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.end - self.start)])

    def before(self, point: np.ndarray) -> np.ndarray:
        """How much is covered up to each point."""
        begun = np.searchsorted(self.start, point, side="right")
        if not len(self.start):
            return np.zeros_like(point)
        unspent = np.where(begun > 0, np.maximum(self.end[begun - 1] - point, 0), 0)
        return self._totals[begun] - unspent

    def within(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return self.before(end) - self.before(start)

    def select(self, covered: "Spans") -> "Spans":
        """The pieces that `covered` names, where it counts covered time only, as `before` does."""
        totals = self._totals
        first = np.searchsorted(totals, covered.start, side="right") - 1
        counts = np.searchsorted(totals, covered.end, side="left") - first
        owner = np.repeat(np.arange(len(counts)), counts)
        piece = first[owner] + np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
        shift = self.start[piece] - totals[piece]
        start = np.maximum(covered.start[owner], totals[piece]) + shift
        return Spans(start, np.minimum(covered.end[owner], totals[piece + 1]) + shift)

    def touches(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Whether each closed interval meets any span."""
        return np.searchsorted(self.end, start, side="left") < np.searchsorted(self.start, end, side="right")
