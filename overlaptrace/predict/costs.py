"""What calls and copies take of a rank's own time, read straight off the trace."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.exposure import CALL_OVERHEAD_NS
from overlaptrace.predict.graph import COLLECTIVE, RECEIVE, SEND, Graph
from overlaptrace.predict.model import Link
from overlaptrace.predict.priors import Priors
from overlaptrace.predict.protocols import Protocols
from overlaptrace.predict.routes import Routes
from overlaptrace.predict.small_messages import held_by_queue, queued_ns
from overlaptrace.predict.steps import LOCAL, POLL, WAIT
from overlaptrace.predict.tails import Tails, takes_bulk
from overlaptrace.trace import NONE

# A poll that takes longer than this is moving data, or spinning.
LONGEST_EMPTY_POLL_NS = 5000


def flight_ns(graph: Graph, how: Protocols, routes: Routes, within_host: Link, network: Link) -> np.ndarray:
    """For each operation: from when its peers are ready until it is done, if no bulk data is in its way."""
    # The receive of a rendezvous waits for its answer to go and the data to come.
    latencies = np.where((graph.role == RECEIVE) & ~how.eager, 2, routes.rounds)
    crossing = (routes.wire_bytes - network.burst_bytes * ~graph.bulk) * network.ns_per_byte
    crossing = np.maximum(crossing + queued_ns(graph, routes, network.ns_per_byte), 0)
    return np.where(
        routes.on_network, network.latency_ns * latencies + crossing, within_host.latency_ns * latencies
    )


def queue_bound_ns(graph: Graph, routes: Routes, network: Link, priors: Priors) -> np.ndarray:
    """For each step: what it would cost by itself, if a queue on the link set its length. Else NaN."""
    behind_others = held_by_queue(graph, queued_ns(graph, routes, network.ns_per_byte))
    copied = graph.awaited(behind_others * routes.wire_bytes * graph.evidence.movement.through_kernel)
    return np.where(
        graph.awaits(behind_others), CALL_OVERHEAD_NS + copied * priors.socket_copy_ns_per_byte, np.nan
    )


def call_costs(
    graph: Graph,
    how: Protocols,
    seen: Tails,
    flight: np.ndarray,
    queue_bound: np.ndarray,
    stall_ns: np.ndarray,
) -> np.ndarray:
    """For each step. A wait costs the mean of its line, unless the bytes that it awaits have the time."""
    times, kind = graph.recorded, graph.column("kind")
    length = times.end - times.start
    arrival = np.full(len(kind) + 1, -np.inf)
    np.maximum.at(arrival, graph.complete_step, seen.released.ready + flight)
    tail = times.end - stall_ns - np.maximum(times.start, arrival[:-1])
    tail = np.where(np.isnan(queue_bound), tail, np.minimum(length, queue_bound))

    into_shared_memory = (graph.role == SEND) & how.eager & ~graph.evidence.life.inter_node
    moves_bulk = graph.awaits(graph.bulk & ~into_shared_memory) | seen.carries_bulk
    function = np.r_[graph.trace.calls["function"].cat.codes.to_numpy(), NONE][graph.column("call")]
    line = [graph.column("rank"), graph.column("site"), function, kind, moves_bulk]
    mean = np.maximum(pd.Series(tail).groupby(line).transform("mean").to_numpy(), 0)
    of_wait = np.where(moves_bulk, np.minimum(mean, CALL_OVERHEAD_NS), mean) + stall_ns
    return np.select(
        [kind == WAIT, kind == POLL], [of_wait, np.minimum(length, LONGEST_EMPTY_POLL_NS)], length
    )


def socket_copies(graph: Graph, how: Protocols, routes: Routes, priors: Priors) -> np.ndarray:
    """For each operation between hosts: nanoseconds of its rank's core."""
    # What a post wrote into the socket is in the post's own time.
    in_post = (graph.role == SEND) & how.eager & (graph.column("kind")[graph.post_step] == LOCAL)
    directions = np.where(graph.role == COLLECTIVE, 2, 1)
    copied = np.maximum(routes.wire_bytes - in_post * priors.buffer_bytes, 0) * directions
    return copied * priors.socket_copy_ns_per_byte * (graph.evidence.movement.through_kernel & graph.bulk)


def host_copies(graph: Graph, how: Protocols, seen: Tails, group: np.ndarray) -> np.ndarray:
    """For each receive or collective within a host: its bytes at the mean rate of its `group`."""
    evidence = graph.evidence
    size = evidence.life.size * (takes_bulk(graph) & ~how.in_posts)
    rate = np.bincount(group, seen.paid_ns * (size > 0)) / np.maximum(np.bincount(group, size), 1)
    posts = evidence.movement.paid_in_posts_ns * (graph.role == RECEIVE)
    return np.where(how.in_posts, posts, size * rate[group])


def with_senders_copies(graph: Graph, how: Protocols, copy_ns: np.ndarray) -> np.ndarray:
    """On one host, a sender that must be there copies in while the receiver copies out."""
    takes_part = (graph.role == SEND) & how.needs_sender & ~how.eager & ~graph.evidence.life.inter_node
    return np.where(takes_part, copy_ns[np.maximum(graph.needs, 0)], copy_ns)
