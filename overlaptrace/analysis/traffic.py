"""Plain counts for the report: calls and messages."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.arrays import flags_at, starts_run
from overlaptrace.arrays.columns import Columns, group_numbers, select
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.trace import NONE, LeftOut, Trace


def _calls(evidence: Evidence) -> Sums:
    activity, counted = evidence.activity, evidence.window.holds(evidence.calls.start_ns)
    if evidence.trace.selection:
        # A call goes by its first selected moment, since its start may lie in no window.
        call, start, _ = activity.run.cut(activity.call_start, activity.call_end)
        counted = flags_at(call[starts_run(call) & (evidence.core.holding(start) != NONE)], len(counted))
    function, count, busy_ns = (evidence.calls[name] for name in ("function", "count", "busy_ns"))
    found = Sums.by({"function": function}, counted, rows=None, count=count, ns=busy_ns)
    return found.named("function", evidence.calls.names("function"))


def _loose_ends(evidence: Evidence, rows: np.ndarray, is_pending: np.ndarray) -> Columns:
    own, places = evidence.lifetimes, evidence.window.places
    rank, peer, comm, tag = (evidence.operations[name][rows] for name in ("rank", "peer", "comm", "tag"))
    is_send = own.is_send[rows]
    return {
        "sender": np.where(is_send, rank, peer),
        "receiver": np.where(is_send, peer, rank),
        "comm": comm,
        "tag": tag,
        "place": np.full(len(rows), NONE) if places is None else places[rows],
        "is_send": is_send,
        "is_met": own.partner[rows] != NONE,
        "is_pending": is_pending[rows],
        "is_selected": own.selected[rows],
        "post_ns": evidence.operations.post_ns[rows],
        "bytes": own.size[rows],
    }


def tally(evidence: Evidence) -> Tally:
    """A message that arrived counts here if the window owns both its ends. Any other end is listed."""
    own, operations, owned = evidence.lifetimes, evidence.operations, evidence.owned
    is_pending, post_ns = operations.has("state", "pending"), evidence.operations.post_ns
    is_end = (own.is_send | own.is_receive) & ~operations.has("state", "cancelled", "failed") & owned
    is_end_here = is_end & ~(own.is_receive & is_pending)
    is_paired = is_end_here & own.of_partner(is_end_here)
    arrived = np.flatnonzero(own.is_receive & is_end_here & own.selected & (own.partner != NONE))
    is_early = evidence.operations.complete_ns[arrived] < post_ns[own.partner[arrived]]
    counted = arrived[is_paired[arrived]]
    return {
        "calls": _calls(evidence),
        "messages": Sums.total(
            matched=len(counted),
            bytes=own.size[counted],
            received_before_sent=is_early & operations.has("state", "complete")[arrived],
        ),
        "last message": {"post_ns": post_ns[arrived].max(initial=0, keepdims=True)},
        "loose ends": _loose_ends(evidence, np.flatnonzero(is_end & ~is_paired), is_pending),
    }


def _left_out(trace: Trace) -> LeftOut | None:
    """The totals of a whole run include what the trace has left out."""
    return None if trace.selection else trace.left_out


def call_totals(trace: Trace, calls: Sums) -> tuple[pd.DataFrame, int]:
    """Summary.calls and Summary.call_rows."""
    rows = list(zip(calls["function"], calls["count"], calls["ns"], strict=True))
    if left_out := _left_out(trace):
        rows += [(name, *totals) for name, totals in left_out.calls.items()]
    table = (
        pd.DataFrame(rows, columns=["function", "count", "seconds"]).groupby("function", as_index=False).sum()
    )
    return table.assign(seconds=table["seconds"] * 1e-9).astype({"count": np.int64}), int(calls["rows"].sum())


def message_totals(trace: Trace, tables: Tally) -> dict[str, int]:
    """Summary.messages."""
    ends, found = tables["loose ends"], tables["messages"].totals()
    message = group_numbers(*(ends[name] for name in ("sender", "receiver", "comm", "tag", "place")))
    has_send, has_receive = (
        np.bincount(message, side)[message] > 0 for side in (ends["is_send"], ~ends["is_send"])
    )
    is_met = ends["is_met"] | (has_send & has_receive & (ends["place"] != NONE))
    ends = select(ends | {"is_met": is_met}, ends["is_selected"])
    is_send, is_met, is_pending = ends["is_send"], ends["is_met"], ends["is_pending"]
    counted, alone = ~is_send & is_met & ~is_pending, ~is_met | (~is_send & is_pending)
    if left_out := _left_out(trace):
        # Beside the stretch that is left out, one end of a message may lie in it. Its send counts.
        is_early = ends["post_ns"] < tables["last message"]["post_ns"].max()
        beside = ~is_met & ~is_pending & (trace.complete | is_early)
        counted, alone = counted | (is_send & beside), alone & ~beside
        found["matched"] += left_out.messages
        found["bytes"] += left_out.bytes
    return {
        "matched": int(found["matched"] + counted.sum()),
        "unmatched": int(alone.sum()),
        "bytes": int(found["bytes"]) + int(ends["bytes"][counted].sum()),
        "received_before_sent": int(found["received_before_sent"]),
    }
