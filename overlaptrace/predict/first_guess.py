"""A model read straight off the trace, before any replay has corrected it for messages that share a core."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.copies import GPU_MEMORY
from overlaptrace.analysis.exposure import CALL_OVERHEAD_NS
from overlaptrace.analysis.intervals import Intervals
from overlaptrace.predict import sources
from overlaptrace.predict.graph import COLLECTIVE, RECEIVE, SEND, UNTIED, Graph
from overlaptrace.predict.model import Link, Model
from overlaptrace.predict.protocols import Protocols, like_operations, protocols
from overlaptrace.predict.releases import Releases, releases
from overlaptrace.predict.sources import Measured
from overlaptrace.predict.stalls import stalls
from overlaptrace.predict.steps import LOCAL, POLL, WAIT
from overlaptrace.predict.tails import Tails, tails, takes_bulk
from overlaptrace.trace import NONE

# A poll that takes longer than this is moving data, or spinning.
LONGEST_EMPTY_POLL_NS = 5000
# Transfers that take this many times as long as their copies were held up by the link.
LINK_BOUND = 2.5
# Latency is what the quickest messages take; what cold caches add to others is the cost of their calls.
# Between hosts the very quickest are those that the clocks' error flatters.
QUICKEST = {False: 0.0, True: 0.2}
LONGEST_HOST_LATENCY_NS = 5000


@dataclass(frozen=True)
class Priors:
    """What a trace seldom shows. The middle values are those of Linux's TCP at its default settings."""

    buffer_bytes: float = 3 << 20
    socket_copy_ns_per_byte: float = 0.4
    # Whether the work after a successful Test, up to the next MPI call, could have gone on without the data.
    work_goes_on: bool = True


@dataclass(frozen=True)
class Guess:
    model: Model
    tails: Tails
    stall_ns: np.ndarray  # for each step: time off the CPU that no peer explains, replayed like work
    group: np.ndarray  # for each operation: the same number where one cost for each byte serves
    link_bound: bool  # the ranks sat through transfers between hosts, so those show the link's rate


def _hosts(graph: Graph) -> np.ndarray:
    """A rank on an unknown host has it to itself."""
    known = np.full(int(graph.trace.ranks["rank"].max()) + 1, NONE)
    numbers = graph.trace.host_numbers[: len(known)]
    known[: len(numbers)] = numbers
    return np.where(known != NONE, known, len(known) + np.arange(len(known)))


