"""What a replay adds to a report: the critical path, the efficiencies, and what each fix would gain."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.analysis.findings import file_io
from overlaptrace.analysis.results import Analysis, Finding
from overlaptrace.errors import Inconclusive
from overlaptrace.predict.baseline import Baseline, baseline, refusal
from overlaptrace.predict.critical_path import CriticalPath, critical_path
from overlaptrace.predict.efficiency import Efficiency, efficiency
from overlaptrace.predict.fixes import fix_for, involved
from overlaptrace.predict.sample import Sample
from overlaptrace.predict.scenario import ideal, with_progress

# With a larger error in the unchanged replay, a gain would be a guess.
LARGEST_ERROR = 0.1


@dataclass(frozen=True)
class Gain:
    """How much sooner the run would end, at most. A finding's cost, by contrast, is summed over its ranks."""

    seconds: float
    share: float  # of the run
    assumes: str  # completes "if ..."
    # The same, if a spare core made the copies. None where the fix moves no copies.
    spare_core_seconds: float | None = None
    spare_core_share: float | None = None


@dataclass(frozen=True, eq=False)
class Outlook:
    critical_path: CriticalPath | None = None
    efficiency: Efficiency | None = None
    gains: tuple[Gain | None, ...] = ()  # one for each of Analysis.findings, or none at all
    note: str = ""  # why something is missing, or comes from a sample

    def gain(self, number: int) -> Gain | None:
        return self.gains[number] if self.gains else None


def _cost_in_sample(base: Baseline, finding: Finding) -> float:
    """What the sample says that the finding costs in the whole run."""
    if not base.sample or finding.kind == file_io.RULE.kind:
        return finding.seconds * 1e9
    post, complete = (
        base.graph.evidence.column(name)[finding.costs_ns.index] for name in ("post_ns", "complete_ns")
    )
    lost_ns = finding.costs_ns.to_numpy()
    # A cost that began before its stretch cannot be mended in the replay.
    is_held = base.sample.holds(np.maximum(post, complete - lost_ns.astype(np.int64)), complete)
    return float(np.dot(is_held, base.sample.stands_for(complete - lost_ns, complete)))


def _gain(base: Baseline, finding: Finding) -> Gain | None:
    fix, graph, cost_ns = fix_for(finding), base.graph, _cost_in_sample(base, finding)
    flags = involved(graph, finding)
    untied = len(finding.costs_ns) and not flags.any()
    if fix is None or untied or not cost_ns or (model := fix.mend(graph, base.fitted.model, finding)) is None:
        return None
    models = [model]
    if fix.moves_copies and (flags & graph.bulk).any():
        models.append(with_progress(graph, model, flags, offloaded=True))
    try:
        gains = [max(base.replayed_ns - base.length_ns(mended), 0.0) for mended in models]
    except Inconclusive:  # the program, mended in this way, would deadlock
        return None
    # The cost is known for the whole run, so only the gain for each second of it comes from a sample.
    gains = [min(ns * finding.seconds * 1e9 / cost_ns, base.replayed_ns) for ns in gains]
    figures = [figure for ns in gains for figure in (ns * 1e-9, ns / base.replayed_ns)]
    return Gain(figures[0], figures[1], fix.assumes, *figures[2:])


def full_outlook(analysis: Analysis, base: Baseline) -> Outlook:
    graph, model = base.graph, base.fitted.model
    path = critical_path(graph, base.fitted, analysis, base.sample)
    ideal_ns = base.length_ns(ideal(graph, model))
    ratios = efficiency(analysis, len(graph.first), ideal_ns, base.measured_ns)
    of_sample = f"critical path and the efficiencies come from {base.sample}."
    if abs(base.error) > LARGEST_ERROR:
        poor = f"No gains are predicted: a replay with nothing changed is off by {base.error:+.0%}."
        notes = [poor] * bool(analysis.findings) + [f"The {of_sample}"] * bool(base.sample)
        return Outlook(path, ratios, note=" ".join(notes))
    note = f"The gains, the {of_sample}" * bool(base.sample)
    return Outlook(path, ratios, tuple(_gain(base, finding) for finding in analysis.findings), note)


def report_outlook(analysis: Analysis, sample: Sample | None = None) -> Outlook:
    """It says nothing of a trace whose gaps the report names anyway."""
    if refusal(analysis.trace):
        return Outlook()
    try:
        return full_outlook(analysis, baseline(analysis, sample))
    except Inconclusive as error:
        return Outlook(note=f"No gains are given; {error}" * bool(analysis.findings))
