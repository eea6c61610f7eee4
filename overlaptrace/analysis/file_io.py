"""The finding `file-io`: lines whose MPI-IO takes a notable part of the run.

It is about calls, as opening, syncing and closing a file post no operation.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings import FILE_IO
from overlaptrace.analysis.intervals import Intervals
from overlaptrace.analysis.ranking import costly_places, in_order, paid_at, whereabouts
from overlaptrace.analysis.results import Finding
from overlaptrace.arrays import distinct, flags_at
from overlaptrace.team.statistics import total, totals
from overlaptrace.trace import NONE
from overlaptrace.units import format_bytes, format_seconds

# File systems move at least this much at a time: a stripe of Lustre's, or a block of GPFS's.
SMALL_ACCESS_BYTES = 1 << 20


def _remedy(function: str, mean_bytes: float) -> str:
    if not mean_bytes:
        return "Open, sync and close files less often: each makes the ranks wait for the file system."
    if mean_bytes < SMALL_ACCESS_BYTES:
        collective = "" if "_all" in function else ", or use the collective calls so that MPI can merge them"
        return f"Gather the data into fewer, larger accesses{collective}."
    if "read" in function:
        return "Read less, or start the read earlier with a nonblocking call."
    return "Write less or less often, or hand the data to ranks or a thread that do nothing but write."


def _finding(evidence: Evidence, place: int, call: np.ndarray, cost_ns: np.ndarray, group: int) -> Finding:
    """`call` is in order, and names each once."""
    team, calls = evidence.team, evidence.trace.calls
    completed = np.append(flags_at(call, len(calls)), False)[evidence.column("complete_call")]
    rows = np.flatnonzero(completed & (evidence.trace.operations["kind"] == "io").to_numpy())
    count, accesses, size, ns = total(
        team, evidence.column("count", "calls")[call], rows != NONE, evidence.column("bytes")[rows], cost_ns
    )
    names = calls["function"].cat.categories
    (by_function,) = totals(team, evidence.column("function", "calls")[call], len(names), cost_ns)
    functions = [names[code] for code in np.argsort(-by_function, kind="stable") if by_function[code]]
    rank, start_ns, end_ns = (evidence.column(name, "calls")[call] for name in ("rank", "start_ns", "end_ns"))
    own = [
        (cost_ns[n], int(rank[n]), int(start_ns[n]), int(end_ns[n]))
        for n in np.argsort(-cost_ns, kind="stable")[:1]
    ]
    _, *worst = team.combine(own, lambda parts: max(filter(None, parts), key=lambda part: part[0][0])[0])
    moved = f", and moved {format_bytes(size)} at {format_bytes(size / (ns * 1e-9))}/s a rank" if size else ""
    return Finding(
        kind=FILE_IO,
        **whereabouts(evidence, place, call, cost_ns),
        ranks=team.combine(distinct(rank), lambda parts: tuple(np.concatenate(parts).tolist())),
        seconds=ns * 1e-9,
        basis="observed",
        count=int(count),
        summary="Ranks wait for the file system, with no compute beside it.",
        evidence=f"{int(count):,} call{'s' * (count != 1)} of {', '.join(functions)} took "
        f"{format_seconds(ns * 1e-9 / count)}{' each' * (count != 1)}{moved}.",
        remedy=_remedy(functions[0], size / max(accesses, 1)),
        group=group,
        group_seconds=ns * 1e-9,
        peer_site=None,
        operations=(),
        worst_rank=worst[0],
        start_ns=worst[1],
        end_ns=worst[2],
        costs_ns=pd.Series(dtype=float, index=pd.Index(rows[:0])),
    )


def _findings(evidence: Evidence, file_io: Intervals, first_group: int) -> Iterator[Finding]:
    pieces = evidence.activity.file_io
    call, number = np.unique(pieces.call, return_inverse=True)
    cost_ns, place = np.bincount(number, file_io.within(pieces.start, pieces.end)), evidence.site_of(call)
    places = costly_places(evidence, place, len(evidence.labels), paid_at(evidence, call), cost_ns)
    for group, costly in enumerate(places, first_group):
        yield _finding(evidence, costly, call[place == costly], cost_ns[place == costly], group)


def with_file_findings(
    evidence: Evidence, file_io: Intervals, findings: tuple[Finding, ...]
) -> tuple[Finding, ...]:
    """`file_io` is that class of the account."""
    found = list(_findings(evidence, file_io, len(findings)))
    return in_order([*findings, *found]) if found else findings
