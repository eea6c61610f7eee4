"""Plain counts for the report: calls, messages and the typical step."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.arrays import median, starts_run
from overlaptrace.team import Team
from overlaptrace.team.statistics import largest, total, totals
from overlaptrace.trace import NONE, LeftOut


def selected_calls(evidence: Evidence) -> np.ndarray:
    activity = evidence.activity
    if evidence.trace.unselected.empty:
        return np.ones(len(activity.call_start), bool)
    return activity.run.within(activity.call_start, activity.call_end) > 0


def _left_out(evidence: Evidence) -> LeftOut | None:
    """The totals of a whole run include what the trace has left out."""
    return None if evidence.trace.selection else evidence.trace.left_out


def call_totals(evidence: Evidence) -> pd.DataFrame:
    """Summary.calls."""
    team, calls = evidence.team, evidence.trace.calls[["function", "count", "busy_ns"]]
    calls = calls if evidence.trace.unselected.empty else calls[selected_calls(evidence)]
    function, count, busy_ns = (calls[name] for name in calls)
    names = function.cat.categories
    sums = totals(
        team,
        function.cat.codes.to_numpy(),
        len(names),
        np.ones(len(count), bool),
        count.to_numpy(),
        busy_ns.to_numpy(),
    )
    table = pd.DataFrame({"function": names, "count": sums[1].astype(np.int64), "seconds": sums[2] * 1e-9})
    table = table[sums[0] > 0].sort_values("function", ignore_index=True)
    if not (left_out := _left_out(evidence)):
        return table
    rows = [(name, number, ns * 1e-9) for name, (number, ns) in left_out.calls.items()]
    return (
        pd.DataFrame([*table.itertuples(index=False), *rows], columns=table.columns)
        .groupby("function", as_index=False)
        .sum()
    )


def message_totals(evidence: Evidence) -> dict[str, int]:
    """Summary.messages."""
    life, state = evidence.life, evidence.trace.operations["state"]
    is_early = evidence.column("complete_ns") < life.of_partner(evidence.column("post_ns"))
    has_partner, pending = life.partner != NONE, (state == "pending").to_numpy()
    arrived = life.is_receive & has_partner & ~pending & life.selected
    alone = (life.is_send | life.is_receive) & life.communicates & ~has_partner
    counted, left_out = arrived, _left_out(evidence)
    if left_out:
        # Beside the stretch that is left out, one end of a message may lie in it. Its send counts.
        post = evidence.column("post_ns")
        beside = alone & ~pending & (evidence.trace.complete | (post < largest(evidence.team, post[arrived])))
        counted, alone = life.is_send & (beside | life.of_partner(arrived, False)), alone & ~beside
    columns = {
        "matched": counted,
        "unmatched": alone | life.is_receive & has_partner & pending & life.selected,
        "bytes": evidence.column("bytes")[counted].sum(keepdims=True),
        "received_before_sent": arrived & is_early & (state == "complete").to_numpy(),
    }
    found = dict(zip(columns, map(int, total(evidence.team, *columns.values())), strict=True))
    if left_out:
        found["matched"] += left_out.messages
        found["bytes"] += left_out.bytes
    return found


def _mean_step(parts: list[pd.DataFrame], source: str) -> dict[str, Any] | None:
    if not (parts := [part for part in parts if len(part)]):
        return None
    medians = pd.concat(parts)
    summary: dict[str, Any] = {}
    for prefix, rows in (("", medians[~medians["warm_up"]]), ("warm_up_", medians[medians["warm_up"]])):
        # A selection can hold only warm-up, or none.
        summary[f"{prefix}count"] = int(rows["count"].max()) if len(rows) else 0
        for name, column in (("seconds", "length_ns"), ("exposed_seconds", "exposed_ns")):
            summary[prefix + name] = float(rows[column].mean()) * 1e-9 if len(rows) else None
    return summary | {"total": summary["count"] + summary["warm_up_count"], "source": source}


def typical_step(team: Team, steps: pd.DataFrame, source: str) -> dict[str, Any] | None:
    """Each rank's median step, averaged over the ranks."""
    rank, warm_up, exposed = (steps[name].to_numpy() for name in ("rank", "warm_up", "exposed_ns"))
    length = steps["end_ns"].to_numpy() - steps["start_ns"].to_numpy()
    # A rank's steps are together, with its warm-up first.
    firsts = np.flatnonzero(starts_run(rank) | starts_run(warm_up))
    runs = list(itertools.starmap(slice, itertools.pairwise([*firsts.tolist(), len(rank)])))
    medians = pd.DataFrame(
        {
            "warm_up": warm_up[firsts],
            "length_ns": [median(length[run]) for run in runs],
            "exposed_ns": [median(exposed[run]) for run in runs],
            "count": np.diff(firsts, append=len(rank)),
        }
    )
    return team.combine(medians, lambda parts: _mean_step(parts, source))
