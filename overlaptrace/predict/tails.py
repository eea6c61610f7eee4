"""The measure that a model is fitted to: time in MPI after the peers have done their part."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.arrays.intervals import Claims, Intervals
from overlaptrace.predict.graph import COLLECTIVE, RECEIVE, Graph, Times
from overlaptrace.predict.protocols import Protocols
from overlaptrace.predict.releases import Releases, on_axis, releases
from overlaptrace.predict.steps import POLL, WAIT
from overlaptrace.trace import NONE


@dataclass(frozen=True)
class Tails:
    released: Releases
    paid_ns: np.ndarray  # for each operation: its share of the tails while it was in flight, if it is bulk
    carries_bulk: np.ndarray  # for each step


def takes_bulk(graph: Graph) -> np.ndarray:
    return graph.bulk & np.isin(graph.role, (RECEIVE, COLLECTIVE)) & (graph.complete_step != NONE)


def tails(graph: Graph, times: Times, protocols: Protocols, stall_ns: np.ndarray | float = 0.0) -> Tails:
    """`stall_ns` is left off the end of each step."""
    released = releases(graph, times, protocols.eager, protocols.needs_attention)
    start, end = (
        on_axis(graph, times, graph.column("rank"), time)
        for time in (released.tail_start, times.end - stall_ns)
    )
    end = np.where(np.isin(graph.column("kind"), (WAIT, POLL)), end, start)

    rows = np.flatnonzero(takes_bulk(graph))
    post, complete = graph.post_step[rows], graph.complete_step[rows]
    # What moves by itself takes no time from the calls that do not wait for it.
    begin = np.maximum(
        times.start[np.where(protocols.unattended[rows], complete, post)], released.ready[rows]
    )
    rank = graph.evidence.column("rank")[rows]
    since, until = (on_axis(graph, times, rank, time) for time in (begin, times.end[complete]))
    claims = Claims(len(graph.role), rows, since, until, graph.evidence.life.size[rows])
    return Tails(released, claims.share(Intervals.union(start, end)), claims.held.within(start, end) > 0)
