"""The page's findings, in the terminal's words, each with the frame round its costliest instance."""

from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.analysis.in_full import Analysis
from overlaptrace.analysis.results import Finding
from overlaptrace.predict import Gain
from overlaptrace.render.outlook import gain_text
from overlaptrace.render.report_findings import cost_text, relation_text
from overlaptrace.render.stacks import place_text, stack_text
from overlaptrace.render.timeline.phases import MOVING
from overlaptrace.render.timeline.tables import PageTables
from overlaptrace.trace import NONE
from overlaptrace.units import format_seconds

_FIELDS = ("kind", "peer_site", "count", "group", "example", "summary", "evidence", "remedy", "worst_rank")
# These are about how the bytes moved, so the long wait before that is left out of the frame.
_ABOUT_MOVEMENT = ("blocking-test", "serialized-messages")


def finding_outline(
    finding: Finding, gain: Gain | None, analysis: Analysis, tables: PageTables, phases: pd.DataFrame
) -> dict[str, Any]:
    rows = np.array(finding.operations, np.int64)
    ranks, places = analysis.trace.arrays.operations.rank[rows], tables.requests.place_of(rows)
    start_ns, end_ns = _frame(finding, analysis, phases)
    return {name: getattr(finding, name) for name in _FIELDS} | {
        "site": place_text(finding),
        "stack": stack_text(finding.stack),
        "cost": cost_text(analysis, finding, gain),
        "gain": gain and gain_text(gain),
        "relation": relation_text(finding),
        "worst_cost": finding.hits and format_seconds(finding.hits.worst_cost_ns * 1e-9),
        "start_ns": start_ns,
        "end_ns": end_ns,
        "requests": np.stack([ranks, places], axis=1)[places != NONE].tolist(),
    }


def _frame(finding: Finding, analysis: Analysis, phases: pd.DataFrame) -> tuple[int, int]:
    """The part of the worst instance that holds no other, though its requests may have outlived many."""
    operations, start, end = analysis.trace.operations, finding.start_ns, finding.end_ns
    if not finding.operations:
        return start, end
    rank, completer, complete = (operations[c].to_numpy() for c in ("rank", "complete_call", "complete_ns"))
    own, hits = list(finding.operations), finding.costs_ns.index.to_numpy()
    earlier = complete[hits[rank[hits] == finding.worst_rank]]
    start = int(earlier[earlier < min(complete[own].min(), end)].max(initial=start))
    if finding.kind not in _ABOUT_MOVEMENT:
        return start, end
    moves = phases[(phases["start_ns"] >= start) & (phases["end_ns"] <= end) & (phases["phase"] == MOVING)]
    mover, kind = moves["operation"].to_numpy(), operations["kind"].cat.codes.to_numpy()
    moves = moves[np.isin(completer[mover], completer[own]) & np.isin(kind[mover], kind[own])]
    return (moves["start_ns"].min(), moves["end_ns"].max()) if len(moves) else (start, end)
