"""What a replay adds to a report: the critical path, the efficiencies, and what each fix would gain."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from overlaptrace.analysis.in_full import Analysis
from overlaptrace.analysis.recorder_overhead import recorder_overhead
from overlaptrace.analysis.results import Finding
from overlaptrace.errors import Inconclusive
from overlaptrace.predict.baseline import Baseline, baseline, refusal
from overlaptrace.predict.consequences import NOTABLE_SHARE, Consequence, may_cause, may_follow, share_removed
from overlaptrace.predict.critical_path import CriticalPath, critical_path
from overlaptrace.predict.efficiency import Efficiency, efficiency
from overlaptrace.predict.fixes import fix_for
from overlaptrace.predict.model import Model
from overlaptrace.predict.replay import replay
from overlaptrace.predict.sample import Sample
from overlaptrace.predict.savings import involved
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
    is_ceiling: bool = field(default=True, kw_only=True)


@dataclass(frozen=True, eq=False)
class Outlook:
    critical_path: CriticalPath | None = None
    efficiency: Efficiency | None = None
    gains: tuple[Gain | None, ...] = ()  # one for each of Analysis.findings, or none at all
    note: str = ""  # why something is missing, or comes from a sample
    consequences: tuple[Consequence, ...] = ()  # until ordering.by_gain has acted on them

    def gain(self, number: int) -> Gain | None:
        return self.gains[number] if self.gains else None


def _cost_in_sample(base: Baseline, finding: Finding) -> float:
    """What the sample says that the finding costs in the whole run."""
    if not base.sample:
        return finding.seconds * 1e9
    evidence, of_calls = base.graph.evidence, finding.costs_ns.empty
    costs, ends = finding.costs_ns, evidence.operations.complete_ns
    if len(finding.kernel_costs_ns):
        costs, ends = finding.kernel_costs_ns, evidence.arrays.device_work.end_ns
    elif of_calls:
        costs, ends = finding.call_costs_ns, evidence.calls.end_ns
    rows, lost_ns = costs.index.to_numpy(np.int64), costs.to_numpy()
    complete = ends[rows]
    began = complete - lost_ns.astype(np.int64)
    # A cost that began before its stretch cannot be mended in the replay.
    is_held = base.sample.holds(
        began if of_calls else np.maximum(evidence.operations.post_ns[rows], began), complete
    )
    return float(np.dot(is_held, base.sample.stands_for(complete - lost_ns, complete)))


def _of_whole_run(before_ns: float, after_ns: float, scale: float) -> float:
    """The cost is known for the whole run, so only the gain for each second of it comes from a sample.

    `scale` is that cost over the sample's. What is left of the run changes by no more than that either.
    """
    gain_ns = max(before_ns - after_ns, 0.0)
    return float(np.median([gain_ns, gain_ns * scale, before_ns - (before_ns - gain_ns) / scale]))


def _recording_ns(base: Baseline, mended: Model) -> float:
    """What it cost a rank to record the calls that a fix removes. An untraced run cannot gain that."""
    overhead = recorder_overhead(base.graph.trace.ranks)
    gone = np.mean(2 * mended.cost_ns < base.fitted.model.cost_ns)
    return float(min(overhead.share, 0.5) * gone * base.replayed_ns) if overhead else 0.0


def _gain(
    base: Baseline, finding: Finding, others: Sequence[Finding]
) -> tuple[Gain | None, dict[int, float]]:
    """And the share that the fix removes of the others' waiting, by their positions."""
    fix, graph, cost_ns = fix_for(finding), base.graph, _cost_in_sample(base, finding)
    flags = involved(graph, finding)
    untied = len(finding.costs_ns) and not flags.any()
    if not fix or (untied and fix.needs_peers) or not cost_ns:
        return None, {}
    if (model := fix.mend(graph, base.fitted.model, finding)) is None:
        return None, {}
    try:
        lengths = [base.stopwatch.length_ns(times := replay(graph, model))]
        if fix.moves_copies and (flags & graph.bulk).any():
            lengths.append(base.length_ns(with_progress(graph, model, flags, offloaded=True)))
    except Inconclusive:  # the program, mended in this way, would deadlock
        return None, {}
    recording_ns = _recording_ns(base, model) * fix.removes_calls
    gains = [_of_whole_run(base.replayed_ns, ns, finding.seconds * 1e9 / cost_ns) for ns in lengths]
    most_ns = finding.seconds * 1e9 if fix.within_cost else base.replayed_ns
    gains = [min(ns - min(recording_ns, ns / 2), most_ns) for ns in gains]
    figures = [
        figure for ns in gains for figure in (ns * 1e-9, min(ns / (base.replayed_ns - recording_ns), 1))
    ]
    gone = {
        number: share_removed(base, other, finding, model, times)
        for number, other in enumerate(others if may_cause(finding) else ())
        if may_follow(other)
    }
    return Gain(figures[0], figures[1], fix.assumes, *figures[2:], is_ceiling=fix.is_ceiling), gone


def _gains(
    base: Baseline, findings: Sequence[Finding]
) -> tuple[tuple[Gain | None, ...], tuple[Consequence, ...]]:
    tried = [_gain(base, finding, findings) for finding in findings]
    gained = [gain.share if gain else 0.0 for gain, _ in tried]
    consequences = (
        Consequence(waiting, cause, share)
        for cause, (_, gone) in enumerate(tried)
        for waiting, share in gone.items()
        # Waiting that only moves to another line is gone too, but then next to nothing is gained.
        if share >= NOTABLE_SHARE and 2 * gained[cause] >= gained[waiting]
    )
    return tuple(gain for gain, _ in tried), tuple(sorted(consequences, key=lambda own: gained[own.cause]))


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
    gains, consequences = _gains(base, analysis.findings)
    return Outlook(path, ratios, gains, note, consequences)


def report_outlook(analysis: Analysis, sample: Sample | None = None) -> Outlook:
    """It says nothing of a trace whose gaps the report names anyway."""
    if reason := refusal(trace := analysis.trace):
        is_unsaid = bool(trace.imported_from and analysis.findings and trace.complete)
        return Outlook(note=f"No gains or critical path are given: {reason}" * is_unsaid)
    try:
        return full_outlook(analysis, baseline(analysis, sample))
    except Inconclusive as error:
        return Outlook(note=f"No gains are given; {error}" * bool(analysis.findings))
