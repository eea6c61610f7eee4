"""The links of a run: where each operation's bytes go, and the latency and rate that its messages show."""

import math
from dataclasses import dataclass

import numpy as np

from overlaptrace import native
from overlaptrace.analysis.thresholds import CALL_OVERHEAD_NS
from overlaptrace.arrays import order_within, scattered, starts_run
from overlaptrace.arrays.columns import group_numbers
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.predict.graph import COLLECTIVE, PROBE, RECEIVE, SEND, Graph, function_matches
from overlaptrace.predict.model import Link
from overlaptrace.predict.steps import WAIT
from overlaptrace.predict.waits import Waits
from overlaptrace.trace import NONE

# Latency is what the quickest messages take; what cold caches add to others is the cost of their calls.
# Between hosts the very quickest are those that the clocks' error flatters. These are quantiles.
QUICKEST_WITHIN_HOST, QUICKEST_BETWEEN_HOSTS = 0.0, 0.2
# Shared memory is never slower than this, so anything more is the cost of a call.
LONGEST_HOST_LATENCY_NS = 5000

# Transfers that take this many times as long as their calls and copies were held up by the link.
LINK_BOUND = 2.5
# A full link holds sends up too, so this quantile of their lengths stands for the call itself.
UNHINDERED = 0.1
# Even that can be all waiting, but no call takes longer than this to hand a small message over.
LONGEST_SEND_NS = 15_000
# Below this many bytes, a message's time says nothing of its link's rate.
SMALLEST_ON_WIRE = 1 << 10
# Most messages are taken some time after they came, so this quantile of their lead stands for the burst.
EARLIEST = 0.9


@dataclass(frozen=True)
class Routes:
    host: np.ndarray  # a number for each rank; the ranks of a host share one link in each direction
    # For each row of Trace.operations.
    on_network: np.ndarray
    rounds: np.ndarray  # how many latencies a collective takes
    wire_bytes: np.ndarray


def traced_hosts(graph: Graph) -> np.ndarray:
    """A rank on an unknown host has it to itself."""
    known = np.full(int(graph.trace.ranks["rank"].max()) + 1, NONE)
    numbers = graph.trace.host_numbers[: len(known)]
    known[: len(numbers)] = numbers
    return np.where(known != NONE, known, len(known) + np.arange(len(known)))


def routes(graph: Graph, host: np.ndarray, on_network: np.ndarray) -> Routes:
    # A message from a rank to itself crosses no link.
    rounds = (graph.evidence.operations.peer != graph.rank).astype(float)
    wire_bytes = graph.evidence.movement.volume.astype(float)
    rows = np.flatnonzero(graph.role == COLLECTIVE)
    number, rank = graph.collective[rows], graph.rank[rows]
    direct, own_data = (
        function_matches(graph.trace, pattern)[rows]
        for pattern in ("neighbor", "neighbor|alltoall|scatter|_i?gather")
    )
    party = group_numbers(number, np.where(on_network[rows], host[rank], rank))
    party_size = np.bincount(party)
    tree_depth = np.ceil(np.log2(np.bincount(scattered(party, number, len(party_size)))))[number]
    rounds[rows] = np.where(direct, np.minimum(tree_depth, 1), tree_depth)
    # Data that a host's ranks have in common crosses its link once.
    wire_bytes[rows] /= np.where(own_data, 1, party_size[party])
    return Routes(host, on_network, rounds, wire_bytes)


