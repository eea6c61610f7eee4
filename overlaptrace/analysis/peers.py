"""Whom each operation waited for."""

from dataclasses import dataclass

import numpy as np

from overlaptrace import native
from overlaptrace.arrays import order_within, starts_run
from overlaptrace.trace import NONE, Trace

_BUFFERED = ("MPI_Bsend", "MPI_Ibsend", "MPI_Bsend_init")


@dataclass(frozen=True)
class Peers:
    """A value for each row of Trace.operations."""

    partner: np.ndarray  # of a send or a receive
    awaited: np.ndarray  # the peer's operation that was posted last, if after this one
    delay_ns: np.ndarray  # from this one's post to that of `awaited`
    # A partitioned send can begin with its first MPI_Pready, and its peer waits for the last. For all other
    # operations, both are the posting call.
    first_ready_call: np.ndarray
    ready_call: np.ndarray


def latest_in_group(group: np.ndarray, time: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """For each row, the row of its group with the latest `time` that is at most its `limit`, or NONE.

    Groups are numbered from 0, not too sparsely.
    """
    latest = native.run("latest_of_groups", group=group, time=time)["latest"]
    found = latest.take(group)
    if len(early := np.flatnonzero(time.take(found) > limit)):
        members = np.flatnonzero(np.bincount(group[early], minlength=len(latest)).take(group))
        both, count = np.r_[members, early], len(members)
        order = order_within(group[both], np.r_[time[members], limit[early]])
        before = np.empty(len(both), np.intp)
        before[order] = order[np.maximum.accumulate(np.where(order < count, np.arange(len(both)), 0))]
        row = both[before[count:]]
        found[early] = np.where((before[count:] < count) & (group[row] == group[early]), row, NONE)
    return found


def _ready_calls(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    post_call = trace.arrays.operations.post_call
    if trace.readies.empty:
        return post_call, post_call
    operation, call = (trace.readies[name].to_numpy() for name in ("operation", "call"))
    order = order_within(operation, trace.arrays.calls.start_ns[call])
    operation, call, first, last = operation[order], call[order], post_call.copy(), post_call.copy()
    is_last = np.roll(is_first := starts_run(operation), -1)
    first[operation[is_first]], last[operation[is_last]] = call[is_first], call[is_last]
    return first, last


def peers(trace: Trace) -> Peers:
    operations = trace.arrays.operations
    number, post, complete = operations.collective, operations.post_ns, operations.complete_ns
    rows, other = np.flatnonzero(number != NONE), operations.partner.copy()
    # The last rank to arrive before this one left.
    other[rows] = np.hstack((rows, NONE))[latest_in_group(number[rows], post[rows], complete[rows])]
    is_buffered = [name in _BUFFERED for name in operations.names("function")]
    first, last = _ready_calls(trace)
    offered_ns = post if trace.readies.empty else trace.arrays.calls.start_ns[last]
    given = {"operations": operations, "other": other, "offered_ns": offered_ns, "is_buffered": is_buffered}
    return Peers(**native.run("awaited_peers", **given), first_ready_call=first, ready_call=last)
