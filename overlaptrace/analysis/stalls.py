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
from overlaptrace.arrays import order_by, scattered
from overlaptrace.arrays.columns import Columns, concatenate, group_numbers, select
from overlaptrace.arrays.intervals import Intervals, latest_of
from overlaptrace.trace import NONE, Trace
from overlaptrace.trace.arrays import Arrays


@dataclass(frozen=True)
class Stalls:
    """The operations that were held up. Each array has a value for each of `rows`."""

    rows: np.ndarray
    call: np.ndarray  # in which it waited
    until: np.ndarray  # the peer's return, on the axis
    busy_rank: np.ndarray
    busy: np.ndarray  # the peer's own operation; NONE if the peer needed to post none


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
    return latest_of(members, number[np.r_[members, rows]], back_ns, operations.complete_ns[rows])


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


def _until_return(trace: Trace, activity: Activity, own: Lifetimes) -> Columns:
    given = {"thresholds": thresholds, "operations": trace.arrays.operations, "lifetimes": own}
    waits = native.run("long_waits", calls=trace.arrays.calls, **given)["waits"]
    busy, has_peer = _busy(trace, own, waits["row"])
    waits, busy = select(waits, has_peer), select(busy, has_peer)
    if not len(rows := waits["row"]):
        return dict.fromkeys(Stalls.__annotations__, rows)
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
    held = {"rows": rows, "call": waits["call"], "until": found["back"], "busy_rank": busy["rank"]}
    return select(held | {"busy": busy["row"]}, found["is_held"])


def _until_room(trace: Trace, activity: Activity, own: Lifetimes) -> Columns | None:
    """Buffered sends that a slower receiver held up: each ended as that took an earlier message out."""
    operations, axis = trace.arrays.operations, activity.axis
    rows = np.flatnonzero(operations.has("function", "MPI_Send") & own.communicates & (own.awaited == NONE))
    copy_ns = thresholds.CALL_OVERHEAD_NS + own.size[rows] / thresholds.SLOWEST_COPY
    rows = rows[(own.complete - own.post)[rows] > copy_ns]
    partner, rank, peer = own.partner[rows], operations.rank, operations.peer
    is_ahead = (partner == NONE) | (operations.post_ns[partner] > operations.complete_ns[rows])
    if not len(rows := rows[is_ahead & (peer[rows] != NONE) & (peer[rows] != rank[rows])]):
        return None
    receives = np.flatnonzero(own.is_receive)
    pair = group_numbers(np.r_[peer[receives], rank[rows]], np.r_[rank[receives], peer[rows]])
    room = latest_of(receives, pair, operations.post_ns[receives], operations.complete_ns[rows])
    turn = scattered(receives[order_by(pair[: len(receives)])], np.arange(len(receives)), len(peer))
    queued = np.where(own.partner[rows] == NONE, len(peer), turn[own.partner[rows]] - turn[room])
    is_full = (room != NONE) & (queued >= thresholds.FULL_BUFFERS)
    rows, room, pair = (values[is_full] for values in (rows, room, pair[len(receives) :]))
    shift = axis.origin_of(peer[rows]) - axis.origin_of(rank[rows])
    began, until = own.post[rows], own.post[room] - shift
    away_ns = (activity.recorded - activity.in_calls - activity.off_cpu).within(began + shift, until + shift)
    away_ns -= activity.off_cpu.within(began, until)
    held = {"rows": rows, "call": operations.post_call[rows], "until": until, "busy_rank": peer[rows]}
    is_held = away_ns >= thresholds.RECEIVER_IS_SLOWER * (took_ns := own.complete[rows] - began)
    # Sends that are slow for another reason end like that now and then, by chance.
    is_held &= (2 * np.bincount(pair, took_ns * is_held) > np.bincount(pair, took_ns))[pair]
    return select(held | {"busy": np.full(len(rows), NONE)}, is_held)


def stalls(trace: Trace, activity: Activity, own: Lifetimes) -> Stalls:
    found = _until_return(trace, activity, own)
    if backlogged := _until_room(trace, activity, own):
        found = concatenate([found, backlogged])
        found = select(found, np.unique(found["rows"], return_index=True)[1])
    return Stalls(**found)
