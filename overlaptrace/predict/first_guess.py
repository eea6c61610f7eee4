"""A model read straight off the trace, before any replay has corrected it for messages that share a core."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from overlaptrace.analysis.copies import GPU_MEMORY
from overlaptrace.analysis.links import learnt_link
from overlaptrace.analysis.movement import cpu_ns
from overlaptrace.analysis.thresholds import CALL_OVERHEAD_NS
from overlaptrace.arrays.columns import group_numbers
from overlaptrace.predict import links, sources
from overlaptrace.predict.graph import COLLECTIVE, RECEIVE, SEND, UNTIED, Graph
from overlaptrace.predict.links import Routes
from overlaptrace.predict.model import USUAL, Defaults, Link, Model, Protocols
from overlaptrace.predict.protocols import protocols
from overlaptrace.predict.sources import Measured
from overlaptrace.predict.steps import LOCAL, POLL, WAIT
from overlaptrace.predict.waits import TransferTime, Waits, lost_ns, unmodelled_wait_ns, waits
from overlaptrace.trace import NONE

# A poll that takes longer than this is moving data, or spinning.
LONGEST_EMPTY_POLL_NS = 5000
# Times the usual cost. That is the pace of a 5 Gbit/s link, for which a slower post may as well have waited.
MOST_SOCKET_SLOWDOWN = 4


@dataclass(frozen=True)
class Guess:
    model: Model
    # These three are of the recorded times; see waits.py.
    waited: Waits
    lost_ns: np.ndarray
    transfer_ns: np.ndarray
    group: np.ndarray  # for each operation: the same number where one cost for each byte serves
    link_bound: bool  # the ranks sat through bulk transfers between hosts, so those show the link's rate


def _with_latency(graph: Graph, waited: Waits, traced: Routes, measured: Measured, scope: str) -> Link:
    if scope in measured.latency_ns:
        return Link(measured.latency_ns[scope], latency_source=measured.source)
    own = links.own_latency_ns(graph, waited, traced, remote=scope == "inter-node")
    return Link(own or 0.0, latency_source=sources.ASSUMED if own is None else sources.OWN_MESSAGES)


def _network(
    graph: Graph,
    waited: Waits,
    traced: Routes,
    measured: Measured,
    defaults: Defaults,
    of_bulk: float,
    link_bound: bool,
) -> Link:
    """`of_bulk` is the time of a byte that the bulk transfers show, or 0."""
    link = _with_latency(graph, waited, traced, measured, "inter-node")
    over_tcp = (graph.over_tcp & traced.on_network).any()
    link = replace(link, buffer_bytes=defaults.buffer_bytes if over_tcp else math.inf)
    if "inter-node" in measured.ns_per_byte:
        ns_per_byte, source = measured.ns_per_byte["inter-node"], measured.source
    elif not link_bound and (seen := learnt_link(graph.trace)):
        ns_per_byte, source = seen.ns_per_byte, sources.WIRE
    else:
        copy_ns_per_byte = defaults.socket_copy_ns_per_byte * over_tcp
        ns_per_byte = of_bulk or links.small_message_rate(
            graph, traced, waited, link.latency_ns, copy_ns_per_byte
        )
        source = sources.OWN_MESSAGES if ns_per_byte else sources.ASSUMED
    return replace(link, ns_per_byte=ns_per_byte, bandwidth_source=source)


def _slower_copies(graph: Graph, in_post: np.ndarray, routes: Routes) -> np.ndarray:
    """For each operation: by what factor the posts show a copy of its datatype to be slower than usual.

    Reading from a socket costs as much as writing to it. But a quick post may have left its copy for later.
    """
    operations, factor = graph.evidence.operations, np.ones(len(graph.role))
    sends = np.flatnonzero(in_post & graph.over_tcp & graph.bulk & routes.on_network)
    posts, post = np.unique(operations.post_call[sends], return_inverse=True)
    size = np.bincount(post, routes.wire_bytes[sends])
    # A post that stages its message or overfills the socket takes its time for that.
    only_copies = (size <= USUAL.buffer_bytes)[post] & ~operations.has("memory", *GPU_MEMORY)[sends]
    rate = pd.Series((cpu_ns(graph.evidence.calls, posts) / size)[post], operations.block_bytes[sends])
    for block_bytes, own in rate[only_copies].groupby(level=0).median().items():
        factor[operations.block_bytes == block_bytes] = own / USUAL.socket_copy_ns_per_byte
    return np.clip(factor, 1, MOST_SOCKET_SLOWDOWN)


def _socket_copies(graph: Graph, how: Protocols, routes: Routes, defaults: Defaults) -> np.ndarray:
    """For each operation between hosts: nanoseconds of its rank's core."""
    # What a post wrote into the socket is in the post's own time.
    in_post = (graph.role == SEND) & how.eager & (graph.steps.kind[graph.post_step] == LOCAL)
    directions = np.where(graph.role == COLLECTIVE, 2, 1)
    copied = np.maximum(routes.wire_bytes - in_post * defaults.buffer_bytes, 0) * directions
    ns_per_byte = defaults.socket_copy_ns_per_byte * _slower_copies(graph, in_post, routes)
    return copied * ns_per_byte * (graph.over_tcp & graph.bulk)