def own_latency_ns(graph: Graph, waited: Waits, routes: Routes, remote: bool) -> float | None:
    """How much later than its send a small message is received, less what a receive costs in any case."""
    times = graph.recorded
    step = np.flatnonzero((graph.steps.kind == WAIT) & (waited.last_operation != NONE))
    last = waited.last_operation[step]
    role, rounds, ready = graph.role[last], routes.rounds[last], waited.ready[last]
    usable = ~graph.awaits(graph.bulk)[step] & (routes.on_network[last] == remote) & (rounds > 0)
    taken, had_to_wait = (times.end - waited.until)[step], ready >= times.start[step]

    def shown_by(calls: np.ndarray) -> float | None:
        for kind in (RECEIVE, PROBE, COLLECTIVE):
            own = calls & (role == kind)
            if (own & had_to_wait).any():
                quickest = QUICKEST_BETWEEN_HOSTS if remote else QUICKEST_WITHIN_HOST
                flight = float(np.quantile((taken / np.maximum(rounds, 1))[own & had_to_wait], quickest))
                long_there = own & (ready + flight <= times.start[step]) & (role == RECEIVE)
                cost = np.median(taken[long_there]) if long_there.any() else min(CALL_OVERHEAD_NS, flight / 2)
                return float(np.clip(flight - cost, 0, math.inf if remote else LONGEST_HOST_LATENCY_NS))
        return None

    # A call that awaits more bytes also waits for the link to carry them, so it gives only an upper limit.
    slight = graph.awaited(routes.wire_bytes * routes.on_network)[step] < SMALLEST_ON_WIRE
    alone = graph.awaited(graph.role == RECEIVE)[step] <= 1
    shown = (shown_by(usable & slight), shown_by(usable & ~slight & alone))
    return min((latency for latency in shown if latency is not None), default=None)


def _leaves_queue(link: np.ndarray, enters: np.ndarray, wire_ns: np.ndarray) -> np.ndarray:
    """When each small message gets its turn on a link that serves them in order of arrival."""
    order = order_within(link, enters)
    queues = {"first": starts_run(link[order]), "enters": enters[order], "wire_ns": wire_ns[order]}
    return scattered(order, native.run("turns_on_links", **queues)["turn"], len(order))


def queued_ns(graph: Graph, routes: Routes, ns_per_byte: float) -> np.ndarray:
    """For both ends of each small message: how long it stood behind others, if the links had this rate."""
    queued = np.zeros(len(graph.role))
    sends = np.flatnonzero((graph.role == SEND) & routes.on_network & ~graph.bulk)
    if ns_per_byte and len(sends):
        receives, rank = graph.needs[sends], graph.rank
        turn = posted = graph.recorded.start[graph.post_step[sends]]
        for ends in (sends, receives):
            turn = _leaves_queue(routes.host[rank[ends]], turn, routes.wire_bytes[sends] * ns_per_byte)
        queued[sends] = queued[receives] = turn - posted
    return queued


def shown_on_wire(graph: Graph, routes: Routes, waited: Waits) -> np.ndarray:
    """The rows of the receives and collectives whose time can say something of the link's rate."""
    takes = ((graph.role == RECEIVE) | (graph.role == COLLECTIVE)) & (waited.by_step != NONE)
    return np.flatnonzero(takes & routes.on_network & ~graph.bulk & (routes.wire_bytes >= SMALLEST_ON_WIRE))


