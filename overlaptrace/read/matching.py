"""Matches sends to receives and collectives across ranks.

MPI keeps order within a channel, so the n-th send is for the n-th receive, and no clocks are needed.
A channel belongs to its receiving rank: matching any set of ranks needs only the sends addressed to them.
"""

import numpy as np

from overlaptrace.arrays import is_among, order_by, order_within, starts_run
from overlaptrace.read.columns import Columns, concatenate, group_numbers, select
from overlaptrace.read.format import Op
from overlaptrace.read.operations import PENDING, SENDS, VOID
from overlaptrace.team import Team
from overlaptrace.team.routes import Numbering, Route
from overlaptrace.trace import NONE

_ENDS = [*SENDS, Op.RECEIVE, Op.PARTITIONED_RECEIVE, Op.PROBE]
_END_OF_A_CHANNEL = 2**44


def _entries(operations: Columns, skipped: Columns, kinds: list[Op], *keys: str) -> Columns:
    """Operations of these kinds, and beside them those that were only counted, with row NONE."""
    rows = np.flatnonzero(
        is_among(operations["kind"], kinds)
        & (operations["comm"] != NONE)
        & ~is_among(operations["state"], VOID)
    )
    keys = ("kind", "rank", "comm", "order_ns", *keys)
    recorded = {name: operations[name][rows] for name in keys}
    # A probe looks at the next message of its channel and does not take it.
    recorded |= {"row": rows, "count": recorded["kind"] != int(Op.PROBE)}
    if not len(passed := np.flatnonzero(is_among(skipped["kind"], kinds))):
        return recorded
    counted = {name: skipped[name][passed] for name in (*keys, "count")} | {"row": np.full(len(passed), NONE)}
    return concatenate([recorded, counted])


def _places(queue: np.ndarray, entries: Columns) -> np.ndarray:
    """How many came before each entry in its queue. Queues are numbered from 0."""
    order, turn = order_by(queue), 2 * entries["order_ns"] + (entries["count"] > 0)
    is_first, turns = starts_run(queue[order]), turn[order]
    # Only threads, matched probes and pauses put a queue's rows out of order.
    if ((turns[1:] < turns[:-1]) & ~is_first[1:]).any():
        order = order_within(queue, turn)
    count, firsts = entries["count"][order], np.flatnonzero(is_first)
    before = np.cumsum(count) - count
    places = np.empty(len(order), np.int64)
    places[order] = before - np.repeat(before[firsts], np.diff(firsts, append=len(order)))
    return places


def _message_ends(numbering: Numbering, operations: Columns, skipped: Columns, complete: bool) -> Columns:
    """Each end that can be matched, with what it shares with the other: its channel and its place in that."""
    entries = _entries(operations, skipped, _ENDS, "peer", "tag")
    kind, rank, peer, row = (entries[name] for name in ("kind", "rank", "peer", "row"))
    sends = is_among(kind, SENDS)
    ends = {"receiver": np.where(sends, peer, rank), "sender": np.where(sends, rank, peer)}
    ends |= {name: entries[name] for name in ("comm", "tag", "kind")}
    queue = 2 * _channels(ends) + sends
    ends |= {"place": _places(queue, entries), "row": numbering.of(row)}
    usable = (row != NONE) & (peer != NONE) & (entries["tag"] != NONE)
    # A long run may have dropped more channels than the recorder could count. What follows is then matched
    # from the end, where every message has arrived.
    marks = select(skipped, np.flatnonzero(skipped["kind"] == int(Op.NONE)))
    if numbering.team.combine(bool(marks["count"].any()), any) and len(marks["rank"]):
        later = entries["order_ns"] > marks["order_ns"][np.searchsorted(marks["rank"][:-1], rank)]
        arrived = (row == NONE) | sends | (operations["state"][row] != PENDING)
        lengths = np.bincount(queue, entries["count"] * arrived).astype(np.int64)
        ends["place"] += later * (_END_OF_A_CHANNEL - lengths[queue])
        usable &= ~later | complete
    return ends if usable.all() else select(ends, np.flatnonzero(usable))


def _channels(ends: Columns) -> np.ndarray:
    partitioned = ends["kind"] >= int(Op.PARTITIONED_SEND)
    return group_numbers(*(ends[name] for name in ("receiver", "sender", "comm", "tag")), partitioned)


def _messages(ends: Columns) -> np.ndarray:
    """The same small number for the ends of one message."""
    channel, place = _channels(ends), ends["place"]
    lengths = np.zeros(channel.max(initial=-1) + 1, np.int64)
    np.maximum.at(lengths, channel, place + 1)
    # Pauses leave places out, perhaps too many to number them all.
    if lengths.sum(dtype=float) > 2 * len(place):
        return group_numbers(channel, place)
    return (np.cumsum(lengths) - lengths)[channel] + place


def _pair_off(ends: Columns) -> np.ndarray:
    """The row of each end's partner."""
    kind, row = ends["kind"], ends["row"]
    slot, takers = 2 * _messages(ends) + is_among(kind, SENDS), np.flatnonzero(kind != int(Op.PROBE))
    # Each message has two slots side by side, for its receive and its send.
    rows = np.full(slot.max(initial=0) + 2, NONE, row.dtype)
    rows[slot[takers]] = row[takers]
    return rows[slot ^ 1]


def match_messages(
    numbering: Numbering, operations: Columns, skipped: Columns, first_ranks: np.ndarray, complete: bool
) -> np.ndarray:
    """The partner of each operation, as a row of the whole trace. `first_ranks` has each block's first."""
    team = numbering.team
    ends = team.park(_message_ends(numbering, operations, skipped, complete))
    route = Route(team, np.searchsorted(first_ranks[1:], ends["receiver"], side="right"))
    found = route.reply(_pair_off(route.send(**ends)))
    partner = np.full(numbering.count, NONE, numbering.dtype)
    partner[ends["row"] - numbering.first] = found
    return partner


def _collective_members(operations: Columns, skipped: Columns) -> Columns:
    entries = _entries(operations, skipped, [Op.COLLECTIVE], "channel")
    series = entries["comm"].astype(np.int64) << 32 | entries["channel"]
    members = {"series": series, "place": _places(group_numbers(series, entries["rank"]), entries)}
    return select(members | {"row": entries["row"]}, np.flatnonzero(entries["row"] != NONE))


def match_collectives(team: Team, operations: Columns, skipped: Columns) -> np.ndarray:
    """For each operation, a number that it shares with the same collective on the other ranks."""
    members = _collective_members(operations, skipped)
    rows = members.pop("row")
    route = Route(team, (members["place"] + (members["series"] >> 32)) % team.size)
    instance = group_numbers(*route.send(**members).values())
    del members
    instances = Numbering(team, int(instance.max(initial=-1)) + 1)
    found = route.reply(instances.of(instance))
    numbers = np.full(len(operations["kind"]), NONE, instances.dtype)
    numbers[rows] = found
    return numbers
