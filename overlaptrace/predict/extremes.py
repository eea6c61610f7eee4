"""The two ends of a prediction's range: the scenario again, with all unknowns at their best and worst."""

from dataclasses import replace

import numpy as np

from overlaptrace.analysis.thresholds import LARGE_BYTES
from overlaptrace.predict.baseline import Baseline
from overlaptrace.predict.fit import fit
from overlaptrace.predict.graph import COLLECTIVE, SEND, Graph
from overlaptrace.predict.model import HOPEFUL, WARY, Defaults, Model
from overlaptrace.predict.scenario import Scenario, applied
from overlaptrace.trace import NONE

# A new link's bytes take up to this share more or less time than its line rate says.
RATE_DOUBT = 0.05
# A copy during compute shares the caches with it, which moves its time by up to this factor either way.
CACHE_FACTOR = 1.25
# A collective may go up its tree and down again, and a bulk one may make a rendezvous at each level.
MOST_LATENCIES_A_ROUND, MOST_LATENCIES_A_BULK_ROUND = 2, 6


def _defaults_matter(base: Baseline, scenario: Scenario) -> bool:
    graph, size = base.graph, base.graph.size
    may_be_eager = (graph.role == SEND) & (size > WARY.eager_limit) & (size <= HOPEFUL.eager_limit)
    return bool(
        (graph.bulk & base.fitted.model.on_network).any()
        or (graph.deadline_step != NONE).any()
        or (scenario.changes_link and may_be_eager.any())
    )


def _with_more_rounds(graph: Graph, model: Model, traced_latency_ns: float) -> Model:
    """Only the change of latency is paid more often: the calls' costs hold what the run paid."""
    if not model.network.latency_ns:
        return model
    more = np.where(graph.bulk, MOST_LATENCIES_A_BULK_ROUND, MOST_LATENCIES_A_ROUND) - 1
    factor = np.maximum(1 + more * (1 - traced_latency_ns / model.network.latency_ns), 0)
    return replace(
        model, rounds=model.rounds * np.where((graph.role == COLLECTIVE) & model.on_network, factor, 1)
    )


def _with_idle_joins(graph: Graph, model: Model) -> Model:
    """A thread that went on just after another's call did nothing but wait for it."""
    step, earlier, held = (graph.after[name].to_numpy() for name in ("step", "earlier", "held"))
    on_thread = graph.steps.work == NONE
    gap_ns = model.gap_ns.copy()
    recorded = graph.steps.joining[step] > 0
    gap_ns[step[held & ~recorded & on_thread[step] & on_thread[earlier]]] = 0
    return replace(model, gap_ns=gap_ns)


def extremes(base: Baseline, scenario: Scenario) -> tuple[Model, ...]:
    graph, traced = base.graph, base.fitted.model
    if scenario.ideal:
        return (_with_idle_joins(graph, applied(graph, traced, scenario)),) if len(graph.after) else ()

    def end(defaults: Defaults, rate_factor: float, cache_factor: float) -> Model:
        model = fit(graph, base.measured, defaults).model if _defaults_matter(base, scenario) else traced
        model = applied(graph, model, scenario)
        if scenario.bits_per_second is not None:
            model = replace(model, wire_bytes=model.wire_bytes * rate_factor)
        if scenario.progress != "traced":
            model = replace(model, copy_ns=model.copy_ns * cache_factor)
        return model

    hopeful, wary = end(HOPEFUL, 1 - RATE_DOUBT, 1 / CACHE_FACTOR), end(WARY, 1 + RATE_DOUBT, CACHE_FACTOR)
    if scenario.latency_seconds is not None:
        link = traced.network if traced.on_network.any() else traced.within_host
        wary = _with_more_rounds(graph, wary, link.latency_ns)
    if scenario.bits_per_second is not None and traced.on_network.any() and not traced.network.ns_per_byte:
        # Small messages already take the traced link's unknown time, and may take no more than that.
        hopeful = replace(hopeful, network=replace(hopeful.network, burst_bytes=LARGE_BYTES))
    return _with_idle_joins(graph, hopeful), wary
