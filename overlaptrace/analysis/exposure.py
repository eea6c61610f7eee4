"""Exposed time: split into waiting, transfer and overhead, and charged to operations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from overlaptrace import native
from overlaptrace.analysis import thresholds
from overlaptrace.analysis.activity import Activity, polls_and_their_ends
from overlaptrace.analysis.lifetimes import Lifetimes
from overlaptrace.analysis.stalls import Stalls
from overlaptrace.analysis.thresholds import (
    WEIGHT_OF_AN_OPERATION,
)
from overlaptrace.arrays import scattered
from overlaptrace.arrays.columns import Columns
from overlaptrace.arrays.intervals import NOTHING, Claims, Intervals
from overlaptrace.trace import NONE, Trace

EXPOSED_CLASSES = ("waiting", "transfer", "overhead")

# Kinds of time. What is not waiting in a call is its overhead, or transfer in a post, a Test or another call.
OVERHEAD, IN_POSTS, IN_TESTS, IN_OTHERS = range(4)


@dataclass(frozen=True)
class Exposure:
    pieces: Columns  # of communication calls: call, start, waited (until when), end and transfer_ns
    exposed: Intervals
    waiting: Intervals
    transfer: Intervals
    paid: tuple[Intervals, np.ndarray]  # overhead and transfer, with each interval's kind of time
    in_flight: Claims
    weight: np.ndarray

    # The rest are for each operation, in nanoseconds.
    waiting_ns: np.ndarray
    late_ns: np.ndarray  # the part of its waiting before its peer had posted
    overslept_ns: np.ndarray  # the part in naps after that
    stalled_ns: np.ndarray  # and the part for a peer that made no progress
    paid_ns: np.ndarray  # a row for each kind of time
    transfer_ns: np.ndarray
    beside_compute_ns: np.ndarray  # call time, not waiting, that another thread hid
    # Call time after its peer had posted that was neither paid nor hidden: waiting, no core, or unselected.
    lost_ns: np.ndarray

    @property
    def starved_ns(self) -> np.ndarray:
        """The rest of its waiting, for a peer that had no core."""
        return self.waiting_ns - self.late_ns - self.overslept_ns - self.stalled_ns

    @property
    def overhead_ns(self) -> np.ndarray:
        return self.paid_ns[OVERHEAD]


def in_flight(
    lifetimes: Lifetimes, wanted: np.ndarray, weight: np.ndarray, begin: np.ndarray, end: np.ndarray
) -> Claims:
    """Each array has a value for every operation."""
    found = native.run(
        "operations_in_flight", lifetimes=lifetimes, wanted=wanted, begin=begin, end=end, weight=weight
    )
    return Claims(len(weight), **found["claims"])


def _waits(
    trace: Trace, activity: Activity, lifetimes: Lifetimes, moved_data: np.ndarray, held: Columns
) -> dict[str, Any]:
    """Whom each call waited for, and until when: a peer that was `late`, and one that `held` it up then.

    `held` has that time, `until`, and the call, for each operation.
    """
    polls, following = polls_and_their_ends(trace)
    given = {"calls": trace.arrays.calls, "operations": trace.arrays.operations, "lifetimes": lifetimes}
    beside_transfer = np.zeros(len(polls), bool)
    if trace.arrays.calls.has("role", "probe").any():
        large = lifetimes.communicates & (lifetimes.size >= thresholds.LARGE_BYTES)
        moving = Intervals.union(lifetimes.ready[large], lifetimes.complete[large])
        beside_transfer = moving.holding(activity.call_start[polls]) != NONE
    met = np.where(lifetimes.awaited != NONE, lifetimes.peer_post, lifetimes.ready)

    def last(wanted: np.ndarray, time: np.ndarray, call: np.ndarray) -> Columns:
        if not wanted.any():
            return {
                "until": np.zeros(len(moved_data), np.int64),
                "operation": np.full(len(moved_data), NONE, np.int32),
            }
        more = {
            "call_end": activity.call_end,
            "moved_data": moved_data,
            "polls": polls,
            "following": following,
            "beside_transfer": beside_transfer,
            "thresholds": thresholds,
        }
        return native.run(
            "last_awaited", wanted=wanted, time=time, waiting_call=call, met=met, **given, **more
        )

    complete_call = trace.arrays.operations.complete_call
    is_late = lifetimes.communicates & (met != lifetimes.post) & (complete_call != NONE)
    # A nap is charged to the operation that was ready last, even if no peer lacked a core.
    is_held = (held["until"] > 0) | (lifetimes.communicates & activity.is_nap.any())
    blamed = native.run("blamed_operations", is_late=is_late, thresholds=thresholds, **given)["blamed"]
    return {
        "late": last(is_late, met, complete_call),
        "held": last(is_held, held["until"], held["call"]),
        "blamed": blamed,
    }


def exposure(
    trace: Trace,
    activity: Activity,
    lifetimes: Lifetimes,
    moved_data: np.ndarray,
    starved_until: np.ndarray,
    stalls: Stalls,
) -> Exposure:
    """`moved_data` flags the calls in which bytes were seen to land."""
    held = {"until": starved_until.copy(), "call": trace.arrays.operations.complete_call.copy()}
    stalled = stalls.rows[is_later := stalls.until >= starved_until[stalls.rows]]
    held["until"][stalled], held["call"][stalled] = stalls.until[is_later], stalls.call[is_later]
    waits = _waits(trace, activity, lifetimes, moved_data, held)
    weight = lifetimes.size + WEIGHT_OF_AN_OPERATION
    claims = in_flight(lifetimes, lifetimes.communicates, weight, lifetimes.post, lifetimes.complete)

    # It takes another thread, or a GPU, to compute during a call.
    alone = trace.arrays.lanes.main.all() and trace.device_work.empty and not activity.threads.work.total
    hiding = NOTHING if alone else activity.compute & activity.in_calls
    unexposed = hiding | activity.threads.queued_in_mpi | activity.axis.intervals(trace.arrays.unselected)
    pieces = {
        "call": activity.calls,
        "start": activity.starts,
        "end": activity.ends,
        "is_nap": activity.is_nap,
    }
    beside_compute = lost = NOTHING
    if len(unexposed.start):
        owner, start, end = (~unexposed).cut(activity.starts, activity.ends)
        pieces = {
            "call": activity.calls.take(owner),
            "start": start,
            "end": end,
            "is_nap": activity.is_nap.take(owner),
        }
        peers_ready = waits["late"]["until"].take(activity.calls).clip(activity.starts, activity.ends)
        after_waiting = Intervals.union(peers_ready, activity.ends)
        beside_compute, lost = after_waiting & hiding, after_waiting & (unexposed - hiding)
        # A call moves nothing while a kernel has its core.
        beside_compute -= activity.cpu_kernels & activity.threads.queued_in_mpi

    given = {"calls": trace.arrays.calls, "lifetimes": lifetimes, "thresholds": thresholds}
    split = native.run("split_calls", pieces=pieces, in_flight=claims.held, **given, **waits)
    paid = Intervals(**split["paid"]), split["kind"]
    paid_ns = claims.shares(*paid)
    held_ns = split["waiting_ns"][stalled] - split["late_ns"][stalled] - split["overslept_ns"][stalled]
    return Exposure(
        pieces=pieces | {name: split[name] for name in ("waited", "transfer_ns")},
        exposed=Intervals(pieces["start"], pieces["end"]) | activity.local.time(),
        waiting=Intervals(**split["waiting"]),
        transfer=Intervals(**split["transfer"]),
        paid=paid,
        in_flight=claims,
        weight=weight,
        **{name: split[name] for name in ("waiting_ns", "late_ns", "overslept_ns")},
        stalled_ns=scattered(stalled, held_ns, len(weight)),
        paid_ns=paid_ns,
        transfer_ns=paid_ns[IN_POSTS:].sum(axis=0),
        beside_compute_ns=claims.share(beside_compute),
        lost_ns=claims.share(Intervals(**split["held_up"]) | lost),
    )