def _on_links(graph: Graph, routes: Routes, rows: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Lays the hosts of these operations end to end."""
    first, last = int(graph.recorded.start.min()), int(graph.recorded.end.max())
    return routes.host[graph.rank[rows]] * (last - first + 1) + time.astype(np.int64) - first


def _in_flight(graph: Graph, routes: Routes, rows: np.ndarray, since: np.ndarray) -> Intervals:
    until = graph.recorded.end[graph.complete_step[rows]]
    return Intervals.union(_on_links(graph, routes, rows, since), _on_links(graph, routes, rows, until))


def bulk_rate(
    graph: Graph, routes: Routes, transfer_ns: np.ndarray, copy_ns: np.ndarray
) -> tuple[float, bool]:
    """Nanoseconds a byte, or 0; and whether the ranks sat through the transfers, so a fit can correct it."""
    rows = np.flatnonzero(graph.takes_bulk & routes.on_network)
    if not (total_bytes := routes.wire_bytes[rows].sum()):
        return 0.0, False
    sent = graph.recorded.start[
        graph.post_step[np.where(graph.role[rows] == RECEIVE, graph.needs[rows], rows)]
    ]
    # It can be no slower than if each link was busy whenever it had anything to carry.
    slowest = _in_flight(graph, routes, rows, sent).total / total_bytes
    polled = rows[graph.deadline_step[rows] != NONE]
    if 2 * routes.wire_bytes[polled].sum() > total_bytes:
        return slowest, False  # polls see each message as soon as it is there
    paid = transfer_ns[rows].sum()
    if paid > LINK_BOUND * (CALL_OVERHEAD_NS * len(rows) + copy_ns[rows].sum()):
        return min(paid / total_bytes, slowest), True
    return 0.0, False


def small_message_rate(
    graph: Graph, routes: Routes, waited: Waits, latency_ns: float, copy_ns_per_byte: float
) -> float:
    """Nanoseconds a byte, or 0 unless the link held its receivers up in a typical stretch of traffic."""
    times, complete = graph.recorded, graph.complete_step
    if not len(rows := shown_on_wire(graph, routes, waited)):
        return 0.0
    size, step = routes.wire_bytes[rows], complete[rows]
    # A send that waited for its receive had put nothing on the link before that.
    was_awaited = graph.evidence.lifetimes.of_partner(graph.evidence.lifetimes.awaited != NONE)[rows]
    since = np.where(was_awaited, times.start[graph.post_step[rows]], waited.ready[rows])
    flights = _in_flight(graph, routes, rows, since + latency_ns * routes.rounds[rows])
    called, received = (_on_links(graph, routes, rows, time[step]) for time in (times.start, times.end))
    waits = graph.steps.kind[step] == WAIT
    waiting = Intervals.union(called[waits], received[waits]).within(flights.start, flights.end)

    # A message that took no longer than the latency is in no stretch, but has its say in what is typical.
    stretch = np.searchsorted(flights.end, received)
    stretch[np.r_[flights.start, received.max()][stretch] >= received] = len(waiting)
    stretch_bytes = np.bincount(stretch, size, len(waiting) + 1)[stretch]
    ns_per_byte = np.r_[waiting, 0][stretch] / stretch_bytes
    send_calls = (times.end - times.start)[waited.by_step[rows]][graph.role[rows] == RECEIVE]
    call_ns = np.quantile(send_calls, UNHINDERED) if len(send_calls) else 0
    call_ns = np.clip(call_ns, CALL_OVERHEAD_NS, LONGEST_SEND_NS)
    held_up = np.median(ns_per_byte) > LINK_BOUND * (call_ns / size.mean() + copy_ns_per_byte)
    return flights.total / float(size.sum()) if held_up else 0.0


def burst_bytes(graph: Graph, routes: Routes, waited: Waits, link: Link, queued: np.ndarray) -> float:
    """How far small messages got ahead of the rate. A shaper saves up unused time, and a wire does not."""
    if not link.ns_per_byte or not len(rows := shown_on_wire(graph, routes, waited)):
        return 0.0
    crossing_ns = queued + routes.wire_bytes * link.ns_per_byte
    due = (waited.ready + crossing_ns + link.latency_ns * routes.rounds)[rows]
    early_ns = np.minimum(due - graph.recorded.end[graph.complete_step[rows]], crossing_ns[rows])
    return max(float(np.quantile(early_ns, EARLIEST)), 0.0) / link.ns_per_byte


def held_by_queue(graph: Graph, queued: np.ndarray) -> np.ndarray:
    """Flags both ends of the small messages that spent most of their flight behind others."""
    receives = np.flatnonzero((graph.role == RECEIVE) & (queued > 0))
    sends, times = graph.needs[receives], graph.recorded
    flight = times.end[graph.complete_step[receives]] - times.start[graph.post_step[sends]]
    held = np.zeros(len(graph.role), bool)
    held[sends] = held[receives] = 2 * queued[receives] > flight
    return held
