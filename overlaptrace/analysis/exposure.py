"""Exposed time: split into waiting, transfer and overhead, and charged to operations."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.intervals import Claims, Intervals
from overlaptrace.analysis.lifetimes import Lifetimes
from overlaptrace.analysis.peers import latest_in_group
from overlaptrace.arrays import flags_at
from overlaptrace.read.columns import group_numbers
from overlaptrace.trace import NONE, ROLES, Trace

# What a call costs whatever it moves.
CALL_OVERHEAD_NS = 1000
# Operations in flight together share time by their bytes, and each counts for this many more.
WEIGHT_OF_AN_OPERATION = 1024
# A peer's send and receive are equally late if they lie within this share of the wait of each other.
EQUALLY_LATE = 0.1


@dataclass(frozen=True)
class Exposure:
    pieces: pd.DataFrame  # Analysis.exposed
    exposed: Intervals
    transfer: Intervals
    transfer_role: np.ndarray  # for each piece of `transfer`, its call's position in ROLES
    in_flight: Claims
    weight: np.ndarray
    # For each operation, in nanoseconds. `beside_compute` is call time, not waiting, that another thread hid.
    waiting_ns: np.ndarray
    transfer_ns: np.ndarray
    overhead_ns: np.ndarray
    beside_compute_ns: np.ndarray

    def transfer_in(self, role: str) -> Intervals:
        rows = np.flatnonzero(self.transfer_role == ROLES.index(role))
        return Intervals(self.transfer.start[rows], self.transfer.end[rows])


def _blamed(trace: Trace, life: Lifetimes, late: np.ndarray) -> np.ndarray:
    """A send passes the blame to a receive from the same peer that is equally late.

    Posting that peer's receive sooner would only move the wait to there.
    """
    rank, peer = (trace.operations[name].to_numpy()[late] for name in ("rank", "peer"))
    ready = life.ready[late]
    slack = (EQUALLY_LATE * np.maximum(ready - life.post[late], 0)).astype(np.int64)
    is_receive = life.is_receive[late] & (life.awaited[late] != NONE)
    found = latest_in_group(group_numbers(rank, peer), np.where(is_receive, ready, -1), ready + slack)
    passed = life.is_send[late] & (found != NONE) & is_receive[found] & (ready[found] >= ready - slack)
    return np.where(passed, late[found], late)


def _waits(trace: Trace, life: Lifetimes, moved_data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each call: until when it waited for a peer to post, and on account of which operation."""
    calls = trace.calls
    complete_call = trace.operations["complete_call"].to_numpy()
    until, culprit = np.zeros(len(calls), np.int64), np.full(len(calls), NONE, np.int32)
    met = np.where(life.awaited != NONE, life.peer_post, life.ready)
    late = np.flatnonzero(life.communicates & (complete_call != NONE) & (met != life.post))
    late = late[np.argsort(met[late], kind="stable")]
    until[complete_call[late]] = met[late]
    culprit[complete_call[late]] = _blamed(trace, life, late)

    # A poll that found nothing waits for whatever its thread completes next.
    polls = np.flatnonzero(calls["empty"].to_numpy() & ~moved_data)
    if len(polls):
        completing = np.append(np.flatnonzero(flags_at(complete_call, len(calls))), len(calls) - 1)
        following, lane = completing[np.searchsorted(completing, polls)], calls["lane"].to_numpy()
        following = np.where(lane[following] == lane[polls], following, polls)
        until[polls], culprit[polls] = until[following], culprit[following]
    return until, culprit


def in_flight(
    life: Lifetimes, rows: np.ndarray, weight: np.ndarray, begin: np.ndarray, end: np.ndarray
) -> Claims:
    """Between `begin` and `end`, an operation is in flight in its posting call, and once it is ready.

    Those two have a value for each of `rows`.
    """
    posted = life.posted[rows]
    start = np.maximum(life.post[rows], begin)
    resumed = np.maximum(np.maximum(life.ready[rows], posted), begin)
    # Most are ready by the end of that call, and make one interval of the two.
    unbroken = resumed == posted
    first_end = np.where(unbroken, np.maximum(end, posted), posted)
    second = np.flatnonzero(~unbroken)
    owner = np.concatenate([rows, rows[second]])
    starts = np.concatenate([np.minimum(start, posted), resumed[second]])
    return Claims(len(weight), owner, starts, np.concatenate([first_end, end[second]]), weight[owner])


def _outside_compute(trace: Trace, activity: Activity) -> tuple[np.ndarray | slice, np.ndarray, np.ndarray]:
    """The pieces of communication calls with no compute beside them, as from Intervals.cut."""
    # It takes another thread, or a GPU, to compute during a call.
    if trace.lanes["main"].to_numpy().all() and trace.device_work.empty:
        return slice(None), activity.starts, activity.ends
    return (~activity.compute).cut(activity.starts, activity.ends)


def exposure(trace: Trace, activity: Activity, life: Lifetimes, moved_data: np.ndarray) -> Exposure:
    """`moved_data` flags the calls in which bytes were seen to land."""
    until, culprit = _waits(trace, life, moved_data)
    weight = life.size + WEIGHT_OF_AN_OPERATION
    rows = np.flatnonzero(life.communicates)
    claims = in_flight(life, rows, weight, life.post[rows], life.complete[rows])

    waited_in_call = np.clip(until.take(activity.calls), activity.starts, activity.ends)
    owner, start, end = _outside_compute(trace, activity)
    call = activity.calls[owner]
    waited = np.clip(waited_in_call[owner], start, end)
    # Polls that spin on data in flight are its transfer, however short each one is.
    moving = np.minimum(waited + CALL_OVERHEAD_NS * ~trace.calls["empty"].to_numpy().take(call), end)
    long = np.flatnonzero(moving < end)
    piece, transfer_start, transfer_end = claims.held.cut(moving[long], end[long])
    transfer = Intervals(transfer_start, transfer_end)
    waiting_ns, transfer_ns = waited - start, np.zeros(len(call), np.int64)
    np.add.at(transfer_ns, long[piece], transfer_end - transfer_start)
    times = {"waiting_ns": waiting_ns, "transfer_ns": transfer_ns, "overhead_ns": end - waited - transfer_ns}
    pieces = pd.DataFrame({**activity.axis.table(start, end), "call": call, **times}, copy=False)

    waits = np.flatnonzero(waiting_ns > 0)
    waits = waits[culprit.take(call[waits]) != NONE]
    beside_compute = Intervals(start[:0], end[:0])
    if (end - start).sum() < (activity.ends - activity.starts).sum():
        beside_compute = Intervals.union(waited_in_call, activity.ends) & activity.compute
    return Exposure(
        pieces=pieces,
        exposed=Intervals(start, end),
        transfer=transfer,
        transfer_role=trace.calls["role"].array.codes.take(call[long[piece]]),
        in_flight=claims,
        weight=weight,
        waiting_ns=np.bincount(culprit.take(call[waits]), waiting_ns[waits], len(weight)).astype(float),
        transfer_ns=claims.share(transfer),
        overhead_ns=claims.share(Intervals.union(waited, moving)),
        beside_compute_ns=claims.share(beside_compute),
    )
