"""Makes the stretch that a long run has dropped look like a pause, the same one on every rank.

Ranks fill their room at different rates. What one still has of that stretch is added to the totals and left
out too, so that all figures cover the same part of the run.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from overlaptrace.read.columns import Columns, concatenate, renumber, select
from overlaptrace.read.format import Kind, Op
from overlaptrace.read.operations import PENDING
from overlaptrace.read.process import ProcessRecords
from overlaptrace.trace import NONE, OPERATION_STATES, LeftOut

_VOID = [OPERATION_STATES.index(state) for state in ("cancelled", "failed")]
_SENDS = [Op.SEND, Op.PARTITIONED_SEND]
_COUNTED = [*_SENDS, Op.RECEIVE, Op.PARTITIONED_RECEIVE, Op.COLLECTIVE]
_CHANNEL = ("kind", "comm", "peer", "tag", "channel")


def _counts(source: ProcessRecords) -> Columns:
    """The recorder's counts of dropped operations, with its later corrections to them."""
    counts, recounts = source.rows(Kind.COUNT), source.rows(Kind.RECOUNT)
    recounts = recounts[source.referred_to_by(recounts) == NONE]
    rows = np.r_[counts, recounts]
    fields = {"kind": "flags", "comm": "comm", "peer": "peer", "tag": "tag"}
    return {name: source.field(field, rows) for name, field in fields.items()} | {
        "channel": np.r_[source.field("medium", counts), np.zeros(len(recounts), np.uint32)],
        "count": np.r_[source.field("large", counts), source.field("bytes", recounts).view(np.int32)],
    }


def _totals(source: ProcessRecords, calls: Columns, sent_bytes: np.ndarray) -> LeftOut:
    """The recorder's totals, and those of the calls and sends that are given."""
    rows = source.rows(Kind.TOTAL)
    number = source.field("small", rows)
    of_sends, rows = rows[number == 0], rows[number > 0]
    site = np.r_[source.site_of(rows), calls["site"]]
    counts, busy_ns = Counter[str](), Counter[str]()
    for totals, values in (
        (counts, np.r_[source.field("large", rows), calls["count"]]),
        (busy_ns, np.r_[source.duration_ns(source.field("first", rows)), calls["busy_ns"]]),
    ):
        sums = np.zeros(len(source.sites), np.int64)
        np.add.at(sums, site, values)
        for definition, amount in zip(source.sites, sums.tolist(), strict=True):
            totals[definition.function] += amount
    return LeftOut(
        calls={name: (count, busy_ns[name]) for name, count in counts.items() if count},
        messages=int(source.field("large", of_sends).sum()) + len(sent_bytes),
        bytes=int(source.field("first", of_sends).sum() + sent_bytes.sum()),
    )


def _numbers(stays: np.ndarray) -> np.ndarray:
    return np.where(stays, np.cumsum(stays) - 1, NONE)


def _with_pause(pauses: Columns, start_ns: int, end_ns: int) -> Columns:
    meets = (pauses["start_ns"] <= end_ns) & (pauses["end_ns"] >= start_ns)
    joined = {
        "start_ns": np.array([pauses["start_ns"][meets].min(initial=start_ns)]),
        "end_ns": np.array([pauses["end_ns"][meets].max(initial=end_ns)]),
    }
    pauses = concatenate([select(pauses, ~meets), joined])
    return select(pauses, pauses["start_ns"].argsort())


def leave_out(source: ProcessRecords, tables: dict[str, Columns], start_ns: int, end_ns: int) -> LeftOut:
    """Takes that stretch out of one rank's tables, and returns its totals."""
    calls, operations = tables["calls"], tables["operations"]
    goes = (calls["start_ns"] >= start_ns) & (calls["end_ns"] <= end_ns)
    post, complete = operations["post_call"], operations["complete_call"]
    # The end of one that was posted earlier may have been dropped.
    ends_unseen = (complete == NONE) & (operations["state"] == PENDING) & (calls["start_ns"][post] < end_ns)
    passed = goes[post] | (complete != NONE) & goes[complete] | ends_unseen
    gone = select(
        operations, passed & np.isin(operations["kind"], _COUNTED) & ~np.isin(operations["state"], _VOID)
    )
    totals = _totals(source, select(calls, goes), gone["bytes"][np.isin(gone["kind"], _SENDS)])

    counts = _counts(source)
    uncounted = counts["kind"] == int(Op.NONE)
    # read/matching.py finds the end of the stretch by this row, whose count is of the uncounted.
    mark = {name: np.zeros(1, counts[name].dtype) for name in _CHANNEL}
    tables["skipped"] = concatenate(
        [
            tables["skipped"],
            {name: gone[name] for name in (*_CHANNEL, "order_ns")}
            | {"count": np.ones(len(gone["kind"]), int)},
            select(counts, ~uncounted) | {"order_ns": np.full(np.count_nonzero(~uncounted), start_ns)},
            mark | {"count": np.array([int(uncounted.any())]), "order_ns": np.array([end_ns])},
        ]
    )
    tables["calls"], tables["operations"] = select(calls, ~goes), select(operations, ~passed)
    for name in ("post_call", "complete_call"):
        tables["operations"][name] = renumber(tables["operations"][name], _numbers(~goes))
    landings = tables["landings"] = select(tables["landings"], ~passed[tables["landings"]["operation"]])
    landings["operation"] = renumber(landings["operation"], _numbers(~passed))
    regions = tables["regions"]
    tables["regions"] = select(regions, (regions["start_ns"] < start_ns) | (regions["end_ns"] > end_ns))
    tables["pauses"] = _with_pause(tables["pauses"], start_ns, end_ns)
    return totals


def add_up(parts: Sequence[LeftOut]) -> LeftOut:
    names = sorted({name for part in parts for name in part.calls})
    sums = {name: np.sum([part.calls.get(name, (0, 0)) for part in parts], axis=0) for name in names}
    return LeftOut(
        calls={name: (int(count), int(busy_ns)) for name, (count, busy_ns) in sums.items()},
        messages=sum(part.messages for part in parts),
        bytes=sum(part.bytes for part in parts),
    )
