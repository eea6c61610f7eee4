"""The length of a run under a scenario, with a range."""

import math
from dataclasses import dataclass, replace

from overlaptrace.predict import sources
from overlaptrace.predict.assumptions import assumptions
from overlaptrace.predict.baseline import Baseline
from overlaptrace.predict.first_guess import Priors
from overlaptrace.predict.fit import fit
from overlaptrace.predict.model import Link, Model
from overlaptrace.predict.scenario import Scenario, applied, payload_share
from overlaptrace.trace import NONE

# The two ends of the range: what the trace does not show, and a factor on the time of a link that changes.
_USUAL = Priors()
HOPEFUL = Priors(_USUAL.buffer_bytes * 1.5, _USUAL.socket_copy_ns_per_byte / 2), 0.95
WARY = Priors(_USUAL.buffer_bytes / 2, _USUAL.socket_copy_ns_per_byte * 2, work_goes_on=False), 1.05
# A copy during compute shares the caches with it, which moves its time by up to this factor either way.
CACHE_FACTOR = 1.25


@dataclass(frozen=True)
class LinkModel:
    """Each source is "calibration", "probe", "trace", "given" or "assumed"."""

    scope: str
    latency_seconds: float
    latency_source: str
    bits_per_second: float | None  # None: as fast as the ranks copy
    bandwidth_source: str


@dataclass(frozen=True)
class Prediction:
    scenario: Scenario
    measured_seconds: float
    replayed_seconds: float  # with nothing changed
    predicted_seconds: float
    low_seconds: float
    high_seconds: float
    traced_links: tuple[LinkModel, ...]
    predicted_links: tuple[LinkModel, ...]
    assumptions: tuple[str, ...]

    @property
    def gain_seconds(self) -> float:
        """Between two replays, so that the model's own error drops out. Negative for a loss."""
        return self.replayed_seconds - self.predicted_seconds


def _links(base: Baseline, model: Model) -> tuple[LinkModel, ...]:
    def described(scope: str, link: Link, ns_per_byte: float, source: str) -> LinkModel:
        rate = 8e9 / ns_per_byte if ns_per_byte else None
        return LinkModel(
            scope, link.latency_ns * 1e-9, link.latency_source, rate, source if rate else sources.ASSUMED
        )

    graph, links = base.graph, []
    if ((graph.needs != NONE) & ~model.on_network).any():
        copied = graph.bulk & ~model.on_network & (model.copy_ns > 0)
        per_byte = model.copy_ns[copied].sum() / max(graph.evidence.life.size[copied].sum(), 1)
        links.append(described("intra-node", model.within_host, per_byte, sources.OWN_MESSAGES))
    if model.on_network.any():
        link = model.network
        links.append(
            described("inter-node", link, link.ns_per_byte * payload_share(graph), link.bandwidth_source)
        )
    return tuple(links)


def _end_of_range(base: Baseline, scenario: Scenario, priors: Priors, link_factor: float) -> float:
    graph = base.graph
    priors_matter = (graph.bulk & base.fitted.model.on_network).any() or (graph.deadline_step != NONE).any()
    model = applied(
        graph, (fit(graph, base.measured, priors) if priors_matter else base.fitted).model, scenario
    )
    if scenario.bits_per_second is not None:
        model = replace(model, wire_bytes=model.wire_bytes * link_factor)
    if scenario.progress != "traced":
        model = replace(model, copy_ns=model.copy_ns * CACHE_FACTOR ** math.copysign(1, link_factor - 1))
    return base.length_ns(model)


def predict(base: Baseline, scenario: Scenario) -> Prediction:
    model = applied(base.graph, base.fitted.model, scenario)
    changed = scenario != Scenario()
    predicted = base.length_ns(model) if changed else base.replayed_ns
    ends = [_end_of_range(base, scenario, *end) for end in (HOPEFUL, WARY) if changed and not scenario.ideal]
    error = abs(base.replayed_ns - base.measured_ns) * max(predicted / base.replayed_ns, 1)
    return Prediction(
        scenario=scenario,
        measured_seconds=base.measured_ns * 1e-9,
        replayed_seconds=base.replayed_ns * 1e-9,
        predicted_seconds=predicted * 1e-9,
        low_seconds=max(min([predicted, *ends]) - error, 0) * 1e-9,
        high_seconds=(max([predicted, *ends]) + error) * 1e-9,
        traced_links=_links(base, base.fitted.model),
        predicted_links=() if scenario.ideal else _links(base, model),
        assumptions=assumptions(base, scenario),
    )
