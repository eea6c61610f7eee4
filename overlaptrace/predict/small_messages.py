"""Messages between hosts that are too small to be bulk, but can fill a link by their number."""

import numpy as np
import pandas as pd

from overlaptrace.predict.graph import COLLECTIVE, RECEIVE, SEND, Graph
from overlaptrace.predict.model import Link
from overlaptrace.predict.releases import Releases
from overlaptrace.predict.routes import Routes
from overlaptrace.trace import NONE

# Below this many bytes, a message's time says nothing of its link's rate.
SMALLEST_ON_WIRE = 1 << 10
# Most messages are taken some time after they came, so this quantile of their lead stands for the burst.
EARLIEST = 0.9


def _leaves_queue(link: np.ndarray, enters: np.ndarray, wire_ns: np.ndarray) -> np.ndarray:
    """When each message gets its turn on a link that serves them in order of arrival."""
    order = np.lexsort((enters, link))
    ahead = pd.Series(wire_ns[order]).groupby(link[order]).cumsum() - wire_ns[order]
    turn = np.empty(len(order))
    turn[order] = ahead + (enters[order] - ahead).groupby(link[order]).cummax()
    return turn


def queued_ns(graph: Graph, routes: Routes, ns_per_byte: float) -> np.ndarray:
    """For both ends of each: how long it stood behind others in the run, if the links had this rate."""
    queued = np.zeros(len(graph.role))
    sends = np.flatnonzero((graph.role == SEND) & routes.on_network & ~graph.bulk)
    if ns_per_byte and len(sends):
        receives, rank = graph.needs[sends], graph.evidence.column("rank")
        turn = posted = graph.recorded.start[graph.post_step[sends]]
        for ends in (sends, receives):
            turn = _leaves_queue(routes.host[rank[ends]], turn, routes.wire_bytes[sends] * ns_per_byte)
        queued[sends] = queued[receives] = turn - posted
    return queued


def shown_on_wire(graph: Graph, routes: Routes, released: Releases) -> np.ndarray:
    """The rows of the receives and collectives whose time can say something of the link's rate."""
    takes = np.isin(graph.role, (RECEIVE, COLLECTIVE)) & (released.by_step != NONE)
    return np.flatnonzero(takes & routes.on_network & ~graph.bulk & (routes.wire_bytes >= SMALLEST_ON_WIRE))


def burst_bytes(graph: Graph, routes: Routes, released: Releases, link: Link) -> float:
    """How far ahead of the link's rate they were. A shaper saves up unused time, and a wire does not."""
    if not link.ns_per_byte or not len(rows := shown_on_wire(graph, routes, released)):
        return 0.0
    crossing_ns = queued_ns(graph, routes, link.ns_per_byte) + routes.wire_bytes * link.ns_per_byte
    due = (released.ready + crossing_ns + link.latency_ns * routes.rounds)[rows]
    early_ns = np.minimum(due - graph.recorded.end[graph.complete_step[rows]], crossing_ns[rows])
    return max(float(np.quantile(early_ns, EARLIEST)), 0.0) / link.ns_per_byte


def held_by_queue(graph: Graph, queued: np.ndarray) -> np.ndarray:
    """Flags both ends of those that spent most of their flight behind others."""
    receives = np.flatnonzero((graph.role == RECEIVE) & (queued > 0))
    sends, times = graph.needs[receives], graph.recorded
    flight = times.end[graph.complete_step[receives]] - times.start[graph.post_step[sends]]
    held = np.zeros(len(graph.role), bool)
    held[sends] = held[receives] = 2 * queued[receives] > flight
    return held
