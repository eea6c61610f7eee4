"""The report as JSON. docs/report.md lists the keys; those of a release are never removed."""

import dataclasses
import math
from pathlib import PurePath
from typing import Any

import pandas as pd

from overlaptrace.analysis.phases import PHASES
from overlaptrace.analysis.recorder_overhead import recorder_overhead
from overlaptrace.analysis.results import CLASSES, Finding, Summary
from overlaptrace.predict import Outlook
from overlaptrace.render.outlook import gain_json, outlook_json
from overlaptrace.trace import Frame, LeftOut, Trace

SCHEMA_VERSION = 1


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _ranks(summary: Summary) -> list[dict[str, Any]]:
    open_calls = {
        call.rank: call for call in reversed(summary.postmortem.last_calls) if call.state != "returned"
    }
    time = summary.account.groupby("rank")[[f"{name}_ns" for name in CLASSES]].sum()
    time = (time.set_axis(CLASSES, axis=1) * 1e-9).to_dict("index")
    ranks = []
    for row in _records(summary.trace.ranks):
        call = open_calls.get(row["rank"])
        is_open = call is not None and call.state == "open"
        ranks.append(
            {
                **{key: row[key] for key in ("rank", "world", "ended", "running", "gpu", "threads")},
                "time": time.get(row["rank"]),
                "host": row["host"] or None,
                "open_call": call.function if call and is_open else None,
                "open_site": call.site if call and is_open else None,
                "open_memory": call.memory if call and is_open else None,
                "waits_for": list(call.waits_for) if call else [],
                "clock_offset_seconds": None if row["ended"] == "missing" else row["clock_offset_ns"] * 1e-9,
                "clock_drift": None if row["ended"] == "missing" else row["clock_drift"],
            }
        )
    return ranks


def _frame(frame: Frame) -> dict[str, Any]:
    fields = {
        "function": frame.function,
        "file": frame.file,
        "line": frame.line,
        "module": PurePath(frame.module).name,
    }
    return {key: value or None for key, value in fields.items()}


def _finding(finding: Finding) -> dict[str, Any]:
    internal = (
        "operations",
        "worst_rank",
        "start_ns",
        "end_ns",
        "costs_ns",
        "call_costs_ns",
        "kernel_costs_ns",
        "imbalance",
        "fix",
        "hits",
    )
    fields = {key: value for key, value in vars(finding).items() if key not in internal}
    return fields | {"ranks": list(finding.ranks), "stack": [*map(_frame, finding.stack)]}


def _recorder_overhead(ranks: pd.DataFrame) -> dict[str, float] | None:
    overhead = recorder_overhead(ranks)
    return dataclasses.asdict(overhead) if overhead else None


def _left_out(left_out: LeftOut | None) -> dict[str, float] | None:
    if not left_out:
        return None
    return {
        "from_seconds": left_out.start_ns * 1e-9,
        "to_seconds": left_out.end_ns * 1e-9,
        "calls": left_out.call_count,
        "messages": left_out.messages,
    }


def clock_error_seconds(trace: Trace) -> float | None:
    error = trace.ranks["clock_error_ns"].max(skipna=False)
    return None if math.isnan(error) else float(error) * 1e-9


def report(summary: Summary, outlook: Outlook | None = None) -> dict[str, Any]:
    trace, outlook = summary.trace, outlook or Outlook()
    causes = summary.causes.groupby("cause")["seconds"].sum().sort_values(ascending=False)
    return {
        "schema": SCHEMA_VERSION,
        "complete": trace.complete,
        "gaps": list(trace.gaps),
        "notes": list(filter(None, [*summary.notes, outlook.note])),
        "program": trace.command or None,
        "imported_from": trace.imported_from or None,
        "mpi": next((version for version in trace.ranks["mpi"] if version), None),
        "transport": trace.transport or None,
        "settings": dict(trace.settings),
        "watch": trace.watch,
        "selection": trace.selection or None,
        "job": trace.job,
        "jobs": [job._asdict() for job in trace.jobs],
        "left_out": _left_out(trace.left_out),
        "run_seconds": summary.run_seconds,
        "wall_seconds": summary.wall_seconds,
        "time": summary.seconds(),
        "time_bounds": {name: list(bounds) for name, bounds in summary.bounds_seconds.items()},
        "phases": {phase: summary.seconds(phase) for phase in PHASES[:-1]} if summary.typical_step else None,
        "compute_functions": _records(summary.functions),
        "ranks": _ranks(summary),
        "deadlock": list(summary.postmortem.deadlock),
        "calls": {row.pop("function"): row for row in _records(summary.calls)},
        "messages": dict(summary.messages),
        "recorder_overhead": _recorder_overhead(trace.ranks),
        "clock_error_seconds": clock_error_seconds(trace),
        "overlap": dataclasses.asdict(summary.overlap),
        "experiment": summary.experiment and dataclasses.asdict(summary.experiment),
        "causes": causes.to_dict(),
        "progress": _records(summary.progress),
        "devices": _records(summary.devices),
        "findings": [
            _finding(finding) | gain_json(outlook.gain(number))
            for number, finding in enumerate(summary.findings)
        ],
        **outlook_json(outlook),
        "root_causes": [row | {"ranks": list(row["ranks"])} for row in _records(summary.root_causes)],
        "steps": summary.typical_step,
        "breakdowns": {key: _records(table) for key, table in summary.breakdowns.items()},
    }
