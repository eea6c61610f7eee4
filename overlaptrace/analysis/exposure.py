"""Exposed time: split into waiting, transfer and overhead, and charged to operations."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.intervals import Claims, Intervals
from overlaptrace.analysis.lifetimes import Lifetimes, latest_in_group
from overlaptrace.trace import NONE, Trace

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
    in_flight: Claims
    weight: np.ndarray
    # For each operation, in nanoseconds. `beside_compute` is call time, not waiting, that another thread hid.
    waiting_ns: np.ndarray
    transfer_ns: np.ndarray
    overhead_ns: np.ndarray
    beside_compute_ns: np.ndarray


def _blamed(trace: Trace, life: Lifetimes, late: np.ndarray) -> np.ndarray:
    """A send passes the blame to a receive from the same peer that is equally late.

    Posting that peer's receive sooner would only move the wait to there.
    """
    rank, peer = (trace.operations[name].to_numpy(np.int64)[late] for name in ("rank", "peer"))
    ready = life.ready[late]
    slack = (EQUALLY_LATE * np.maximum(ready - life.post[late], 0)).astype(np.int64)
    is_receive = life.is_receive[late] & (life.awaited[late] != NONE)
    found = latest_in_group(rank << 32 | peer + 1, np.where(is_receive, ready, -1), ready + slack)
    passed = life.is_send[late] & (found != NONE) & is_receive[found] & (ready[found] >= ready - slack)
    return np.where(passed, late[found], late)


def _waits(trace: Trace, life: Lifetimes, moved_data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each call: until when it waited for a peer to post, and on account of which operation."""
    calls = trace.calls
    complete_call = trace.operations["complete_call"].to_numpy()
    until, culprit = np.zeros(len(calls), np.int64), np.full(len(calls), NONE)
    met = np.where(life.awaited != NONE, life.peer_post, life.ready)
    late = np.flatnonzero(life.communicates & (complete_call != NONE) & (met != life.post))
    late = late[np.argsort(met[late], kind="stable")]
    until[complete_call[late]] = met[late]
    culprit[complete_call[late]] = _blamed(trace, life, late)

    # A poll that found nothing waits for whatever its thread completes next.
    completes = np.zeros(len(calls), bool)
    completes[complete_call[complete_call != NONE]] = True
    rows = np.arange(len(calls))
    following = np.minimum.accumulate(np.where(completes, rows, len(calls) - 1)[::-1])[::-1]
    lane = calls["lane"].to_numpy()
    inherits = calls["empty"].to_numpy() & ~moved_data & (lane[following] == lane)
    source = np.where(inherits, following, rows)
    return until[source], culprit[source]


def in_flight(
    life: Lifetimes, rows: np.ndarray, weight: np.ndarray, begin: np.ndarray, end: np.ndarray
) -> Claims:
    """Between `begin` and `end`, an operation is in flight in its posting call, and once it is ready."""
    starts = np.maximum(
        np.r_[life.post[rows], np.maximum(life.ready, life.posted)[rows]], np.tile(begin[rows], 2)
    )
    ends = np.r_[life.posted[rows], end[rows]]
    return Claims(len(weight), np.tile(rows, 2), starts, ends, np.tile(weight[rows], 2))


def exposure(trace: Trace, activity: Activity, life: Lifetimes, moved_data: np.ndarray) -> Exposure:
    """`moved_data` flags the calls in which bytes were seen to land."""
    until, culprit = _waits(trace, life, moved_data)
    weight = life.size + WEIGHT_OF_AN_OPERATION
    claims = in_flight(life, np.flatnonzero(life.communicates), weight, life.post, life.complete)

    owner, start, end = (~activity.compute).cut(activity.starts, activity.ends)
    call = activity.calls[owner]
    waited = np.clip(until[call], start, end)
    # Polls that spin on data in flight are its transfer, however short each one is.
    fixed = np.where(trace.calls["empty"].to_numpy()[call], 0, CALL_OVERHEAD_NS)
    moving = np.minimum(waited + fixed, end)
    transfer = Intervals(*claims.held.cut(moving, end)[1:])
    transfer_ns = transfer.within(start, end)
    pieces = activity.axis.table(start, end).assign(
        call=call, waiting_ns=waited - start, transfer_ns=transfer_ns, overhead_ns=end - waited - transfer_ns
    )

    blamed = culprit[call] != NONE
    not_waiting = Intervals.union(
        np.clip(until[activity.calls], activity.starts, activity.ends), activity.ends
    )
    return Exposure(
        pieces=pieces,
        exposed=Intervals(start, end),
        transfer=transfer,
        in_flight=claims,
        weight=weight,
        waiting_ns=np.bincount(culprit[call][blamed], (waited - start)[blamed], len(weight)).astype(float),
        transfer_ns=claims.share(transfer),
        overhead_ns=claims.share(Intervals.union(waited, moving)),
        beside_compute_ns=claims.share(not_waiting & activity.compute),
    )
