"""Splits each call in three: waiting for a peer, time lost to the system or a nap, and transfer time."""

from dataclasses import dataclass

import numpy as np

from overlaptrace import native
from overlaptrace.arrays import scattered
from overlaptrace.arrays.intervals import Claims, Intervals
from overlaptrace.predict.graph import Graph, Times
from overlaptrace.predict.model import Protocols
from overlaptrace.predict.steps import OPAQUE, POLL, POLLED_WORK, WAIT

WAITING, ANY_CALL = (WAIT, OPAQUE), (WAIT, OPAQUE, POLL, POLLED_WORK)


def next_call(
    graph: Graph, kinds: tuple[int, ...], rank: np.ndarray, time: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """When each rank was next in a step of these kinds, or infinity, and which step that is."""
    mask = sum(1 << kind for kind in kinds)
    found = native.run(
        "next_calls", steps=graph.steps, times=graph.recorded, kinds=mask, rank=rank, time=time
    )
    return found["in_call"], found["found"]


@dataclass(frozen=True)
class Waits:
    # For each operation: when its peers had done their part, and by starting which step. -inf and NONE if it
    # needs nothing of them.
    ready: np.ndarray
    by_step: np.ndarray
    # For each step: the last of its operations to be ready, or NONE, and the end of its waiting.
    last_operation: np.ndarray
    until: np.ndarray


def waits(graph: Graph, times: Times, protocols: Protocols) -> Waits:
    return Waits(**native.run("waits", graph=graph, steps=graph.steps, times=times, protocols=protocols))


def unrecorded_off_cpu_ns(graph: Graph, waited: Waits) -> np.ndarray:
    """For each step of a rank with no record of its threads: the least that its CPU clock allows for.

    That clock also stops for a library that sleeps while it waits, for a peer or for a network.
    """
    times = graph.recorded
    lost = np.clip(graph.steps.unrecorded_off_cpu - (waited.until - times.start), 0, times.end - waited.until)
    return lost * ((graph.steps.kind == WAIT) & ~graph.awaits(graph.inter_node))


def held_up_ns(graph: Graph) -> np.ndarray:
    """For each operation: its waiting after the peer had posted, for a nap or for a peer that had no core."""
    exposure = graph.evidence.exposure
    return exposure.waiting_ns - exposure.late_ns - exposure.stalled_ns


def unmodelled_wait_ns(graph: Graph, waited: Waits, lost: np.ndarray) -> np.ndarray:
    """For each step with no bulk data: waiting that no protocol explains, as for room in a peer's buffers."""
    rows = np.flatnonzero((graph.steps.kind == WAIT) & ~graph.awaits(graph.bulk))
    waiting_ns = graph.waiting_ns(rows, waited.until[rows].astype(np.int64))
    return scattered(rows, np.maximum(waiting_ns - lost[rows], 0), len(lost))


class TransferTime:
    """The measure that a model is fitted to: time in waits and polls that is neither waiting nor lost."""

    def __init__(
        self, graph: Graph, times: Times, protocols: Protocols, waited: Waits, lost: np.ndarray
    ) -> None:
        first = times.start.min()
        span = int(times.end.max() - first) + 2

        def on_axis(rank: np.ndarray, time: np.ndarray) -> np.ndarray:
            return rank * span + (time - first).astype(np.int64)

        rows = np.flatnonzero(graph.takes_bulk)
        post, complete, rank = graph.post_step[rows], graph.complete_step[rows], graph.rank[rows]
        # What moves by itself takes no time from the calls that do not wait for it.
        begin = np.maximum(
            times.start[np.where(protocols.unattended[rows], complete, post)], waited.ready[rows]
        )
        self._in_flight = Claims(
            len(graph.role), rows, on_axis(rank, begin), on_axis(rank, times.end[complete]), graph.size[rows]
        )
        self._count, kind = len(lost), graph.steps.kind
        self._steps = steps = np.flatnonzero((kind == WAIT) | (kind == POLL)) if len(rows) else rows
        self._start = on_axis(graph.steps.rank[steps], waited.until[steps])
        self._end = on_axis(graph.steps.rank[steps], times.end[steps] - lost[steps])

    def of_operations(self) -> np.ndarray:
        """Each bulk receive's or collective's share, by its bytes, of that time while it was in flight."""
        return self._in_flight.share(Intervals.union(self._start, self._end))

    def carries_bulk(self) -> np.ndarray:
        """For each step."""
        flags = np.zeros(self._count, bool)
        flags[self._steps] = self._in_flight.held.within(self._start, self._end) > 0
        return flags


def lost_ns(graph: Graph, protocols: Protocols, waited: Waits) -> np.ndarray:
    """For each step: what it lost after its peers were ready. No model derives that, so it is kept."""
    activity, times = graph.evidence.activity, graph.recorded
    lost = unrecorded_off_cpu_ns(graph, waited) + graph.awaited(held_up_ns(graph))
    if activity.off_cpu.total:
        edges = (activity.axis.at(graph.steps.rank, at.astype(np.int64)) for at in (waited.until, times.end))
        # A link goes on moving bulk data for a rank that has no core.
        lost += activity.off_cpu.within(*edges) * ~graph.awaits(graph.inter_node & graph.bulk)
    after_waiting = times.end - waited.until
    lost = np.minimum(lost, after_waiting) * (graph.steps.kind == WAIT)
    if not lost.any():
        return lost
    # Nor does a sender lose the time in which its receiver was copying.
    sends = graph.sends[~protocols.eager[graph.sends]]
    step, receives, copying = graph.complete_step[sends], graph.needs[sends], np.zeros(len(graph.role))
    copy_ns = TransferTime(graph, times, protocols, waited, lost).of_operations()[receives]
    copying[sends] = np.clip(times.end[graph.complete_step[receives]] - waited.until[step], 0, copy_ns)
    return np.clip(after_waiting - graph.awaited(copying), 0, lost)