def collective_shape(graph: Graph, host: np.ndarray, on_network: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each operation's rounds of latency, and its bytes on the link, which a host's ranks may share."""
    evidence = graph.evidence
    rounds, wire_bytes = np.ones(len(graph.role)), evidence.movement.volume.astype(float)
    rows = np.flatnonzero(graph.role == COLLECTIVE)
    number, rank = evidence.column("collective")[rows], evidence.column("rank")[rows]
    party = pd.Series(np.where(on_network[rows], host[rank], rank))
    rounds[rows] = np.ceil(np.log2(party.groupby(number).transform("nunique").to_numpy(float)))
    function = evidence.trace.operations["function"].iloc[rows].astype(str)
    own_data = function.str.contains("alltoall|scatter|_i?gather", case=False).to_numpy(bool)
    wire_bytes[rows] /= np.where(own_data, 1, party.groupby([number, party]).transform("size"))
    return rounds, wire_bytes


def _own_latency(graph: Graph, released: Releases, rounds: np.ndarray, remote: bool) -> float | None:
    """How much later than its send a small message is received, less what a receive costs in any case."""
    times, life = graph.recorded, graph.evidence.life
    step = np.flatnonzero((graph.column("kind") == WAIT) & (released.last_operation != NONE))
    last = released.last_operation[step]
    awaits_bulk = graph.awaits(graph.bulk)[step]
    tail, waited = (times.end - released.tail_start)[step], released.ready[last] >= times.start[step]
    usable = ~awaits_bulk & (life.inter_node[last] == remote) & (rounds[last] > 0)
    usable &= (graph.evidence.column("peer") != graph.evidence.column("rank"))[last] | (
        graph.role[last] == COLLECTIVE
    )
    for role in (RECEIVE, COLLECTIVE):
        own = usable & (graph.role[last] == role)
        if (own & waited).any():
            flight = float(np.quantile((tail / np.maximum(rounds[last], 1))[own & waited], QUICKEST[remote]))
            long_there = own & (released.ready[last] + flight <= times.start[step]) & (role == RECEIVE)
            cost = np.median(tail[long_there]) if long_there.any() else min(CALL_OVERHEAD_NS, flight / 2)
            return float(np.clip(flight - cost, 0, math.inf if remote else LONGEST_HOST_LATENCY_NS))
    return None


def _latency(graph: Graph, released: Releases, rounds: np.ndarray, measured: Measured, scope: str) -> Link:
    if scope in measured.latency_ns:
        return Link(measured.latency_ns[scope], latency_source=measured.source)
    own = _own_latency(graph, released, rounds, scope == "inter-node")
    return Link(own or 0.0, latency_source=sources.ASSUMED if own is None else sources.OWN_MESSAGES)


def _slowest_possible(graph: Graph, rows: np.ndarray, host: np.ndarray, wire_bytes: np.ndarray) -> float:
    """Nanoseconds a byte, if each link was busy whenever it had anything to carry."""
    evidence, times = graph.evidence, graph.recorded
    begin = times.start[graph.post_step[np.where(graph.role[rows] == RECEIVE, graph.needs[rows], rows)]]
    first = times.start.min()
    apart = host[evidence.column("rank")[rows]] * int(times.end.max() - first + 1) - int(first)
    end = times.end[graph.complete_step[rows]]
    busy = Intervals.union(apart + begin.astype(np.int64), apart + end.astype(np.int64))
    return busy.total / max(wire_bytes[rows].sum(), 1)


def _call_costs(
    graph: Graph, seen: Tails, how: Protocols, delay_ns: np.ndarray, stall_ns: np.ndarray
) -> np.ndarray:
    """A wait costs the mean of its line. Where it moves bulk data, the bytes have the time instead."""
    times, kind, released = graph.recorded, graph.column("kind"), seen.released
    arrival = np.full(len(kind) + 1, -np.inf)
    np.maximum.at(arrival, graph.complete_step, released.ready + delay_ns)
    tail = times.end - stall_ns - np.maximum(times.start, arrival[:-1])
    into_shared_memory = (graph.role == SEND) & how.eager & ~graph.evidence.life.inter_node
    driven = graph.awaits(graph.bulk & ~into_shared_memory) | seen.carries_bulk
    function = np.r_[graph.trace.calls["function"].cat.codes.to_numpy(), NONE][graph.column("call")]
    line = [graph.column("rank"), graph.column("site"), function, kind, driven]
    mean = np.maximum(pd.Series(tail).groupby(line).transform("mean").to_numpy(), 0)
    length = times.end - times.start
    return np.select(
        [kind == WAIT, kind == POLL],
        [
            np.where(driven, np.minimum(mean, CALL_OVERHEAD_NS), mean) + stall_ns,
            np.minimum(length, LONGEST_EMPTY_POLL_NS),
        ],
        length,
    )


def _socket_copies(graph: Graph, how: Protocols, wire_bytes: np.ndarray, priors: Priors) -> np.ndarray:
    evidence = graph.evidence
    # What a post wrote into the socket is in the post's own time.
    in_post = (graph.role == SEND) & how.eager & (graph.column("kind")[graph.post_step] == LOCAL)
    copied = np.maximum(wire_bytes - in_post * priors.buffer_bytes, 0) * np.where(
        graph.role == COLLECTIVE, 2, 1
    )
    return copied * priors.socket_copy_ns_per_byte * (evidence.movement.through_kernel & graph.bulk)


def _host_copies(graph: Graph, how: Protocols, seen: Tails, group: np.ndarray) -> np.ndarray:
    evidence = graph.evidence
    size = evidence.life.size * (takes_bulk(graph) & ~how.in_posts)
    rate = np.bincount(group, seen.paid_ns * (size > 0)) / np.maximum(np.bincount(group, size), 1)
    posts = evidence.movement.paid_in_posts_ns * (graph.role == RECEIVE)
    return np.where(how.in_posts, posts, size * rate[group])


def with_senders_copies(graph: Graph, how: Protocols, copy_ns: np.ndarray) -> np.ndarray:
    """On one host, a sender that must be there copies in while the receiver copies out."""
    takes_part = (graph.role == SEND) & how.needs_sender & ~how.eager & ~graph.evidence.life.inter_node
    return np.where(takes_part, copy_ns[np.maximum(graph.needs, 0)], copy_ns)


def progress_until(graph: Graph, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Flags the steps after each of `first`, up to and with its `last`."""
    count = len(graph.steps) + 1
    return (
        np.cumsum(np.bincount(first + 1, minlength=count) - np.bincount(last + 1, minlength=count))[:-1] > 0
    )


def first_guess(graph: Graph, measured: Measured, priors: Priors) -> Guess:
    evidence, how = graph.evidence, protocols(graph, measured.eager_limits)
    remote, host = evidence.life.inter_node & (graph.role != UNTIED), _hosts(graph)
    rounds, wire_bytes = collective_shape(graph, host, remote)
    released = releases(graph, graph.recorded, how.eager, how.needs_attention)
    stall_ns = stalls(graph, released)
    seen = tails(graph, graph.recorded, how, stall_ns)
    everyone = np.arange(len(graph.role))
    group = like_operations(graph, everyone, evidence.column("rank"), how.unattended)
    copy_ns = np.where(
        remote, _socket_copies(graph, how, wire_bytes, priors), _host_copies(graph, how, seen, group)
    )

    crossing = np.flatnonzero(takes_bulk(graph) & remote)
    polled = graph.deadline_step != NONE
    paid = seen.paid_ns[crossing].sum()
    polled_mostly = 2 * wire_bytes[crossing][polled[crossing]].sum() > wire_bytes[crossing].sum()
    in_calls = CALL_OVERHEAD_NS * len(crossing) + copy_ns[crossing].sum()
    link_bound = bool(paid > LINK_BOUND * in_calls) and not polled_mostly
    slowest = _slowest_possible(graph, crossing, host, wire_bytes) if len(crossing) else 0.0
    if "inter-node" in measured.ns_per_byte:
        ns_per_byte, source = measured.ns_per_byte["inter-node"], measured.source
    elif link_bound or polled_mostly:
        ns_per_byte = slowest if polled_mostly else min(paid / wire_bytes[crossing].sum(), slowest)
        source = sources.OWN_MESSAGES
    else:
        ns_per_byte, source = 0.0, sources.ASSUMED
    latency = _latency(graph, released, rounds, measured, "inter-node")
    buffer_bytes = priors.buffer_bytes if (evidence.movement.through_kernel & remote).any() else math.inf
    network = Link(latency.latency_ns, ns_per_byte, buffer_bytes, latency.latency_source, source)
    within_host = _latency(graph, released, rounds, measured, "intra-node")

    handshakes = np.where(how.eager | (graph.role == COLLECTIVE), 1, np.where(graph.role == SEND, 1, 2))
    delay_ns = np.where(remote, network.latency_ns, within_host.latency_ns) * rounds * handshakes
    delay_ns += remote * wire_bytes * ns_per_byte
    deferred = polled & priors.work_goes_on
    on_gpu = evidence.trace.operations["memory"].isin(GPU_MEMORY).to_numpy()
    model = Model(
        within_host=within_host,
        network=network,
        host=host,
        gap_ns=graph.column("gap").astype(float),
        gap_progresses=progress_until(graph, graph.complete_step[deferred], graph.deadline_step[deferred]),
        cost_ns=_call_costs(graph, seen, how, delay_ns, stall_ns),
        after_kept=np.ones(len(graph.after), bool),
        protocols=how,
        on_network=remote,
        wire_bytes=wire_bytes,
        rounds=rounds,
        copy_ns=with_senders_copies(graph, how, copy_ns),
        copy_off_core=(how.unattended & ~remote) | on_gpu,
        progresses=np.zeros(len(graph.role), bool),
        post_step=graph.post_step,
        awaited_in=np.where(deferred, NONE, graph.complete_step),
        awaited_before=np.where(deferred, graph.deadline_step, NONE),
    )
    return Guess(model, seen, stall_ns, group, link_bound)
