"""A link's latency, as the trace's own small messages show it."""

import math

import numpy as np

from overlaptrace.analysis.exposure import CALL_OVERHEAD_NS
from overlaptrace.predict.graph import COLLECTIVE, RECEIVE, Graph
from overlaptrace.predict.releases import Releases
from overlaptrace.predict.routes import Routes
from overlaptrace.predict.small_messages import SMALLEST_ON_WIRE
from overlaptrace.predict.steps import WAIT
from overlaptrace.trace import NONE

# Latency is what the quickest messages take; what cold caches add to others is the cost of their calls.
# Between hosts the very quickest are those that the clocks' error flatters.
QUICKEST_WITHIN_HOST, QUICKEST_BETWEEN_HOSTS = 0.0, 0.2
LONGEST_HOST_LATENCY_NS = 5000


def own_latency_ns(graph: Graph, released: Releases, routes: Routes, remote: bool) -> float | None:
    """How much later than its send a small message is received, less what a receive costs in any case."""
    times, evidence = graph.recorded, graph.evidence
    step = np.flatnonzero((graph.column("kind") == WAIT) & (released.last_operation != NONE))
    last = released.last_operation[step]
    role, rounds, ready = graph.role[last], routes.rounds[last], released.ready[last]
    to_itself = (evidence.column("peer") == evidence.column("rank"))[last] & (role != COLLECTIVE)
    usable = ~graph.awaits(graph.bulk)[step] & (routes.on_network[last] == remote) & (rounds > 0) & ~to_itself
    tail, waited = (times.end - released.tail_start)[step], ready >= times.start[step]

    def shown_by(calls: np.ndarray) -> float | None:
        for kind in (RECEIVE, COLLECTIVE):
            own = calls & (role == kind)
            if (own & waited).any():
                quickest = QUICKEST_BETWEEN_HOSTS if remote else QUICKEST_WITHIN_HOST
                flight = float(np.quantile((tail / np.maximum(rounds, 1))[own & waited], quickest))
                long_there = own & (ready + flight <= times.start[step]) & (role == RECEIVE)
                cost = np.median(tail[long_there]) if long_there.any() else min(CALL_OVERHEAD_NS, flight / 2)
                return float(np.clip(flight - cost, 0, math.inf if remote else LONGEST_HOST_LATENCY_NS))
        return None

    # A call that awaits more bytes also waits for the link to carry them, so it gives only an upper limit.
    slight = graph.awaited(routes.wire_bytes * routes.on_network)[step] < SMALLEST_ON_WIRE
    alone = graph.awaited(graph.role == RECEIVE)[step] <= 1
    shown = (shown_by(usable & slight), shown_by(usable & ~slight & alone))
    return min((latency for latency in shown if latency is not None), default=None)
