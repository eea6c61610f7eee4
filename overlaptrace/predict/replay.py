"""Runs the graph under a model. No recorded wait goes in: every one comes out of the simulation."""

import gc
import itertools
import math
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import contextmanager

import numpy as np

from overlaptrace.errors import Inconclusive
from overlaptrace.predict.flows import Clock, Rank
from overlaptrace.predict.graph import UNTIED, Graph, Times
from overlaptrace.predict.model import Model
from overlaptrace.predict.steps import LOCAL, OPAQUE, POLL, POLLED_WORK
from overlaptrace.predict.traffic import Traffic
from overlaptrace.trace import NONE
from overlaptrace.units import format_ranks

# A lane yields the time at which it goes on, or None to sleep until it is woken.
Lane = Generator[float | None, None, None]


def _by_step(step: np.ndarray, wanted: np.ndarray | bool) -> dict[int, list[int]]:
    rows = np.flatnonzero(wanted & (step != NONE))
    grouped = defaultdict(list)
    for number, row in zip(step[rows].tolist(), rows.tolist(), strict=True):
        grouped[number].append(row)
    return dict(grouped)


class _Replay:
    def __init__(self, graph: Graph, model: Model) -> None:
        recorded, tied = graph.recorded, graph.role != UNTIED
        self.clock = Clock(float(recorded.start.min()))
        self._ranks = {rank: Rank(self.clock) for rank in graph.trace.ranks["rank"].tolist()}
        self._traffic = Traffic(graph, model, self.clock, self._ranks, self._finish)
        self._kind, self._length = graph.column("kind").tolist(), (recorded.end - recorded.start).tolist()
        self._gap, self._progresses = model.gap_ns.tolist(), model.gap_progresses.tolist()
        self._cost, self._beside = model.cost_ns.tolist(), graph.column("beside").tolist()
        self._posts, self._awaited, self._awaited_before = (
            _by_step(step, tied) for step in (model.post_step, model.awaited_in, model.awaited_before)
        )
        self._after = _by_step(model.after_step, True)
        self._earlier, self._lag = graph.after["earlier"].tolist(), model.after_lag_ns.tolist()
        self._done = [False] * len(tied)
        self._awaiting: dict[int, Lane] = {}
        self._following: dict[int, list[Lane]] = {}
        self.start, self.end = [math.nan] * len(self._kind), [math.nan] * len(self._kind)

        self._lanes: dict[int, Lane] = {}
        edges = np.flatnonzero(np.diff(graph.column("lane"), prepend=NONE, append=NONE)).tolist()
        begins, ends = set(graph.first.tolist()), set(graph.last.tolist())
        for first, stop in itertools.pairwise(edges):
            rank = self._ranks[int(graph.column("rank")[first])]
            self._lanes[first] = self._lane(rank, range(first, stop), stop - 1 in ends)
            starts_alone = first in begins or first not in self._after
            self.clock.at(
                recorded.start[first] if starts_alone else self.clock.now, self._resume, self._lanes[first]
            )

    def _resume(self, lane: Lane) -> None:
        for time in lane:
            if time is None:
                return
            if not self.clock.skip_to(time):
                self.clock.at(time, self._resume, lane)
                return

    def _finish(self, operation: int) -> None:
        self._done[operation] = True
        if lane := self._awaiting.pop(operation, None):
            self.clock.at(self.clock.now, self._resume, lane)

    def _wait(self, rank: Rank, operations: list[int], lane: Lane) -> Lane:
        for operation in operations:
            if not self._done[operation]:
                self._awaiting[operation] = lane
                rank.change(idle=1)
                yield None
                rank.change(idle=-1)

    def _follow(self, step: int, lane: Lane) -> Lane:
        for row in self._after[step]:
            if math.isnan(self.end[self._earlier[row]]):
                self._following.setdefault(self._earlier[row], []).append(lane)
                yield None
            yield max(self.clock.now, self.end[self._earlier[row]] + self._lag[row])

    def _look(self, rank: Rank, patience_ns: float) -> Lane:
        """A poll stays for a copy that is under way, but no longer than it did in the run."""
        until = self.clock.now + patience_ns
        yield self.clock.now
        while (left := min(rank.copy_left_ns(), until - self.clock.now)) >= 1:
            rank.change(idle=1)
            yield self.clock.now + left
            yield self.clock.now
            rank.change(idle=-1)

    def _call(self, rank: Rank, step: int, lane: Lane) -> Lane:
        clock, kind, cost = self.clock, self._kind[step], self._cost[step]
        rank.enter()
        if kind == POLLED_WORK:
            yield clock.now + cost
            cost = 0.0
        elif kind == POLL:
            yield from self._look(rank, self._length[step] - cost)
        if step in self._awaited:
            yield from self._wait(rank, self._awaited[step], lane)
        if kind == OPAQUE:
            cost = max(self.start[step] + cost - clock.now, 0.0)
        if cost := cost + rank.pay():
            yield clock.now + cost
        rank.leave()

    def _lane(self, rank: Rank, steps: range, ends_rank: bool) -> Lane:
        clock, lane = self.clock, self._lanes[steps.start]
        others_done = None  # when the threads that work beside this one will have finished
        for step in steps:
            if others_done is not None and not self._beside[step]:
                yield max(clock.now, others_done)
                others_done = None
            if self._progresses[step]:
                rank.enter()
                yield clock.now + self._gap[step]
                yield clock.now + rank.pay()
                rank.leave()
            elif self._gap[step]:
                yield clock.now + self._gap[step]
            if step in self._after:
                yield from self._follow(step, lane)
            if step in self._awaited_before:
                rank.enter()
                yield from self._wait(rank, self._awaited_before[step], lane)
                yield clock.now + rank.pay()
                rank.leave()
            self.start[step] = clock.now
            if self._beside[step]:
                others_done = clock.now if others_done is None else others_done + self._gap[step]
                others_done += self._beside[step]
            for operation in self._posts.get(step, ()):
                self._traffic.post(operation)
            if self._kind[step] != LOCAL:
                yield from self._call(rank, step, lane)
            elif self._cost[step]:
                yield clock.now + self._cost[step]
            self.end[step] = clock.now
            for follower in self._following.pop(step, ()):
                clock.at(clock.now, self._resume, follower)
        if ends_rank:
            rank.enter()  # MPI_Finalize gives progress to whatever is left


@contextmanager
def _no_collections() -> Iterator[None]:
    """A replay makes many small lists and no garbage, so the collector's passes would only slow it."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def replay(graph: Graph, model: Model) -> Times:
    with _no_collections():
        run = _Replay(graph, model)
        run.clock.run()
    times = Times(np.array(run.start), np.array(run.end))
    if len(stuck := np.unique(graph.column("rank")[np.isnan(times.end)])):
        raise Inconclusive(
            f"cannot replay this trace: {format_ranks(stuck.tolist())} would wait for ever. Its messages "
            "were probably matched in another order than the library used, as can happen between threads."
        )
    return times
