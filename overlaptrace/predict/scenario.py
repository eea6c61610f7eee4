"""What `predict` is asked to change, and the model that results."""

import math
from dataclasses import dataclass, replace

import numpy as np

from overlaptrace.analysis.thresholds import CALL_OVERHEAD_NS
from overlaptrace.errors import Inconclusive, OverlaptraceError
from overlaptrace.predict import sources
from overlaptrace.predict.graph import COLLECTIVE, UNTIED, Graph
from overlaptrace.predict.links import routes
from overlaptrace.predict.model import TCP_PAYLOAD, Link, Model
from overlaptrace.predict.steps import LOCAL, OPAQUE, POLL, WAIT
from overlaptrace.trace import NONE

PROGRESS = ("traced", "perfect", "offloaded")


@dataclass(frozen=True)
class Scenario:
    # "perfect": messages move during compute, copied by the rank's own core. "offloaded": by a spare one.
    progress: str = "traced"
    latency_seconds: float | None = None
    bits_per_second: float | None = None  # the link's line rate, each way
    ideal: bool = False  # communication takes no time at all; only the waits for peers remain

    def __post_init__(self) -> None:
        if self.progress not in PROGRESS:
            raise OverlaptraceError(f"progress must be one of {', '.join(PROGRESS)}, not {self.progress!r}")
        if self.latency_seconds is not None and not 0 <= self.latency_seconds <= 3600:
            raise OverlaptraceError("the latency must lie between 0 and an hour")
        if self.bits_per_second is not None and not self.bits_per_second >= 1:
            raise OverlaptraceError("the bandwidth must be at least 1 bit a second")
        if self.ideal and (self.changes_link or self.progress != "traced"):
            raise OverlaptraceError("an ideal network has no latency, bandwidth or progress to set; drop one")

    @property
    def changes_link(self) -> bool:
        return self.latency_seconds is not None or self.bits_per_second is not None


def payload_share(graph: Graph) -> float:
    return TCP_PAYLOAD if graph.over_tcp.any() else 1.0


def with_progress(graph: Graph, model: Model, operations: np.ndarray, offloaded: bool) -> Model:
    """`operations` flags those that move by themselves from now on."""
    model = replace(model, progresses=model.progresses | operations)
    if not offloaded:
        return model
    cost_ns = model.cost_ns.copy()
    posts = graph.post_step[operations & model.protocols.in_posts]
    posts = posts[graph.steps.kind[posts] == LOCAL]
    cost_ns[posts] = np.minimum(cost_ns[posts], CALL_OVERHEAD_NS)
    return replace(model, cost_ns=cost_ns, copy_off_core=model.copy_off_core | operations)


def ideal(graph: Graph, model: Model) -> Model:
    communicates = (graph.steps.call != NONE) & np.isin(graph.steps.kind, (LOCAL, WAIT, POLL))
    communicates |= np.hstack((graph.trace.device_work["last_arrival"] != NONE, False))[graph.steps.work]
    cost_ns = np.where(communicates, 0.0, model.cost_ns)
    # A window's synchronisation has no peers in the graph. The account knows how much of it was waiting.
    syncs = np.flatnonzero(graph.syncs_window & (graph.steps.kind == OPAQUE))
    cost_ns[syncs] = np.minimum(cost_ns[syncs], graph.waiting_ns(syncs, graph.steps.start[syncs]))
    return replace(
        model,
        within_host=Link(),
        network=Link(),
        cost_ns=cost_ns,
        copy_ns=np.zeros(len(graph.role)),
        progresses=np.ones(len(graph.role), bool),
    )


def _a_host_for_each_rank(graph: Graph, model: Model) -> Model:
    evidence, host = graph.evidence, np.arange(len(model.host))
    to_another = (evidence.operations.peer != graph.rank) | (graph.role == COLLECTIVE)
    on_network = to_another & (graph.role != UNTIED)
    apart = routes(graph, host, on_network)
    network = replace(model.within_host, buffer_bytes=math.inf, bandwidth_source=sources.ASSUMED)
    return replace(
        model,
        host=host,
        network=network,
        on_network=on_network,
        rounds=apart.rounds,
        wire_bytes=apart.wire_bytes,
    )


def applied(graph: Graph, model: Model, scenario: Scenario) -> Model:
    if scenario.ideal:
        return ideal(graph, model)
    if (scenario.changes_link or scenario.progress != "traced") and (graph.role == UNTIED).all():
        raise Inconclusive(
            "cannot predict: the trace's collectives are kernels, which show no link and need no progress. "
            "--ideal gives the run without their transfers."
        )
    if scenario.changes_link and not model.on_network.any():
        model = _a_host_for_each_rank(graph, model)
    network = model.network
    if scenario.latency_seconds is not None:
        network = replace(network, latency_ns=scenario.latency_seconds * 1e9, latency_source=sources.GIVEN)
    if scenario.bits_per_second is not None:
        ns_per_byte = 8e9 / scenario.bits_per_second / payload_share(graph)
        network = replace(network, ns_per_byte=ns_per_byte, bandwidth_source=sources.GIVEN)
    model = replace(model, network=network)
    if scenario.progress == "traced":
        return model
    return with_progress(graph, model, graph.role != UNTIED, scenario.progress == "offloaded")
