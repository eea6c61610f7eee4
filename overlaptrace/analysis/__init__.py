"""From a Trace to conclusions. Nothing here prints, plots or rounds. docs/metrics.md defines the words.

The same code serves a whole trace and one block of its ranks; see overlaptrace.team.
"""

import dataclasses
from collections.abc import Callable

import pandas as pd

from overlaptrace.analysis import account, device_costs, overlap, ranking, tallies
from overlaptrace.analysis.answers import answers, progress
from overlaptrace.analysis.device_ranking import with_device_findings
from overlaptrace.analysis.devices import devices
from overlaptrace.analysis.doubt import doubt
from overlaptrace.analysis.evidence import Evidence, gather
from overlaptrace.analysis.file_io import with_file_findings
from overlaptrace.analysis.hidden import hidden
from overlaptrace.analysis.notes import notes
from overlaptrace.analysis.postmortem import postmortem
from overlaptrace.analysis.results import Analysis, Finding, Overlap, Summary
from overlaptrace.analysis.steps import steps
from overlaptrace.team import ALONE, Team
from overlaptrace.trace import Trace

__all__ = ["Analysis", "Finding", "Overlap", "Summary", "analyse", "summarise"]


def _in_order(team: Team, table: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """All blocks' rows. Even the order of their sums is then the same for any blocks."""

    def join(parts: list[pd.DataFrame]) -> pd.DataFrame:
        filled = [part for part in parts if len(part)] or parts[:1]
        return pd.concat(filled).sort_values(list(keys), ignore_index=True)

    return team.combine(table, join)


def _conclude(evidence: Evidence) -> tuple[Summary, Callable[[], Analysis]]:
    """The summary of all blocks, and a way to add this block's own tables to it."""
    team, trace, job = evidence.team, evidence.trace, evidence.job
    gpu = team.park(device_costs.device_costs(evidence))
    # The rules about MPI's calls see the time in those calls. The totals have the GPU's time too.
    charged = device_costs.charged(evidence, gpu)
    time = team.park(account.account(charged, gpu.exposed))
    by_phase = account.by_phase(evidence, time)
    unsure = team.park(doubt(charged, time, by_phase))
    by_phase = _in_order(team, by_phase, "rank", "phase")
    team.reached(0.65, "Looking for findings")
    answered = team.park(answers(evidence))
    findings, cause = ranking.rank_findings(evidence, answered)
    findings = with_device_findings(evidence, gpu, findings, cause)
    findings = with_file_findings(evidence, time.file_io, findings)
    team.reached(0.8, "Measuring overlap")
    costs = team.park(
        overlap.costs(charged, device_costs.hidden_on_gpu(evidence, gpu, hidden(evidence)), unsure)
    )
    team.reached(0.9, "Adding up")
    overall, breakdowns = overlap.figures(charged, costs, device_costs.collective_kernels(evidence))
    if device_costs.lacks_gpu_data(job):
        overall, breakdowns = device_costs.without_verdict(overall, breakdowns)
    causes = device_costs.device_causes(evidence, gpu, ranking.causes(evidence, cause))
    each_step = steps(charged, costs["hidden_ns"].to_numpy())
    summary = Summary(
        trace=job,
        run_seconds=evidence.run_ns * 1e-9,
        wall_seconds=account.wall_ns(evidence) * 1e-9,
        account=by_phase,
        bounds_seconds=unsure.bounds_seconds(by_phase, job.ranks),
        functions=account.compute_functions(evidence),
        overlap=overall,
        findings=findings,
        typical_step=tallies.typical_step(team, each_step, evidence.steps.source),
        progress=progress(evidence, answered),
        causes=_in_order(team, causes, "cause", "rank"),
        breakdowns=breakdowns,
        calls=tallies.call_totals(evidence),
        call_rows=team.combine(int(tallies.selected_calls(evidence).sum()), sum),
        messages=tallies.message_totals(evidence),
        notes=notes(evidence, overall, unsure, by_phase),
        postmortem=postmortem(team, trace, job.ranks),
        devices=_in_order(team, devices(evidence), "rank", "device"),
    )

    def in_full() -> Analysis:
        activity = evidence.activity
        compute = (activity.compute & activity.run) - activity.idle - activity.off_cpu
        return Analysis(
            **vars(dataclasses.replace(summary, trace=trace)),
            compute=activity.axis.table(compute.start, compute.end),
            aside=account.aside(evidence, time),
            exposed=charged.exposure.pieces,
            costs=overlap.with_windows(evidence, costs).assign(cause=cause),
            steps=each_step,
        )

    return summary, in_full


def summarise(trace: Trace, team: Team = ALONE) -> Summary:
    """What the report says of the whole job, given one block's Trace. Every block of the team calls it."""
    return _conclude(gather(trace, team))[0]


def analyse(trace: Trace) -> Analysis:
    return _conclude(gather(trace))[1]()
