"""The report as JSON. docs/report.md lists the keys; those of a release are never removed."""

import dataclasses
import math
from typing import Any

import pandas as pd

from overlaptrace.analysis.results import Analysis
from overlaptrace.trace import NONE, Trace

SCHEMA_VERSION = 1


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _ranks(analysis: Analysis) -> list[dict[str, Any]]:
    open_calls = {
        call.rank: call for call in reversed(analysis.postmortem.last_calls) if call.state != "returned"
    }
    ranks = []
    for row in _records(analysis.trace.ranks):
        call = open_calls.get(row["rank"])
        is_open = call is not None and call.state == "open"
        ranks.append(
            {
                **{key: row[key] for key in ("rank", "world", "ended", "running", "gpu")},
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


def message_totals(trace: Trace) -> dict[str, int]:
    operations, messages = trace.operations, trace.messages
    live = operations["kind"].isin(["send", "receive"]) & ~operations["state"].isin(["cancelled", "failed"])
    unreceived = (
        (operations["kind"] == "receive")
        & (operations["state"] == "pending")
        & (operations["partner"] != NONE)
    )
    return {
        "matched": len(messages),
        "unmatched": int((live & (operations["partner"] == NONE)).sum() + unreceived.sum()),
        "bytes": int(messages["bytes"].sum()),
        "received_before_sent": int(
            (
                (messages["received_ns"] < messages["sent_ns"]).to_numpy()
                & (operations["state"] == "complete").to_numpy()[messages["receive"]]
            ).sum()
        ),
    }


def clock_error_seconds(trace: Trace) -> float | None:
    error = trace.ranks["clock_error_ns"].max(skipna=False)
    return None if math.isnan(error) else float(error) * 1e-9


def step_summary(analysis: Analysis) -> dict[str, Any] | None:
    """Each rank's median step, averaged over the ranks."""
    steps = analysis.steps
    if steps.empty:
        return None
    summary: dict[str, Any] = {}
    for prefix, rows in (("", steps[~steps["warm_up"]]), ("warm_up_", steps[steps["warm_up"]])):
        by_rank = rows.assign(length_ns=rows["end_ns"] - rows["start_ns"]).groupby("rank")
        summary[f"{prefix}count"] = int(by_rank.size().median())
        summary[f"{prefix}seconds"] = float(by_rank["length_ns"].median().mean()) * 1e-9
        summary[f"{prefix}exposed_seconds"] = float(by_rank["exposed_ns"].median().mean()) * 1e-9
    return summary


def report(analysis: Analysis) -> dict[str, Any]:
    trace = analysis.trace
    calls = trace.calls.groupby("function", observed=True)[["count", "busy_ns"]].sum()
    causes = analysis.causes.groupby("cause")["seconds"].sum().sort_values(ascending=False)
    internal = ("operations", "worst_rank", "start_ns", "end_ns", "costs_ns")
    return {
        "schema": SCHEMA_VERSION,
        "complete": trace.complete,
        "gaps": list(trace.gaps),
        "notes": list(analysis.notes),
        "program": trace.command or None,
        "imported_from": trace.imported_from or None,
        "mpi": next((version for version in trace.ranks["mpi"] if version), None),
        "settings": dict(trace.settings),
        "watch": trace.watch,
        "run_seconds": analysis.run_seconds,
        "ranks": _ranks(analysis),
        "deadlock": list(analysis.postmortem.deadlock),
        "calls": {
            str(function): {"count": int(count), "seconds": int(busy_ns) * 1e-9}
            for function, count, busy_ns in sorted(calls.itertuples())
        },
        "messages": message_totals(trace),
        "clock_error_seconds": clock_error_seconds(trace),
        "overlap": dataclasses.asdict(analysis.overlap),
        "causes": causes.to_dict(),
        "progress": _records(analysis.progress),
        "devices": _records(analysis.devices),
        "findings": [
            {
                key: list(value) if key == "ranks" else value
                for key, value in vars(finding).items()
                if key not in internal
            }
            for finding in analysis.findings
        ],
        "steps": step_summary(analysis),
        "breakdowns": {key: _records(table) for key, table in analysis.breakdowns.items()},
    }
