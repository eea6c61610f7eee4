"""Calls that sat in MPI while their peer, who had posted or needed no post, was at work outside it.

That is waiting. It shows as a call that is far too long for its bytes, and ends soon after the peer's return.
"""

from dataclasses import dataclass

import numpy as np

from overlaptrace.analysis import links
from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.lifetimes import Lifetimes
from overlaptrace.analysis.peers import latest_in_group
from overlaptrace.analysis.thresholds import LARGE_BYTES, QUICK_COPY, SLOWER_THAN_LINK
from overlaptrace.arrays import is_one_of
from overlaptrace.arrays.columns import Columns, select
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.trace import NONE, Trace


@dataclass(frozen=True)
class Stalls:
    """The operations that were held up. Each array has a value for each of `rows`."""

    rows: np.ndarray
    call: np.ndarray  # in which it waited
    until: np.ndarray  # the peer's return, on the axis
    busy_rank: np.ndarray
    busy: np.ndarray  # the peer's own operation; NONE at the target of one-sided access


def _long_waits(trace: Trace, own: Lifetimes) -> Columns:
    """The operations whose last call, or whose polling, outlasted a copy of all that it completed."""
    operations, calls = trace.operations, len(trace.calls) + 1
    call, end = operations["complete_call"].to_numpy(), own.complete
    is_polled = np.append(is_one_of(trace.calls["role"], ["test"]), False).take(call)
    began = np.maximum(own.ready, np.where(is_polled, own.posted, own.last_call))
    if (is_access := is_one_of(operations["kind"], ["put", "get"])).any():
        # Some libraries wait for the target in the access itself.
        in_post = is_access & (own.posted - own.post > end - np.maximum(began, own.last_call))
        call, is_polled = np.where(in_post, operations["post_call"], call), is_polled & ~in_post
        began, end = np.where(in_post, own.post, began), np.where(in_post, own.posted, end)
    rows = np.flatnonzero((end - began > links.longest_copy_ns(own.size)) & (call != NONE))
    if not len(rows):
        return {"row": rows}
    # Until the last of its peers had posted, the call was waiting anyway.
    met = np.zeros(calls, np.int64)
    np.maximum.at(met, call, np.where(own.awaited != NONE, own.peer_post, 0) * ~is_polled)
    sent, taken = (
        np.bincount(call + 1, own.size * side, calls)[call[rows] + 1] for side in (own.is_send, ~own.is_send)
    )
    found = select({"call": call, "end": end, "is_polled": is_polled}, rows)
    found |= {"row": rows, "began": np.maximum(began[rows], met[call[rows]]), "size": np.maximum(sent, taken)}
    is_lock = is_one_of(operations["kind"], ["other"])[rows] & own.selected[rows]
    # A small send is buffered, and so is not what holds up a call with larger ones.
    rides_along = own.is_send[rows] & (own.size[rows] < LARGE_BYTES) & (found["size"] >= LARGE_BYTES)
    return select(found, (own.communicates[rows] | is_lock) & ~rides_along)


def _absences(trace: Trace, activity: Activity) -> Intervals:
    """Stretches outside MPI. Folded polls count for all the time that they span."""
    calls, axis = trace.calls, activity.axis
    folds = axis.intervals(calls.loc[calls["count"].to_numpy() > 1, ["rank", "start_ns", "end_ns"]])
    away = activity.recorded - activity.in_calls() - folds - activity.file_io.time()
    return away.at_least(int(links.longest_copy_ns(np.zeros(1))[0]))


def _last_members(trace: Trace, own: Lifetimes, rows: np.ndarray) -> np.ndarray:
    """For each of these collectives: the member that was the last to come back to it, or NONE."""
    number, post_ns, end_ns = (
        trace.operations[name].to_numpy() for name in ("collective", "post_ns", "complete_ns")
    )
    members = np.flatnonzero(own.nonblocking & (number != NONE) & np.isin(number, number[rows]))
    back_ns = (own.last_call - own.post + post_ns)[members]
    both = np.r_[members, rows]
    never = np.full(len(rows), np.iinfo(np.int64).min // 2)
    last = latest_in_group(number[both], np.r_[back_ns, never], end_ns[both])[len(members) :]
    return np.where((last != NONE) & (last < len(members)), both[last], NONE)


def _with_peers(trace: Trace, own: Lifetimes, waits: Columns) -> Columns:
    """Adds `busy` and `busy_rank`, and keeps those whose peer could have gone away."""
    operations, rows = trace.operations, waits["row"]
    busy = own.partner[rows]
    if len(at := np.flatnonzero(operations["collective"].to_numpy()[rows] != NONE)):
        busy[at] = _last_members(trace, own, rows[at])
    rank, is_one_sided = (
        operations["rank"].to_numpy(),
        is_one_of(operations["kind"], ["put", "get", "other"])[rows],
    )
    busy_rank = np.where(is_one_sided, operations["peer"].to_numpy()[rows], rank[busy])
    has_peer = is_one_sided | ((busy != NONE) & own.nonblocking[busy])
    has_peer &= (busy_rank != rank[rows]) & np.isin(busy_rank, trace.ranks["rank"])
    return select(waits | {"busy": busy, "busy_rank": busy_rank}, has_peer)


def stalls(trace: Trace, activity: Activity, own: Lifetimes) -> Stalls:
    if not len((waits := _long_waits(trace, own))["row"]) or not len(
        (waits := _with_peers(trace, own, waits))["row"]
    ):
        return Stalls(*[waits["row"]] * 5)
    rows, began, end, busy, size = (waits[name] for name in ("row", "began", "end", "busy", "size"))
    axis, away = activity.axis, _absences(trace, activity)
    # From here on, times with this added are the peer's.
    shift = axis.origin_of(waits["busy_rank"]) - axis.origin_of(trace.operations["rank"].to_numpy()[rows])
    back = (
        away.last_end(np.where(busy != NONE, np.minimum(own.complete[busy], end + shift), end + shift))
        - shift
    )
    left = (~away).last_end(back + shift - 1) - shift
    left, back = left.clip(began, end), back.clip(began, end)

    def without_core(start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        return activity.off_cpu.within(start, stop) + activity.off_cpu.within(start + shift, stop + shift)

    # The link goes on meanwhile, so a long wait for it is no stall, unless far less time finished the job.
    polls = activity.in_calls(is_one_of(trace.calls["role"], ["test"]))
    ns = np.where(waits["is_polled"], polls.within(left, back), back - left) - without_core(left, back)
    rest_ns, copy_ns = end - back - without_core(back, end), links.longest_copy_ns(size)
    link_ns = links.link_ns(trace, own, own.size.astype(float))[rows] * size / np.maximum(own.size[rows], 1)
    beyond_link = np.where(np.isnan(link_ns), ns > 2 * rest_ns, ns + rest_ns > SLOWER_THAN_LINK * link_ns)
    is_on_link = own.inter_node[rows] & (size >= LARGE_BYTES)
    is_held = (ns > copy_ns) & np.where(
        is_on_link, beyond_link & (2 * ns > rest_ns), rest_ns < np.maximum(copy_ns, ns)
    )
    is_held &= end - back >= own.size[rows] / QUICK_COPY
    is_held &= 2 * away.within(began + shift, back + shift) >= back - began
    return Stalls(*(values[is_held] for values in (rows, waits["call"], back, waits["busy_rank"], busy)))
