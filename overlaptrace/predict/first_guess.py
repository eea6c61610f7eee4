"""A model read straight off the trace, before any replay has corrected it for messages that share a core."""

import math
from dataclasses import dataclass, replace

import numpy as np

from overlaptrace.analysis.copies import GPU_MEMORY
from overlaptrace.predict import costs, sources
from overlaptrace.predict.graph import UNTIED, Graph
from overlaptrace.predict.latencies import own_latency_ns
from overlaptrace.predict.model import Link, Model
from overlaptrace.predict.priors import Priors
from overlaptrace.predict.protocols import like_operations, protocols
from overlaptrace.predict.rates import bulk_rate, small_message_rate
from overlaptrace.predict.releases import Releases, releases
from overlaptrace.predict.routes import Routes, routes, traced_hosts
from overlaptrace.predict.small_messages import burst_bytes
from overlaptrace.predict.sources import Measured
from overlaptrace.predict.stalls import stalls
from overlaptrace.predict.tails import Tails, tails
from overlaptrace.trace import NONE


@dataclass(frozen=True)
class Guess:
    model: Model
    tails: Tails
    stall_ns: np.ndarray  # for each step: time off the CPU that no peer explains, replayed like work
    group: np.ndarray  # for each operation: the same number where one cost for each byte serves
    link_bound: bool  # the ranks sat through bulk transfers between hosts, so those show the link's rate


def _with_latency(graph: Graph, released: Releases, traced: Routes, measured: Measured, scope: str) -> Link:
    if scope in measured.latency_ns:
        return Link(measured.latency_ns[scope], latency_source=measured.source)
    own = own_latency_ns(graph, released, traced, remote=scope == "inter-node")
    return Link(own or 0.0, latency_source=sources.ASSUMED if own is None else sources.OWN_MESSAGES)


def _network(
    graph: Graph, released: Releases, traced: Routes, measured: Measured, priors: Priors, of_bulk: float
) -> Link:
    """`of_bulk` is the time of a byte that the bulk transfers show, or 0."""
    link = _with_latency(graph, released, traced, measured, "inter-node")
    over_tcp = (graph.evidence.movement.through_kernel & traced.on_network).any()
    link = replace(link, buffer_bytes=priors.buffer_bytes if over_tcp else math.inf)
    if "inter-node" in measured.ns_per_byte:
        ns_per_byte, source = measured.ns_per_byte["inter-node"], measured.source
    else:
        copy_ns_per_byte = priors.socket_copy_ns_per_byte * over_tcp
        ns_per_byte = of_bulk or small_message_rate(
            graph, traced, released, link.latency_ns, copy_ns_per_byte
        )
        source = sources.OWN_MESSAGES if ns_per_byte else sources.ASSUMED
    link = replace(link, ns_per_byte=ns_per_byte, bandwidth_source=source)
    return replace(link, burst_bytes=burst_bytes(graph, traced, released, link))


def _between(graph: Graph, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Flags the steps after each of `first`, up to and with its `last`."""
    opened, closed = (np.bincount(steps + 1, minlength=len(graph.steps) + 1) for steps in (first, last))
    return np.cumsum(opened - closed)[:-1] > 0


def first_guess(graph: Graph, measured: Measured, priors: Priors) -> Guess:
    evidence, how = graph.evidence, protocols(graph, measured.eager_limits, priors.eager_limit)
    remote = evidence.life.inter_node & (graph.role != UNTIED)
    traced = routes(graph, traced_hosts(graph), remote)
    released = releases(graph, graph.recorded, how.eager, how.needs_attention)
    stall_ns = stalls(graph, released)
    seen = tails(graph, graph.recorded, how, stall_ns)

    group = like_operations(graph, np.arange(len(graph.role)), evidence.column("rank"), how.unattended)
    copy_ns = np.where(
        remote, costs.socket_copies(graph, how, traced, priors), costs.host_copies(graph, how, seen, group)
    )
    bulk = bulk_rate(graph, traced, seen, copy_ns)
    network = _network(graph, released, traced, measured, priors, bulk.ns_per_byte)
    within_host = _with_latency(graph, released, traced, measured, "intra-node")
    flight_ns = costs.flight_ns(graph, how, traced, within_host, network)
    queue_bound_ns = costs.queue_bound_ns(graph, traced, network, priors)

    deferred = (graph.deadline_step != NONE) & priors.work_goes_on
    on_gpu = evidence.trace.operations["memory"].isin(GPU_MEMORY).to_numpy()
    model = Model(
        within_host=within_host,
        network=network,
        host=traced.host,
        gap_ns=graph.column("gap").astype(float),
        gap_progresses=_between(graph, graph.complete_step[deferred], graph.deadline_step[deferred]),
        cost_ns=costs.call_costs(graph, how, seen, flight_ns, queue_bound_ns, stall_ns),
        after_step=graph.after["step"].to_numpy(),
        after_lag_ns=graph.after["lag"].to_numpy(float),
        protocols=how,
        on_network=remote,
        wire_bytes=traced.wire_bytes,
        rounds=traced.rounds,
        copy_ns=costs.with_senders_copies(graph, how, copy_ns),
        copy_off_core=(how.unattended & ~remote) | on_gpu,
        progresses=np.zeros(len(graph.role), bool),
        post_step=graph.post_step,
        awaited_in=np.where(deferred, NONE, graph.complete_step),
        awaited_before=np.where(deferred, graph.deadline_step, NONE),
    )
    return Guess(model, seen, stall_ns, group, bulk.link_bound)
