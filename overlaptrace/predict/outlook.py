"""What a replay adds to a report: the critical path, the efficiencies, and what each fix would gain."""

from collections.abc import Callable
from dataclasses import dataclass

from overlaptrace.analysis.results import Analysis, Finding, Summary
from overlaptrace.errors import Inconclusive
from overlaptrace.predict.baseline import Baseline, prepare, refusal
from overlaptrace.predict.critical_path import CriticalPath, critical_path
from overlaptrace.predict.efficiency import Efficiency, efficiency
from overlaptrace.predict.fixes import fix_for, involved
from overlaptrace.predict.scenario import ideal, with_progress

# A report replays traces of up to this many calls, a run of folded polls counting as one.
MOST_CALLS_IN_REPORT = 50_000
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
    note: str = ""  # why something is missing

    def gain(self, number: int) -> Gain | None:
        return self.gains[number] if self.gains else None


def _gain(base: Baseline, finding: Finding) -> Gain | None:
    fix, graph = fix_for(finding), base.graph
    flags = involved(graph, finding)
    untied = len(finding.costs_ns) and not flags.any()
    if fix is None or untied or (model := fix.mend(graph, base.fitted.model, finding)) is None:
        return None
    models = [model]
    if fix.moves_copies and (flags & graph.bulk).any():
        models.append(with_progress(graph, model, flags, offloaded=True))
    try:
        gains = [max(base.replayed_ns - base.length_ns(mended), 0.0) for mended in models]
    except Inconclusive:  # the program, mended in this way, would deadlock
        return None
    figures = [figure for ns in gains for figure in (ns * 1e-9, ns / base.replayed_ns)]
    return Gain(figures[0], figures[1], fix.assumes, *figures[2:])


def full_outlook(analysis: Analysis, base: Baseline) -> Outlook:
    graph, model = base.graph, base.fitted.model
    path = critical_path(graph, base.fitted, analysis)
    ideal_ns = base.length_ns(ideal(graph, model))
    ratios = efficiency(analysis, len(graph.first), ideal_ns, base.measured_ns)
    if abs(base.error) > LARGEST_ERROR:
        note = f"No gains are predicted: a replay with nothing changed is off by {base.error:+.0%}."
        return Outlook(path, ratios, note=note * bool(analysis.findings))
    return Outlook(path, ratios, tuple(_gain(base, finding) for finding in analysis.findings))


def report_outlook(summary: Summary, analysed: Callable[[], Analysis] | None = None) -> Outlook:
    """As much as a report has time for. It says nothing of a trace whose gaps the report names anyway.

    `analysed` gives the whole trace's analysis, where `summary` is not one itself.
    """
    if not summary.trace.complete:
        return Outlook()
    if summary.call_rows > MOST_CALLS_IN_REPORT:
        return Outlook(
            note=f"A report replays up to {MOST_CALLS_IN_REPORT:,} calls, and this trace has more. For the "
            "gains, the critical path and the efficiencies, run `overlaptrace predict`."
        )
    analysis = analysed() if analysed else summary
    assert isinstance(analysis, Analysis)
    if refusal(analysis.trace):
        return Outlook()
    try:
        return full_outlook(analysis, prepare(analysis.trace))
    except Inconclusive as error:
        return Outlook(note=f"No gains are given; {error}" * bool(analysis.findings))
