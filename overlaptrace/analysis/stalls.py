"""Calls that sat in MPI while their peer, who had posted or needed no post, was at work outside it.

That is waiting. It shows as a call that is far too long for its bytes, and ends soon after the peer's return.
"""

from dataclasses import dataclass

import numpy as np

from overlaptrace import native
from overlaptrace.analysis import links, thresholds
from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.lifetimes import Lifetimes
from overlaptrace.analysis.thresholds import COPY_CALL_NS
from overlaptrace.arrays.columns import Columns, select
from overlaptrace.arrays.intervals import Intervals, latest_in_group
from overlaptrace.trace import NONE, Trace
from overlaptrace.trace.arrays import Arrays
from overlaptrace.trace.window import FOREVER


@dataclass(frozen=True)
class Stalls:
    """The operations that were held up. Each array has a value for each of `rows`."""

    rows: np.ndarray
    call: np.ndarray  # in which it waited
    until: np.ndarray  # the peer's return, on the axis
    busy_rank: np.ndarray
    busy: np.ndarray  # the peer's own operation; NONE at the target of one-sided access


def _absences(trace: Trace, activity: Activity) -> Intervals:
    """Stretches outside MPI. Folded polls count for all the time that they span."""
    calls, axis = trace.arrays.calls, activity.axis
    rows = np.flatnonzero(calls.count > 1)
    folds = Intervals.union(
        *(axis.at(calls.rank[rows], time[rows]) for time in (calls.start_ns, calls.end_ns))
    )
    away = activity.recorded & (~activity.in_calls).at_least(COPY_CALL_NS)
    return (away - folds - activity.file_io.time()).at_least(COPY_CALL_NS)


def _last_members(operations: Arrays, own: Lifetimes, rows: np.ndarray) -> np.ndarray:
    """For each of these collectives: the member that was the last to come back to it, or NONE."""
    number = operations.collective
    members = np.flatnonzero(own.nonblocking & (number != NONE))
    back_ns = own.last_call[members] - own.post[members] + operations.post_ns[members]
    both, never = np.r_[members, rows], np.full(len(rows), -FOREVER)
    last = latest_in_group(number[both], np.r_[back_ns, never], operations.complete_ns[both])[len(members) :]
    return np.where((last != NONE) & (last < len(members)), both[last], NONE)


def _busy(trace: Trace, own: Lifetimes, rows: np.ndarray) -> tuple[Columns, np.ndarray]:
    """The `row` and the `rank` of each one's peer, and whether that could have gone away."""
    operations, busy = trace.arrays.operations, own.partner[rows].astype(np.intp)
    if len(at := np.flatnonzero(operations.collective[rows] != NONE)):
        busy[at] = _last_members(operations, own, rows[at])
    is_one_sided = operations.has("kind", "put", "get", "other")[rows]
    rank = np.where(is_one_sided, operations.peer[rows], operations.rank[busy])
    has_peer = is_one_sided | ((busy != NONE) & own.nonblocking[busy])
    has_peer &= (rank != operations.rank[rows]) & np.isin(rank, trace.arrays.ranks.rank, kind="table")
    return {"row": busy, "rank": rank}, has_peer


def stalls(trace: Trace, activity: Activity, own: Lifetimes) -> Stalls:
    given = {"thresholds": thresholds, "operations": trace.arrays.operations, "lifetimes": own}
    waits = native.run("long_waits", calls=trace.arrays.calls, **given)["waits"]
    busy, has_peer = _busy(trace, own, waits["row"])
    waits, busy = select(waits, has_peer), select(busy, has_peer)
    if not len(rows := waits["row"]):
        return Stalls(*[rows] * 5)
    size = own.size[rows]
    found = native.run(
        "returns_of_peers",
        **given,
        axis=activity.axis,
        waits=waits,
        busy=busy,
        link_ns=links.link_ns(trace, own.inter_node[rows], size) * waits["size"] / np.maximum(size, 1),
        away=_absences(trace, activity),
        off_cpu=activity.off_cpu,
        in_tests=activity.in_tests,
    )
    held = np.flatnonzero(found["is_held"])
    return Stalls(
        *(values[held] for values in (rows, waits["call"], found["back"], busy["rank"], busy["row"]))
    )
