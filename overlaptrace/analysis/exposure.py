"""Exposed time: split into waiting, transfer and overhead, and charged to operations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.analysis.activity import Activity, polls_and_their_ends
from overlaptrace.analysis.lifetimes import Lifetimes
from overlaptrace.analysis.peers import latest_in_group
from overlaptrace.analysis.thresholds import (
    CALL_OVERHEAD_NS,
    EQUALLY_LATE,
    LARGE_BYTES,
    WEIGHT_OF_AN_OPERATION,
)
from overlaptrace.arrays import is_one_of, scattered
from overlaptrace.arrays.columns import Columns, group_numbers
from overlaptrace.arrays.intervals import NOTHING, Claims, Intervals
from overlaptrace.trace import NONE, ROLES, Trace

EXPOSED_CLASSES = ("waiting", "transfer", "overhead")


@dataclass(frozen=True)
class Exposure:
    pieces: Columns  # of communication calls: call, start, waited (until when), end and transfer_ns
    exposed: Intervals
    waiting: Intervals
    transfer: Intervals
    transfer_role: np.ndarray  # for each piece of `transfer`, its call's position in ROLES
    in_flight: Claims
    weight: np.ndarray
    # The rest are for each operation, in nanoseconds.
    waiting_ns: np.ndarray
    late_ns: np.ndarray  # the part of its waiting before its peer had posted
    overslept_ns: np.ndarray  # and the part in naps after that
    transfer_ns: np.ndarray
    overhead_ns: np.ndarray
    beside_compute_ns: np.ndarray  # call time, not waiting, that another thread hid
    # Call time after its peer had posted that is none of these, nor hidden: no core, naps, or unselected.
    lost_ns: np.ndarray

    def transfer_in(self, role: str) -> Intervals:
        rows = np.flatnonzero(self.transfer_role == ROLES.index(role))
        return Intervals(self.transfer.start[rows], self.transfer.end[rows])


def _blamed(trace: Trace, lifetimes: Lifetimes, late: np.ndarray) -> np.ndarray:
    """A send passes the blame to a receive from the same peer that is equally late, and was posted in time.

    Posting that peer's receive sooner would only move the wait to there.
    """
    rank, peer = (trace.operations[name].to_numpy()[late] for name in ("rank", "peer"))
    ready = lifetimes.ready[late]
    slack = (EQUALLY_LATE * np.maximum(ready - lifetimes.post[late], 0)).astype(np.int64)
    is_receive = lifetimes.is_receive[late] & (lifetimes.awaited[late] != NONE)
    found = latest_in_group(group_numbers(rank, peer), np.where(is_receive, ready, -1), ready + slack)
    passed = lifetimes.is_send[late] & (found != NONE) & is_receive[found] & (ready[found] >= ready - slack)
    receive = late[found]
    passed &= (lifetimes.post[receive] <= lifetimes.last_call[late]) & (lifetimes.complete[receive] >= ready)
    return np.where(passed, receive, late)


class _Waits(NamedTuple):
    """For each call. Times are 0, and operations NONE, where it has none."""

    posted: np.ndarray  # when the last peer that it depends on had posted
    culprit: np.ndarray  # the operation with that peer
    running: np.ndarray  # when the last peer that lacked a core had one again
    subject: np.ndarray  # the operation with that peer, or else the one that was ready last


def _last_in_order(
    complete_call: np.ndarray, post: np.ndarray, call: np.ndarray, before: np.ndarray
) -> np.ndarray:
    """For each call and time: the last position among those it completes that were posted, or NONE."""
    posts = pd.DataFrame({"call": complete_call.astype(np.int64), "time": post}).sort_values("time")
    posts["position"] = posts.index.to_series().groupby(posts["call"]).cummax()
    asked = pd.DataFrame({"call": call.astype(np.int64), "time": before}).sort_values("time")
    found = pd.merge_asof(asked, posts, on="time", by="call", allow_exact_matches=False)
    return scattered(asked.index.to_numpy(), found["position"].fillna(NONE).to_numpy(np.int64), len(call))


def _waits(
    trace: Trace, activity: Activity, lifetimes: Lifetimes, moved_data: np.ndarray, starved_until: np.ndarray
) -> _Waits:
    count, complete_call = len(trace.calls), trace.operations["complete_call"].to_numpy()
    posted, running = np.zeros((2, count), np.int64)
    culprit, subject = np.full((2, count), NONE, np.int32)
    met = np.where(lifetimes.awaited != NONE, lifetimes.peer_post, lifetimes.ready)
    completed = lifetimes.communicates & (complete_call != NONE)
    late = np.flatnonzero(completed & (met != lifetimes.post))
    late = late[np.argsort(met[late], kind="stable")]
    posted[complete_call[late]] = met[late]
    culprit[complete_call[late]] = _blamed(trace, lifetimes, late)
    held = np.flatnonzero(completed if activity.is_nap.any() else completed & (starved_until > 0))
    held = held[np.lexsort((met[held], starved_until[held]))]
    running[complete_call[held]], subject[complete_call[held]] = starved_until[held], held

    # A poll that found nothing waits for what its thread completes next, as far as that had been posted.
    polls, following = polls_and_their_ends(trace)
    if len(polls) and len(met):
        probes = is_one_of(trace.calls["role"], ["probe"])
        # A probe's operation dates from its success, yet the probes before it looked for the same message.
        probing = probes[polls] & probes[following]
        for until, operation, rows, times in (
            (posted, culprit, late, met),
            (running, subject, held, starved_until),
        ):
            until[polls], operation[polls] = until[following], operation[following]
            too_new = lifetimes.post[operation[polls]] >= activity.call_end[polls]
            if len(early := np.flatnonzero(too_new & ~probing & (operation[polls] != NONE))):
                found = _last_in_order(
                    complete_call[rows],
                    lifetimes.post[rows],
                    following[early],
                    activity.call_end[polls[early]],
                )
                operation[polls[early]] = np.append(rows, NONE)[found]
                until[polls[early]] = np.append(times[rows], 0)[found]
            until[polls] *= ~moved_data[polls]
    return _Waits(posted, culprit, running, subject)


def in_flight(
    lifetimes: Lifetimes, rows: np.ndarray, weight: np.ndarray, begin: np.ndarray, end: np.ndarray
) -> Claims:
    """Between `begin` and `end`, an operation is in flight in its posting call, and once it is ready.

    Those two have a value for each of `rows`.
    """
    posted = lifetimes.posted[rows]
    start = np.maximum(lifetimes.post[rows], begin)
    resumed = np.maximum(np.maximum(lifetimes.ready[rows], posted), begin)
    # Most are ready by the end of that call, and make one interval of the two.
    unbroken = resumed == posted
    first_end = np.where(unbroken, np.maximum(end, posted), posted)
    second = np.flatnonzero(~unbroken)
    owner = np.concatenate([rows, rows[second]])
    starts = np.concatenate([np.minimum(start, posted), resumed[second]])
    return Claims(len(weight), owner, starts, np.concatenate([first_end, end[second]]), weight[owner])


def _charged(operation: np.ndarray, ns: np.ndarray, count: int) -> np.ndarray:
    rows = np.flatnonzero((ns > 0) & (operation != NONE))
    return (
        np.bincount(operation[rows], ns[rows], count).astype(float)
        if len(rows)
        else np.broadcast_to(0.0, count)
    )


def exposure(
    trace: Trace, activity: Activity, lifetimes: Lifetimes, moved_data: np.ndarray, starved_until: np.ndarray
) -> Exposure:
    """`moved_data` flags the calls in which bytes were seen to land."""
    waits = _waits(trace, activity, lifetimes, moved_data, starved_until)
    weight = lifetimes.size + WEIGHT_OF_AN_OPERATION
    rows = np.flatnonzero(lifetimes.communicates)
    claims = in_flight(lifetimes, rows, weight, lifetimes.post[rows], lifetimes.complete[rows])

    # It takes another thread, or a GPU, to compute during a call.
    alone = (
        trace.lanes["main"].to_numpy().all() and trace.device_work.empty and not activity.threads.work.total
    )
    hiding = NOTHING if alone else activity.compute
    unexposed = hiding | activity.threads.queued_in_mpi | activity.axis.intervals(trace.unselected)
    owner: np.ndarray | slice = slice(None)
    start, end = activity.starts, activity.ends
    if len(unexposed.start):
        owner, start, end = (~unexposed).cut(start, end)
    call = activity.calls[owner]
    subject = waits.subject.take(call)
    posted = np.clip(waits.posted.take(call), start, end)
    running = np.clip(waits.running.take(call), posted, end)
    # While a large message is on the link between hosts, a nap delays nothing.
    overslept = activity.is_nap[owner] & (subject != NONE)
    if overslept.any():
        overslept &= ~(lifetimes.inter_node & (lifetimes.size >= LARGE_BYTES))[subject]
    waited = np.where(overslept, end, running)

    # Polls that spin on data in flight are its transfer, however short each one is.
    moving = np.minimum(waited + CALL_OVERHEAD_NS * ~trace.calls["empty"].to_numpy().take(call), end)
    long = np.flatnonzero(moving < end)
    piece, transfer_start, transfer_end = claims.held.cut(moving[long], end[long])
    transfer, transfer_ns = Intervals(transfer_start, transfer_end), np.zeros(len(call), np.int64)
    np.add.at(transfer_ns, long[piece], transfer_end - transfer_start)

    late_ns = _charged(waits.culprit.take(call), posted - start, len(weight))
    beside_compute, lost = NOTHING, Intervals.union(posted, waited)
    if len(unexposed.start):
        peers_ready = np.clip(waits.posted.take(activity.calls), activity.starts, activity.ends)
        after_waiting = Intervals.union(peers_ready, activity.ends)
        beside_compute = after_waiting & hiding
        lost |= after_waiting & (unexposed - hiding)
    return Exposure(
        pieces={"call": call, "start": start, "waited": waited, "end": end, "transfer_ns": transfer_ns},
        exposed=Intervals(start, end) | activity.local.time(),
        waiting=Intervals.union(start, waited),
        transfer=transfer,
        transfer_role=trace.calls["role"].array.codes.take(call[long[piece]]),
        in_flight=claims,
        weight=weight,
        waiting_ns=late_ns + _charged(subject, waited - posted, len(weight)),
        late_ns=late_ns,
        overslept_ns=_charged(subject, waited - running, len(weight)),
        transfer_ns=claims.share(transfer),
        overhead_ns=claims.share(Intervals.union(waited, moving)),
        beside_compute_ns=claims.share(beside_compute),
        lost_ns=claims.share(lost),
    )
