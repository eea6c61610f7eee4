"""How long the run takes in a replay: all that was replayed, or what a sample stands for."""

import numpy as np

from overlaptrace.arrays import scattered, starts_run
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.predict.graph import Graph, Times
from overlaptrace.predict.sample import Sample
from overlaptrace.predict.steps import main_lanes


class Stopwatch:
    """Times the run between MPI_Init and MPI_Finalize, without pauses and unselected time."""

    def __init__(self, graph: Graph, sample: Sample | None = None) -> None:
        activity, count, self._sample = graph.evidence.activity, len(graph.steps), sample
        axis, start, end = activity.axis, activity.run.start, activity.run.end
        if sample:
            ranks = graph.trace.arrays.ranks.rank[:, None]
            self._cell, start, end = activity.run.cut(
                *(axis.at(ranks, t).ravel() for t in (sample.starts, sample.ends))
            )
            self._shape = len(ranks), len(sample.spans)

        # Each edge lies some way between two moments of a main thread: the starts and ends of its steps.
        main = np.flatnonzero(np.isin(graph.steps.lane, main_lanes(graph.trace)))
        main = main[np.argsort(graph.steps.rank[main], kind="stable")]
        moments = np.column_stack([main, main + count]).ravel()
        time = np.r_[graph.steps.start, graph.steps.end][moments]
        time, edges = axis.at(graph.steps.rank[moments % count], time), np.r_[start, end]
        before = np.searchsorted(time, edges, "right") - 1
        after = np.minimum(before + 1, len(time) - 1)
        self._before, self._after = moments[before], moments[after]
        self._way = (edges - time[before]) / np.maximum(time[after] - time[before], 1)
        if sample:
            # A rank that sits in one call all through a stretch does not set its pace.
            first, last = np.split(before, 2)
            is_active = np.bincount(self._cell, (first != last) | (first % 2 == 1), np.prod(self._shape)) > 0
            self._is_active = is_active.reshape(self._shape) | ~is_active.reshape(self._shape).any(axis=0)
            self._opens = np.flatnonzero(starts_run(self._cell))
            self._recorded_start = self._edges(graph.recorded)[0][self._opens]
            self._recorded = np.maximum(self._of_stretches(graph.recorded), 1)

    def _edges(self, times: Times) -> list[np.ndarray]:
        moments = np.r_[times.start, times.end]
        return np.split(moments[self._before] + self._way * (moments[self._after] - moments[self._before]), 2)

    def _of_stretches(self, times: Times) -> np.ndarray:
        """From when the last rank enters each to when the last leaves it.

        A replay shifts the ranks against each other from step to step. The longest that any one took would
        grow with their number.
        """
        start, end = self._edges(times)
        delay = scattered(
            self._cell[self._opens], start[self._opens] - self._recorded_start, self._is_active.size
        )
        lengths = np.bincount(self._cell, end - start, len(delay))
        entered, left = (
            np.where(self._is_active, own.reshape(self._shape), -np.inf).max(axis=0)
            for own in (delay, delay + lengths)
        )
        return left - entered

    def length_ns(self, times: Times) -> float:
        if self._sample:
            weights = self._sample.weights * self._recorded
            return float(
                np.average(self._of_stretches(times) / self._recorded, weights=weights) * self._sample.wall_ns
            )
        start, end = self._edges(times)
        # In picoseconds from the first, as intervals are whole numbers.
        scale = min(1e3, 2.0**61 / max(end.max(initial=0) - start.min(initial=0), 1))
        return (
            Intervals.union(*(np.rint(scale * (edge - start.min(initial=0))) for edge in (start, end))).total
            / scale
        )
