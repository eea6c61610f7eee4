"""Whom each operation waited for."""

from dataclasses import dataclass

import numpy as np

from overlaptrace import native
from overlaptrace.analysis.epochs import epochs
from overlaptrace.arrays import order_within, starts_run
from overlaptrace.arrays.intervals import latest_in_group
from overlaptrace.trace import NONE, Trace

_BUFFERED = ("MPI_Bsend", "MPI_Ibsend", "MPI_Bsend_init")


@dataclass(frozen=True)
class Peers:
    """A value for each row of Trace.operations."""

    partner: np.ndarray  # of a send or a receive
    awaited: np.ndarray  # the peer's operation that was posted last, if after this one
    delay_ns: np.ndarray  # from this one's post to that of `awaited`
    # A partitioned send can begin with its first MPI_Pready, and its peer waits for the last. A target
    # waits for the MPI_Win_complete of an access. For all other operations, both are the posting call.
    first_ready_call: np.ndarray
    ready_call: np.ndarray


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
    if len((one_sided := epochs(trace)).accesses):
        other[one_sided.rows], last = one_sided.other, last.copy()
        last[one_sided.accesses] = operations.complete_call[one_sided.accesses]
    offered_ns = post if last is operations.post_call else trace.arrays.calls.start_ns[last]
    given = {"operations": operations, "other": other, "offered_ns": offered_ns, "is_buffered": is_buffered}
    return Peers(**native.run("awaited_peers", **given), first_ready_call=first, ready_call=last)
