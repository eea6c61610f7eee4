"""The length of a run under a scenario, with a range."""

from dataclasses import dataclass

from overlaptrace.predict import sources
from overlaptrace.predict.assumptions import assumptions
from overlaptrace.predict.baseline import Baseline
from overlaptrace.predict.extremes import extremes
from overlaptrace.predict.model import Link, Model
from overlaptrace.predict.scenario import Scenario, applied, payload_share
from overlaptrace.trace import NONE


@dataclass(frozen=True)
class LinkModel:
    """Each source is "calibration", "probe", "wire", "trace", "given" or "assumed"."""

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
    selection: str | None = None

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
        per_byte = model.copy_ns[copied].sum() / max(graph.evidence.lifetimes.size[copied].sum(), 1)
        links.append(described("intra-node", model.within_host, per_byte, sources.OWN_MESSAGES))
    if model.on_network.any():
        link = model.network
        links.append(
            described("inter-node", link, link.ns_per_byte * payload_share(graph), link.bandwidth_source)
        )
    return tuple(links)


def predict(base: Baseline, scenario: Scenario) -> Prediction:
    model = applied(base.graph, base.fitted.model, scenario)
    changed = scenario != Scenario()
    predicted = base.length_ns(model) if changed else base.replayed_ns
    ends = [base.length_ns(end) for end in extremes(base, scenario)] if changed else []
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
        selection=base.graph.trace.selection
        or ("the kept part of the run" if base.graph.trace.left_out else None),
    )
