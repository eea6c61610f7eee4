"""Whom each operation waited for. Rows of other ranks' operations count through the whole trace."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.arrays import is_one_of, order_within
from overlaptrace.team import Team
from overlaptrace.team.routes import Lookup, Numbering, Route
from overlaptrace.trace import NONE, Trace


@dataclass(frozen=True)
class Peers:
    """The arrays have a value for each row of Trace.operations."""

    numbering: Numbering
    partner: np.ndarray  # of a send or a receive
    of_partner: Lookup
    awaited: np.ndarray  # the peer's operation that was posted last, if after this one
    delay_ns: np.ndarray  # from this one's post to that of `awaited`


def latest_in_group(group: np.ndarray, time: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """For each row, the row of its group with the latest `time` that is at most its `limit`, or NONE."""
    count = len(group)
    order = order_within(np.r_[group, group], np.r_[time, limit])
    latest = np.maximum.accumulate(np.where(order < count, np.arange(2 * count), 0))
    found = np.empty(2 * count, np.int64)
    found[order] = order[latest]
    found = found[count:]
    return np.where((found < count) & (np.r_[group, group][found] == group), found, NONE)


def _last_arrivals(numbering: Numbering, trace: Trace, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For these collectives, the row and the post of the last rank to arrive before this one left."""
    number, post, complete = (
        trace.operations[name].to_numpy() for name in ("collective", "post_ns", "complete_ns")
    )
    route = Route(numbering.team, number[rows] % numbering.team.size)
    members = route.send(
        row=numbering.of(rows), number=number[rows], post=post[rows], complete=complete[rows]
    )
    latest = latest_in_group(members["number"], members["post"], members["complete"])
    row, time = np.where(latest != NONE, members["row"][latest], NONE), members["post"][latest]
    del members, latest
    return route.reply(row), route.reply(time)


def peers(team: Team, trace: Trace) -> Peers:
    operations = trace.operations
    post, complete, found = (operations[name].to_numpy() for name in ("post_ns", "complete_ns", "partner"))
    numbering = Numbering(team, len(operations))
    is_probe = (operations["kind"] == "probe").to_numpy()
    partner = team.park(np.where(is_probe, NONE, found))
    of_partner = Lookup(numbering, partner)
    collectives = np.flatnonzero(operations["collective"].to_numpy() != NONE)
    arrivals = _last_arrivals(numbering, trace, collectives)
    probed_ns = Lookup(numbering, found[is_probe])(post)

    awaited_ns, awaited = of_partner(post), found.astype(numbering.dtype)
    awaited[collectives], awaited_ns[collectives] = arrivals
    awaited_ns[is_probe] = probed_ns
    buffered = is_one_of(operations["function"], ["MPI_Bsend", "MPI_Ibsend", "MPI_Bsend_init"])
    # The polls before a probe that succeeds were waiting for its message.
    in_time = (awaited != NONE) & ((awaited_ns > post) | is_probe) & (awaited_ns <= complete) & ~buffered
    return Peers(
        numbering, partner, of_partner, np.where(in_time, awaited, NONE), (awaited_ns - post) * in_time
    )
