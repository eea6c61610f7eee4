"""From a Trace to conclusions. Nothing here prints, plots or rounds. docs/metrics.md defines the words."""

from overlaptrace.analysis import device_costs, overlap, ranking
from overlaptrace.analysis.answers import answers, progress
from overlaptrace.analysis.device_ranking import with_device_findings
from overlaptrace.analysis.devices import devices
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
    gpu = device_costs.device_costs(evidence)
    # The rules about MPI's calls see the time in those calls. The totals have the GPU's time too.
    charged = device_costs.charged(evidence, gpu)
    activity, exposed = evidence.activity, charged.exposure.pieces
    answered = answers(evidence)
    findings, cause = ranking.rank_findings(evidence, answered)
    costs = overlap.costs(charged, device_costs.hidden_on_gpu(evidence, gpu, hidden(evidence)))
    costs = costs.assign(cause=cause)
    overall = overlap.overlap_of(device_costs.with_collectives(evidence, costs), trace.complete, exposed)
    breakdowns = overlap.breakdowns(charged, costs)
    if device_costs.lacks_gpu_data(trace):
        overall, breakdowns = device_costs.without_verdict(overall, breakdowns)
    return Analysis(
        trace=trace,
        run_seconds=activity.run.total * 1e-9,
        overlap=overall,
        findings=with_device_findings(evidence, gpu, findings, cause),
        progress=progress(evidence, answered),
        compute=activity.axis.table(activity.compute.start, activity.compute.end),
        exposed=exposed,
        costs=costs,
        causes=device_costs.device_causes(evidence, gpu, ranking.causes(evidence, cause)),
        steps=steps(charged, costs["hidden_ns"].to_numpy()),
        breakdowns=breakdowns,
        notes=notes(evidence, overall),
        postmortem=postmortem(trace),
        devices=devices(evidence),
    )