def _host_copies(graph: Graph, how: Protocols, transfer_ns: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each receive or collective within a host: its bytes at the mean rate of its `group`."""
    size = graph.size * (graph.takes_bulk & ~how.in_posts)
    rate = np.bincount(group, transfer_ns * (size > 0)) / np.maximum(np.bincount(group, size), 1)
    posts = graph.evidence.movement.paid_in_posts_ns * (graph.role == RECEIVE)
    return np.where(how.in_posts, posts, size * rate[group])


def with_senders_copies(graph: Graph, how: Protocols, copy_ns: np.ndarray) -> np.ndarray:
    """On one host, a sender that must be there copies in while the receiver copies out."""
    takes_part = np.flatnonzero((graph.role == SEND) & how.needs_sender & ~how.eager & ~graph.inter_node)
    copy_ns = copy_ns.copy()
    copy_ns[takes_part] = copy_ns[graph.needs[takes_part]]
    return copy_ns


def _flight_ns(
    graph: Graph, how: Protocols, routes: Routes, within_host: Link, network: Link, queued: np.ndarray
) -> np.ndarray:
    """For each operation: from when its peers are ready until it is done, if no bulk data is in its way."""
    # The receive of a rendezvous waits for its answer to go and the data to come.
    latencies = routes.rounds * np.where((graph.role == RECEIVE) & ~how.eager, 2, 1)
    crossing = (routes.wire_bytes - network.burst_bytes * ~graph.bulk) * network.ns_per_byte
    crossing = np.maximum(crossing + queued, 0)
    return np.where(
        routes.on_network, network.latency_ns * latencies + crossing, within_host.latency_ns * latencies
    )


def _after_arrival_ns(graph: Graph, arrived: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """For each step: its own time once the last of its operations had `arrived`."""
    since = np.hstack((graph.recorded.start, 0))
    np.maximum.at(since, graph.complete_step, arrived)
    return graph.recorded.end - lost - since[:-1]


def _call_costs(graph: Graph, how: Protocols, own_ns: np.ndarray, carries_bulk: np.ndarray) -> np.ndarray:
    """For each step. A wait costs the mean `own_ns` of its line, unless its bytes have the time."""
    kind, cost = graph.steps.kind, graph.recorded.end - graph.recorded.start
    cost[kind == POLL] = np.minimum(cost[kind == POLL], LONGEST_EMPTY_POLL_NS)
    rows = np.flatnonzero(kind == WAIT)
    into_shared_memory = (graph.role == SEND) & how.eager & ~graph.inter_node
    moves_bulk = (graph.awaits(graph.bulk & ~into_shared_memory) | carries_bulk)[rows]
    function = graph.evidence.calls.function[graph.steps.call[rows]]
    line = group_numbers(graph.steps.rank[rows], graph.steps.site[rows], function, moves_bulk)
    mean = (np.bincount(line, own_ns[rows]) / np.bincount(line))[line]
    cost[rows] = np.where(moves_bulk, np.clip(mean, 0, CALL_OVERHEAD_NS), mean)
    return cost


def _between(graph: Graph, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Flags the steps after each of `first`, up to and with its `last`."""
    opened, closed = (np.bincount(steps + 1, minlength=len(graph.steps) + 1) for steps in (first, last))
    return np.cumsum(opened - closed)[:-1] > 0


def first_guess(graph: Graph, measured: Measured, defaults: Defaults) -> Guess:
    how, times = protocols(graph, measured.eager_limits, defaults.eager_limit), graph.recorded
    remote = graph.inter_node & (graph.role != UNTIED)
    traced = links.routes(graph, links.traced_hosts(graph), remote)
    waited = waits(graph, times, how)
    lost = lost_ns(graph, how, waited)
    transfers = TransferTime(graph, times, how, waited, lost)
    transfer_ns = transfers.of_operations()

    group = group_numbers(graph.alike, graph.rank, how.unattended)
    copy_ns = np.where(
        remote, _socket_copies(graph, how, traced, defaults), _host_copies(graph, how, transfer_ns, group)
    )
    of_bulk, link_bound = links.bulk_rate(graph, traced, transfer_ns, copy_ns)
    within_host = _with_latency(graph, waited, traced, measured, "intra-node")
    network = _network(graph, waited, traced, measured, defaults, of_bulk, link_bound)
    queued = links.queued_ns(graph, traced, network.ns_per_byte)
    network = replace(network, burst_bytes=links.burst_bytes(graph, traced, waited, network, queued))

    arrived = waited.ready + _flight_ns(graph, how, traced, within_host, network, queued)
    kept = lost + unmodelled_wait_ns(graph, waited, lost)
    own_ns = _after_arrival_ns(graph, arrived, kept)
    if (behind_others := links.held_by_queue(graph, queued)).any():
        # A queue on the link set the length of these calls, so it says nothing of their cost.
        copied = graph.awaited(behind_others * traced.wire_bytes * graph.over_tcp)
        alone = CALL_OVERHEAD_NS + copied * defaults.socket_copy_ns_per_byte
        own_ns = np.where(graph.awaits(behind_others), np.minimum(times.end - times.start, alone), own_ns)

    deferred = (graph.deadline_step != NONE) & defaults.work_goes_on
    model = Model(
        within_host=within_host,
        network=network,
        host=traced.host,
        gap_ns=graph.steps.gap.astype(float),
        gap_progresses=_between(graph, graph.complete_step[deferred], graph.deadline_step[deferred]),
        cost_ns=np.maximum(_call_costs(graph, how, own_ns, transfers.carries_bulk()) + kept, 0),
        lost_ns=lost,
        after_step=graph.after["step"].to_numpy(),
        after_lag_ns=graph.after["lag"].to_numpy(float),
        protocols=how,
        on_network=remote,
        wire_bytes=traced.wire_bytes,
        rounds=traced.rounds,
        copy_ns=with_senders_copies(graph, how, copy_ns),
        copy_off_core=(how.unattended & ~remote) | graph.trace.arrays.operations.has("memory", *GPU_MEMORY),
        progresses=np.zeros(len(graph.role), bool),
        post_step=graph.post_step,
        awaited_in=np.where(deferred, NONE, graph.complete_step),
        awaited_before=np.where(deferred, graph.deadline_step, NONE),
    )
    return Guess(model, waited, lost, transfer_ns, group, link_bound)
