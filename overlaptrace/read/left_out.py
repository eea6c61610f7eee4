"""Makes the stretch that a long run has dropped look like a pause, the same one on every rank.

Ranks fill their room at different rates. What one still has of that stretch is added to the totals and left
out too, so that all figures cover the same part of the run.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from overlaptrace.arrays import merged
from overlaptrace.read.columns import Columns, concatenate, renumber, select
from overlaptrace.read.format import Kind, Op
from overlaptrace.read.operations import PENDING, SENDS, VOID
from overlaptrace.read.process import ProcessRecords
from overlaptrace.trace import COMMUNICATION_ROLES, NONE, ROLES, LeftOut

_COUNTED = [*SENDS, Op.RECEIVE, Op.PARTITIONED_RECEIVE, Op.COLLECTIVE]
_CHANNEL = ("kind", "comm", "peer", "tag", "channel")


def _counts(source: ProcessRecords, calls: Columns) -> Columns:
    """The recorder's counts of dropped operations, with its later corrections to them."""
    counts, recounts = source.rows(Kind.COUNT), source.rows(Kind.RECOUNT)
    recounts = recounts[source.referred_to_by(recounts) == NONE]
    rows = np.r_[counts, recounts]
    # They follow the last call of their thread's head.
    order_ns = calls["start_ns"][source.call_of(counts)] + 1
    order_ns = np.r_[order_ns, np.full(len(recounts), order_ns.max(initial=0))]
    fields = {"kind": "flags", "comm": "comm", "peer": "peer", "tag": "tag"}
    return {name: source.field(field, rows) for name, field in fields.items()} | {
        "order_ns": order_ns,
        "channel": np.r_[source.field("medium", counts), np.zeros(len(recounts), np.uint32)],
        "count": np.r_[source.field("large", counts), source.field("bytes", recounts).view(np.int32)],
    }


def _totals(source: ProcessRecords, calls: Columns, sent_bytes: np.ndarray) -> LeftOut:
    """The recorder's totals, and those of the calls and sends that are given."""
    rows = source.rows(Kind.TOTAL)
    number = source.field("small", rows)
    of_sends, rows = rows[number == 0], rows[number > 0]
    site = np.r_[source.site_of(rows), calls["site"]]
    sums = np.zeros((len(source.sites), 2), np.int64)
    np.add.at(sums[:, 0], site, np.r_[source.field("large", rows), calls["count"]])
    np.add.at(sums[:, 1], site, np.r_[source.duration_ns(source.field("first", rows)), calls["busy_ns"]])
    messages = int(source.field("large", of_sends).sum()) + len(sent_bytes)
    parts = [LeftOut({}, messages, int(source.field("first", of_sends).sum() + sent_bytes.sum()))]
    for definition, (count, busy_ns) in zip(source.sites, sums.tolist(), strict=True):
        communicates = ROLES[definition.role] in COMMUNICATION_ROLES
        parts += [LeftOut({definition.function: (count, busy_ns)}, 0, 0, busy_ns * communicates)] * bool(
            count
        )
    return add_up(parts)


def _numbers(stays: np.ndarray) -> np.ndarray:
    return np.where(stays, np.cumsum(stays) - 1, NONE)


def _unexplained_waits(source: ProcessRecords, calls: Columns, operations: Columns) -> np.ndarray:
    """Those that completed something, but nothing that is still there. What they waited for is unknown."""
    rows = source.call_rows
    completes = source.field("flags", rows) & 15 == int(Op.AWAITS)
    completes[source.call_of(source.rows(Kind.COMPLETION))] = True
    completes[operations["complete_call"][operations["complete_call"] != NONE]] = False
    is_wait = np.array([ROLES[site.role] == "wait" for site in source.sites], bool)[calls["site"]]
    return completes & is_wait & ~calls["open"]


def leave_out(
    source: ProcessRecords, tables: dict[str, Columns], stretch: list[int], own: list[int]
) -> LeftOut:
    """Takes a stretch out of one rank's tables, and returns its totals. `own` is what the rank dropped."""
    calls, operations = tables["calls"], tables["operations"]
    (start_ns, end_ns), (own_start_ns, own_end_ns) = stretch, own or (stretch[0], 0)
    # A call that reaches into it may have waited for one that is gone.
    ends_within = (calls["end_ns"] > start_ns) & (calls["end_ns"] <= end_ns)
    start_ns = int(calls["start_ns"][ends_within].min(initial=start_ns))
    goes = (calls["start_ns"] >= start_ns) & (calls["end_ns"] <= end_ns)
    post, complete = operations["post_call"], operations["complete_call"]
    # One that was never seen to end may have done so among the dropped records.
    may_have_ended = np.where(
        operations["state"] == PENDING, calls["start_ns"][post] < own_end_ns, goes[post]
    )
    passed = np.where(complete == NONE, may_have_ended, goes[complete])
    goes[post[~passed]] = False
    is_counted = np.isin(operations["kind"], _COUNTED) & ~np.isin(operations["state"], VOID)
    gone = select(operations, passed & is_counted)
    totals = _totals(source, select(calls, goes), gone["bytes"][np.isin(gone["kind"], SENDS)])

    counts = _counts(source, calls)
    uncounted = counts["kind"] == int(Op.NONE)
    # read/matching.py finds the dropped records by this row, whose count says if any went uncounted.
    mark = {name: np.zeros(1, counts[name].dtype) for name in _CHANNEL}
    mark |= {"count": np.array([int(uncounted.any())]), "order_ns": np.array([own_start_ns])}
    passed_over = {name: gone[name] for name in (*_CHANNEL, "order_ns")}
    passed_over["count"] = np.ones(len(gone["kind"]), int)
    tables["skipped"] = concatenate([tables["skipped"], passed_over, select(counts, ~uncounted), mark])

    unexplained = _unexplained_waits(source, calls, operations) & (calls["end_ns"] > end_ns)
    pauses = tables["pauses"]
    pauses["start_ns"], pauses["end_ns"] = merged(
        np.r_[pauses["start_ns"], start_ns, calls["start_ns"][unexplained]],
        np.r_[pauses["end_ns"], end_ns, calls["end_ns"][unexplained]],
    )
    tables["calls"], tables["operations"] = select(calls, ~goes), select(operations, ~passed)
    for name in ("post_call", "complete_call"):
        tables["operations"][name] = renumber(tables["operations"][name], _numbers(~goes))
    landings = tables["landings"] = select(tables["landings"], ~passed[tables["landings"]["operation"]])
    landings["operation"] = renumber(landings["operation"], _numbers(~passed))
    regions = tables["regions"]
    tables["regions"] = select(regions, (regions["start_ns"] < start_ns) | (regions["end_ns"] > end_ns))
    return totals


def add_up(parts: Sequence[LeftOut]) -> LeftOut:
    counts, busy_ns = Counter[str](), Counter[str]()
    for part in parts:
        for name, (count, ns) in part.calls.items():
            counts[name] += count
            busy_ns[name] += ns
    return LeftOut(
        calls={name: (counts[name], busy_ns[name]) for name in sorted(counts)},
        messages=sum(part.messages for part in parts),
        bytes=sum(part.bytes for part in parts),
        communication_ns=sum(part.communication_ns for part in parts),
    )
