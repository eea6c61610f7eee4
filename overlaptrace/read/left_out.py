"""Makes the stretch that a long run has dropped look like a pause, the same one on every rank.

Ranks fill their room at different rates. What one still has of that stretch is added to the totals and left
out too, so that all figures cover the same part of the run.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from overlaptrace.arrays import flags_at
from overlaptrace.arrays.columns import Columns, concatenate, renumber, select
from overlaptrace.read.format import Kind
from overlaptrace.read.picks import Picks, counted_operations
from overlaptrace.trace import (
    COMMUNICATION_ROLES,
    NONE,
    OPERATION_KINDS,
    OPERATION_STATES,
    ROLES,
    LeftOut,
)

_VOID = [OPERATION_STATES.index(state) for state in ("cancelled", "failed")]


def dropped_operations(picks: Picks) -> Columns:
    """The recorder's counts of them, with its later corrections. They come just before the rest."""
    resumed_ns = np.full(len(picks.threads), picks.anchors["ns"][-2])
    counts, recounts = picks.rows(Kind.COUNT), picks.rows(Kind.RECOUNT)
    is_dropped = np.ones(len(recounts), bool)
    for lane, thread in enumerate(picks.threads):
        if len(later := thread.blocks["tick"][thread.blocks["row"] >= thread.source.dropped[2]]):
            resumed_ns[lane] = picks.nanoseconds(later[:1])[0] - 1
        is_there = thread.rows_of_slots(picks.field("large", recounts)) != NONE
        is_dropped &= ~(is_there & (picks.field("medium", recounts) == thread.header.thread))
    recounts, order_ns = recounts[is_dropped], resumed_ns[picks.lane[counts]]
    return counted_operations(
        picks,
        np.r_[counts, recounts],
        np.r_[picks.field("large", counts), picks.field("bytes", recounts)],
        np.r_[order_ns, np.full(len(recounts), resumed_ns.min())],
    )


def _of_calls(function: str, role: int, count: int, busy_ns: int) -> LeftOut:
    return LeftOut({function: (count, busy_ns)}, 0, 0, busy_ns * (ROLES[role] in COMMUNICATION_ROLES))


def dropped_totals(picks: Picks) -> LeftOut:
    rows, parts = picks.rows(Kind.TOTAL), []
    columns = (picks.field(name, rows).tolist() for name in ("small", "large", "first"))
    for lane, site, count, amount in zip(picks.lane[rows].tolist(), *columns, strict=True):
        if not site:
            parts.append(LeftOut({}, count, amount))
        elif count:
            role, function, _ = picks.threads[lane].definitions.sites[site - 1]
            parts.append(
                _of_calls(function.removesuffix("_c"), role, count, round(amount * picks.ns_per_tick))
            )
    return add_up(parts)


def in_stretch(tables: dict[str, Columns], stretches: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Which calls go, and which operations.

    `stretches` has start_ns, end_ns and own_end_ns, the end of what the rank itself dropped, by rank.
    """
    calls, operations = tables["calls"], tables["operations"]
    start_ns, end_ns = (stretches[edge][calls["rank"]] for edge in ("start_ns", "end_ns"))
    # A call that reaches into it may have waited for one that is gone.
    goes = (calls["end_ns"] > start_ns) & (calls["end_ns"] <= end_ns)
    post, complete = operations["post_call"], operations["complete_call"]
    # One that was never seen to end may have done so among the dropped records.
    may_have_ended = np.where(
        operations["state"] == OPERATION_STATES.index("pending"),
        operations["post_ns"] < stretches["own_end_ns"][operations["rank"]],
        goes[post],
    )
    passed = np.where(complete == NONE, may_have_ended, goes[complete])
    goes[post[~passed]] = False
    return goes, passed


def totals_of(calls: Columns, operations: Columns, functions: Sequence[str]) -> LeftOut:
    sends = (operations["kind"] == OPERATION_KINDS.index("send")) & ~np.isin(operations["state"], _VOID)
    parts = [LeftOut({}, int(sends.sum()), int(operations["bytes"][sends].sum()))]
    for function in np.unique(calls["function"]).tolist():
        own = select(calls, calls["function"] == function)
        parts.append(
            _of_calls(functions[function], own["role"][0], int(own["count"].sum()), int(own["busy_ns"].sum()))
        )
    return add_up(parts)


def _numbers(stays: np.ndarray) -> np.ndarray:
    return np.where(stays, np.cumsum(stays) - 1, NONE)


def without_operations(tables: dict[str, Columns], passed: np.ndarray) -> dict[str, Columns]:
    kept = {"operations": select(tables["operations"], ~passed)}
    for name in ("landings", "readies"):
        kept[name] = rows = select(tables[name], ~passed[tables[name]["operation"]])
        rows["operation"] = renumber(rows["operation"], _numbers(~passed))
    return tables | kept


def without_stretch(tables: dict[str, Columns], stretches: Columns) -> dict[str, Columns]:
    """With a pause in its place."""
    calls, (goes, passed) = tables["calls"], in_stretch(tables, stretches)
    # What a wait waited for is unknown if it completed something, but nothing that is still there.
    unexplained = calls["completes"] & ~flags_at(tables["operations"]["complete_call"], len(goes))
    unexplained &= (calls["role"] == ROLES.index("wait")) & ~calls["open"]
    unexplained &= calls["end_ns"] > stretches["end_ns"][calls["rank"]]
    reaches_in = goes & (calls["start_ns"] < stretches["start_ns"][calls["rank"]])
    paused = select({name: calls[name] for name in tables["pauses"]}, unexplained | reaches_in)
    tables = without_operations(tables, passed)
    for name in ("post_call", "complete_call"):
        tables["operations"][name] = renumber(tables["operations"][name], _numbers(~goes))
    readies = tables["readies"] | {"call": renumber(tables["readies"]["call"], _numbers(~goes))}
    tables["readies"] = select(readies, readies["call"] != NONE)
    return tables | {"calls": select(calls, ~goes), "pauses": concatenate([tables["pauses"], paused])}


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
