"""The rate of the link between hosts, as the trace's own messages show it."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.analysis.exposure import CALL_OVERHEAD_NS
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.predict.graph import RECEIVE, Graph
from overlaptrace.predict.releases import Releases
from overlaptrace.predict.routes import Routes
from overlaptrace.predict.small_messages import shown_on_wire
from overlaptrace.predict.steps import WAIT
from overlaptrace.predict.tails import Tails, takes_bulk
from overlaptrace.trace import NONE

# Transfers that take this many times as long as their calls and copies were held up by the link.
LINK_BOUND = 2.5
# A full link holds sends up too, so this quantile of their lengths stands for the call itself.
UNHINDERED = 0.1
# Even that can be all waiting, but no call takes longer than this to hand a small message over.
LONGEST_SEND_NS = 15_000


@dataclass(frozen=True)
class BulkRate:
    ns_per_byte: float  # 0 where it does not show
    link_bound: bool  # the ranks sat through the transfers, so a fit can correct the rate


def _on_links(graph: Graph, routes: Routes, rows: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Lays the hosts of these operations end to end."""
    first, last = int(graph.recorded.start.min()), int(graph.recorded.end.max())
    return (
        routes.host[graph.evidence.column("rank")[rows]] * (last - first + 1) + time.astype(np.int64) - first
    )


def _in_flight(graph: Graph, routes: Routes, rows: np.ndarray, since: np.ndarray) -> Intervals:
    until = graph.recorded.end[graph.complete_step[rows]]
    return Intervals.union(_on_links(graph, routes, rows, since), _on_links(graph, routes, rows, until))


def bulk_rate(graph: Graph, routes: Routes, seen: Tails, copy_ns: np.ndarray) -> BulkRate:
    rows = np.flatnonzero(takes_bulk(graph) & routes.on_network)
    if not (total_bytes := routes.wire_bytes[rows].sum()):
        return BulkRate(0.0, False)
    sent = graph.recorded.start[
        graph.post_step[np.where(graph.role[rows] == RECEIVE, graph.needs[rows], rows)]
    ]
    # It can be no slower than if each link was busy whenever it had anything to carry.
    slowest = _in_flight(graph, routes, rows, sent).total / total_bytes
    polled = rows[graph.deadline_step[rows] != NONE]
    if 2 * routes.wire_bytes[polled].sum() > total_bytes:
        return BulkRate(slowest, False)  # polls see each message as soon as it is there
    paid = seen.paid_ns[rows].sum()
    if paid > LINK_BOUND * (CALL_OVERHEAD_NS * len(rows) + copy_ns[rows].sum()):
        return BulkRate(min(paid / total_bytes, slowest), True)
    return BulkRate(0.0, False)


def small_message_rate(
    graph: Graph, routes: Routes, released: Releases, latency_ns: float, copy_ns_per_byte: float
) -> float:
    """Nanoseconds a byte, or 0 unless the link held its receivers up in a typical stretch of traffic."""
    times, complete = graph.recorded, graph.complete_step
    if not len(rows := shown_on_wire(graph, routes, released)):
        return 0.0
    size, step = routes.wire_bytes[rows], complete[rows]
    flights = _in_flight(graph, routes, rows, released.ready[rows] + latency_ns * routes.rounds[rows])
    called, received = (_on_links(graph, routes, rows, time[step]) for time in (times.start, times.end))
    waits = graph.column("kind")[step] == WAIT
    waiting = Intervals.union(called[waits], received[waits]).within(flights.start, flights.end)

    # A message that took no longer than the latency is in no stretch, but has its say in what is typical.
    stretch = np.searchsorted(flights.end, received)
    stretch[np.r_[flights.start, received.max()][stretch] >= received] = len(waiting)
    stretch_bytes = np.bincount(stretch, size, len(waiting) + 1)[stretch]
    waited = np.r_[waiting, 0][stretch] / stretch_bytes
    send_calls = (times.end - times.start)[released.by_step[rows]][graph.role[rows] == RECEIVE]
    call_ns = np.quantile(send_calls, UNHINDERED) if len(send_calls) else 0
    call_ns = np.clip(call_ns, CALL_OVERHEAD_NS, LONGEST_SEND_NS)
    held_up = np.median(waited) > LINK_BOUND * (call_ns / size.mean() + copy_ns_per_byte)
    return flights.total / float(size.sum()) if held_up else 0.0
