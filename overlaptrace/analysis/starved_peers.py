"""Calls that a peer held up by having no core or by a nap. That is waiting, though the peer had posted."""

import numpy as np

from overlaptrace.analysis import links
from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.lifetimes import LARGE_BYTES, Lifetimes
from overlaptrace.analysis.peers import latest_in_group
from overlaptrace.team.routes import Numbering, Route
from overlaptrace.trace import NONE, Trace


def _absence(
    activity: Activity, rank: np.ndarray, start_ns: np.ndarray, end_ns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How long each rank was away in that time, and when it was running in MPI again."""
    start, end = activity.axis.at(rank, start_ns), activity.axis.at(rank, end_ns)
    away = activity.off_cpu | activity.naps
    back, calls = np.maximum(away.last_end(end), start), activity.in_calls()
    in_mpi = np.append(calls.start, 0)[np.searchsorted(calls.end, back, side="right")]
    back = np.where(in_mpi < end, np.maximum(back, in_mpi), back)
    return away.within(start, back), back - start + start_ns


def starved_until(numbering: Numbering, trace: Trace, activity: Activity, life: Lifetimes) -> np.ndarray:
    """For each operation: until when, on the axis, it waited for such a peer, or 0."""
    team, until = numbering.team, np.zeros(len(life.size), np.int64)
    if not team.combine(activity.off_cpu.total > 0 or activity.is_nap.any(), any):
        return until
    rank, number, post_ns, end_ns = (
        trace.operations[name].to_numpy() for name in ("rank", "collective", "post_ns", "complete_ns")
    )
    to_ns, began = post_ns - life.post, np.maximum(life.ready, life.last_call)
    # No copy takes this long. A large message between hosts may, on a slow link.
    overlong = life.complete - began > links.longest_copy_ns(life.size)
    overlong &= life.communicates & (~life.inter_node | (life.size < LARGE_BYTES))

    def note(rows: np.ndarray, starved_ns: np.ndarray, back_ns: np.ndarray) -> None:
        back = back_ns - to_ns[rows]
        explains = overlong[rows] & (back > began[rows]) & (2 * starved_ns >= back - began[rows])
        until[rows[explains]] = back[explains]

    rows = np.flatnonzero(overlong & (life.partner != NONE))
    route = numbering.route_to(life.partner[rows])
    asked = route.send(row=life.partner[rows], start=(life.ready + to_ns)[rows], end=end_ns[rows])
    own = asked["row"] - numbering.first
    found = _absence(activity, rank[own], asked["start"], np.minimum(asked["end"], end_ns[own]))
    del asked, own
    note(rows, *map(route.reply, found))

    rows = np.flatnonzero(overlong & (number != NONE))
    starved_ns, back_ns = _absence(activity, rank[rows], post_ns[rows], end_ns[rows])
    route = Route(team, number[rows] % team.size)
    members = route.send(
        number=number[rows], starved=starved_ns, back=back_ns * (starved_ns > 0), end=end_ns[rows]
    )
    last = latest_in_group(members["number"], members["back"], members["end"])
    note(rows, *(route.reply(members[name][last] * (last != NONE)) for name in ("starved", "back")))
    return until
