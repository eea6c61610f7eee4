"""From a Trace to conclusions. Nothing here prints, plots or rounds. docs/metrics.md defines the words."""

from overlaptrace.analysis import overlap, ranking
from overlaptrace.analysis.answers import answers, progress
from overlaptrace.analysis.evidence import gather
from overlaptrace.analysis.hidden import hidden
from overlaptrace.analysis.notes import notes
from overlaptrace.analysis.postmortem import postmortem
from overlaptrace.analysis.results import Analysis, Finding, Overlap
from overlaptrace.analysis.steps import steps
from overlaptrace.trace import Trace

__all__ = ["Analysis", "Finding", "Overlap", "analyse"]


def analyse(trace: Trace) -> Analysis:
    evidence = gather(trace)
    activity, exposed = evidence.activity, evidence.exposure.pieces
    answered = answers(evidence)
    findings, cause = ranking.rank_findings(evidence, answered)
    costs = overlap.costs(evidence, hidden(evidence)).assign(cause=cause)
    overall = overlap.overlap_of(costs, trace.complete, exposed)
    return Analysis(
        trace=trace,
        run_seconds=activity.run.total * 1e-9,
        overlap=overall,
        findings=findings,
        progress=progress(evidence, answered),
        compute=activity.axis.table(activity.compute.start, activity.compute.end),
        exposed=exposed,
        costs=costs,
        causes=ranking.causes(evidence, cause),
        steps=steps(evidence, costs["hidden_ns"].to_numpy()),
        breakdowns=overlap.breakdowns(evidence, costs),
        notes=notes(evidence, overall),
        postmortem=postmortem(trace),
    )
