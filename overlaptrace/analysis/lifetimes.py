"""When each operation could move: from the moment that its peers had posted too, until it completed."""

from dataclasses import dataclass

import numpy as np

from overlaptrace import native
from overlaptrace.analysis import thresholds
from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.peers import Peers
from overlaptrace.arrays import flags_at
from overlaptrace.arrays.columns import Columns
from overlaptrace.trace import NONE, SYNCHRONOUS_SENDS, Trace
from overlaptrace.trace.window import Window

UNKNOWN_SIZE = 33
SIZE_CLASSES = UNKNOWN_SIZE + 1


@dataclass(frozen=True)
class Lifetimes:
    """A value for each row of Trace.operations. Times are on the axis, at the operation's own rank."""

    is_send: np.ndarray
    is_receive: np.ndarray
    is_collective: np.ndarray
    communicates: np.ndarray  # selected; not file access, nor cancelled or failed
    selected: np.ndarray  # posted or completed in the selected part of the trace
    nonblocking: np.ndarray
    is_lasting: np.ndarray  # so many others were posted before its last call that it is no part of their time
    inter_node: np.ndarray
    size: np.ndarray  # bytes, in the larger direction; 0 if unknown
    size_class: np.ndarray  # 0 for no data, UNKNOWN_SIZE, or n for sizes from 4 ** (n - 1) to under 4 ** n
    partner: np.ndarray  # of a send or a receive
    awaited: np.ndarray  # the peer's operation that was posted last, if after this one
    ready_call: np.ndarray  # the call that its peer waits for; see Peers
    post: np.ndarray
    posted: np.ndarray  # the end of the posting call
    peer_post: np.ndarray  # of `awaited`
    ready: np.ndarray
    last_call: np.ndarray  # the start of the completing call
    complete: np.ndarray

    def of_partner(self, values: np.ndarray, otherwise: float = 0) -> np.ndarray:
        """Any column's value at each operation's partner."""
        return np.hstack((values, np.array(otherwise, values.dtype))).take(self.partner)


def _inter_node(trace: Trace) -> np.ndarray:
    operations = trace.arrays.operations
    host, cross_node = (
        np.hstack((trace.host_numbers, np.int32(NONE))),
        trace.arrays.communicators.cross_node,
    )
    if len(host) == 1 or (not trace.host_numbers.any() and not cross_node.any()):
        return np.zeros(len(operations), bool)
    own, other = host.take(operations.rank), host.take(operations.peer)
    cross_node = np.hstack((cross_node, False)).take(operations.comm)
    return np.where(operations.has("kind", "collective") | (other == NONE), cross_node, own != other)


def lacks_members(trace: Trace, rows: np.ndarray) -> np.ndarray:
    """Whether each of these operations is a collective that the trace has of only some of its ranks."""
    number, comm = (trace.operations[name].to_numpy() for name in ("collective", "comm"))
    used, place = np.unique(comm[rows], return_inverse=True)
    members = trace.communicators["members"]
    sizes = np.array([len(members.iat[own]) if own != NONE else 0 for own in used.tolist()])[place]
    return (number[rows] != NONE) & (np.bincount(number + 1)[number[rows] + 1] < sizes)


def _unmet_beyond_horizon(window: Window) -> np.ndarray:
    """The operations that outlast a window, and lack a peer in it. They wait for all of its time."""
    operations = window.trace.arrays.operations
    rows = np.flatnonzero(operations.complete_ns > window.horizon_ns)
    if not len(rows):
        return rows
    is_message = operations.has("kind", "send", "receive", "probe")[rows]
    unmatched = is_message & (operations.partner[rows] == NONE)
    return rows[lacks_members(window.trace, rows) | unmatched]


def _in_open_calls(trace: Trace) -> np.ndarray:
    """The operations whose last call never returned. The rank may have died in it, so no peer is to blame."""
    if not (is_open := trace.arrays.calls.open).any():
        return np.zeros(0, int)
    return np.flatnonzero(np.hstack((is_open, False))[trace.arrays.operations.complete_call])


def _unbuffered(trace: Trace) -> np.ndarray:
    """For each operation: whether it is a synchronous send, or the Test that ended it had just failed."""
    calls, operations = trace.arrays.calls, trace.arrays.operations
    flags = operations.has("function", *SYNCHRONOUS_SENDS)
    if not len(polls := np.flatnonzero(calls.empty)):
        return flags
    # A loop may poll several things in turn.
    others = np.r_[np.flatnonzero(~calls.empty), len(calls) - 1]
    ends = others[np.searchsorted(others[:-1], polls)]
    is_same = (calls.site[ends] == calls.site[polls]) & (calls.function[ends] == calls.function[polls])
    failed = flags_at(ends[is_same & (calls.lane[ends] == calls.lane[polls])], len(calls))
    # A Testall may have failed for any of its requests.
    several = np.bincount(operations.complete_call + 1, minlength=len(calls) + 1)[1:] > 1
    failed &= ~(several & calls.has("function", "MPI_Testall"))
    return flags | np.hstack((failed, False)).take(operations.complete_call)


def _await_partitions(trace: Trace, activity: Activity, peers: Peers, times: Columns) -> None:
    """Both ends of a partitioned message are ready once it has been started, and its first partition is."""
    sends = np.unique(trace.readies["operation"])
    rows = np.r_[sends, peers.partner[sends]]
    sends, rows = np.r_[sends, sends][rows != NONE], rows[rows != NONE]
    post_ns, other = trace.arrays.operations.post_ns, peers.partner[rows]
    ready_ns = np.maximum(
        trace.arrays.calls.start_ns[peers.first_ready_call[sends]],
        post_ns[np.where(other != NONE, other, rows)],
    )
    ready = activity.axis.at(trace.arrays.operations.rank[rows], ready_ns)
    times["ready"][rows] = ready.clip(times["post"][rows], times["complete"][rows])


def lifetimes(window: Window, activity: Activity, peers: Peers) -> Lifetimes:
    trace, operations = window.trace, window.trace.arrays.operations
    given = {"axis": activity.axis, "operations": operations, "activity": activity, "peers": peers}
    given["thresholds"] = thresholds
    times = native.run("operation_lifetimes", **given, unbuffered=_unbuffered(trace))["own"]
    if not trace.readies.empty:
        _await_partitions(trace, activity, peers, times)
    times["size_class"][operations.bytes == NONE] = UNKNOWN_SIZE
    unmet = np.r_[_unmet_beyond_horizon(window), _in_open_calls(trace)]
    times["ready"][unmet], times["awaited"][unmet] = times["complete"][unmet], NONE
    selected = np.ones(len(operations), bool)
    if not trace.unselected.empty:
        in_calls = (
            activity.run.within(times[start], times[end])
            for start, end in (("post", "posted"), ("last_call", "complete"))
        )
        selected = sum(in_calls) > 0  # type: ignore[assignment]
    is_void = operations.has("kind", "io", "other") | operations.has("state", "cancelled", "failed")
    return Lifetimes(
        is_send=operations.has("kind", "send"),
        is_receive=operations.has("kind", "receive"),
        is_collective=operations.has("kind", "collective"),
        communicates=selected & ~is_void,
        selected=selected,
        nonblocking=operations.post_call != operations.complete_call,
        inter_node=_inter_node(trace),
        partner=peers.partner,
        ready_call=peers.ready_call,
        **times,
    )
