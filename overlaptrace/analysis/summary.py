"""Gathers each subject's small tables of a window, and draws the conclusions from their sum."""

import dataclasses

import numpy as np

from overlaptrace.analysis import (
    account,
    causes,
    cores,
    devices,
    notes,
    overlap,
    progress,
    root_causes,
    steps,
    traffic,
)
from overlaptrace.analysis.device_costs import lacks_gpu_data
from overlaptrace.analysis.doubt import bounds_seconds, doubt
from overlaptrace.analysis.evidence import Context, Evidence
from overlaptrace.analysis.findings import hits, ranking
from overlaptrace.analysis.holds import blocks_of, touched
from overlaptrace.analysis.results import CLASSES, Postmortem, Summary
from overlaptrace.analysis.thresholds import STEPS_OF_AN_EXPERIMENT
from overlaptrace.arrays.sums import Tally
from overlaptrace.trace import SCHEMA, Trace, table

_SUBJECTS = (account, hits, causes, cores, overlap, progress, steps, traffic, notes, devices, root_causes)


def tally(evidence: Evidence) -> Tally:
    tables = {name: own for subject in _SUBJECTS for name, own in subject.tally(evidence).items()}
    return tables | {"doubt": evidence.derived(doubt).sums}


def conclude(trace: Trace, context: Context, tables: Tally, postmortem: Postmortem) -> Summary:
    time = tables["account"].over("rank", "phase")
    host = cores.cores(trace, tables["cores"])
    findings, owners = ranking.rank_findings(trace, context, host, time, tables)
    overall, breakdowns = overlap.figures(trace, context.places, time, tables)
    if lacks_gpu_data(trace):
        overall, breakdowns = overlap.without_verdict(overall, breakdowns)
    each_step = steps.steps_table(context.steps, tables["steps"])
    if len(trace.holds):  # what is left of a step with some held rounds would pass for a whole one
        is_held = each_step["step"].isin(touched(context.steps, blocks_of(trace.holds)))
        each_step = each_step[~is_held].reset_index(drop=True)
    calls, call_rows = traffic.call_totals(trace, tables["calls"])
    own = time.over("rank")
    return Summary(
        trace=dataclasses.replace(
            trace, **{name: table(name) for name in SCHEMA.keys() - {"ranks", "links", "arrivals", "holds"}}
        ),
        run_seconds=sum(int(time[name].sum()) for name in CLASSES if name != "paused") * 1e-9,
        wall_seconds=tables["wall"].totals()["ns"] * 1e-9,
        account=account.account_table(time),
        own_ns=own.frame().set_index("rank")[["work", "idle"]].sum(axis=1).astype(np.int64),
        bounds_seconds=bounds_seconds(tables["doubt"], time, trace.ranks),
        functions=account.compute_functions(tables["functions"]),
        overlap=overall,
        findings=findings,
        root_causes=root_causes.root_causes(context.places, tables),
        steps=each_step.drop(columns="weight"),
        typical_step=steps.typical_step(each_step, context.steps.source),
        progress=progress.progress_table(context.places, tables["progress"]),
        causes=causes.causes(own, owners, tables),
        breakdowns=breakdowns,
        calls=calls,
        call_rows=call_rows,
        messages=traffic.message_totals(trace, tables),
        notes=notes.notes(trace, overall, own, tables, context.steps.count >= STEPS_OF_AN_EXPERIMENT),
        postmortem=postmortem,
        cores=host,
        devices=devices.devices_table(tables.get("devices")),
    )
