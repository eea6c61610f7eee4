"""Matches sends to receives and collectives across ranks.

MPI keeps order within a channel, so the n-th send is for the n-th receive, and no clocks are needed.
A channel belongs to its receiving rank: matching any set of ranks needs only the sends addressed to them.
"""

import numpy as np

from overlaptrace.read.columns import Columns, concatenate, group_numbers, select
from overlaptrace.read.format import Op
from overlaptrace.team import Team
from overlaptrace.team.routes import Numbering, Route
from overlaptrace.trace import NONE, OPERATION_STATES

_VOID = [OPERATION_STATES.index(state) for state in ("cancelled", "failed")]
_KEYS = ("kind", "rank", "comm", "peer", "tag", "channel", "order_ns")


def _entries(operations: Columns, skipped: Columns, kinds: list[Op]) -> Columns:
    """Operations of these kinds, and beside them those that were only counted, with row NONE."""
    rows = np.flatnonzero(
        np.isin(operations["kind"], kinds)
        & (operations["comm"] != NONE)
        & ~np.isin(operations["state"], _VOID)
    )
    passed = np.isin(skipped["kind"], kinds)
    recorded = {name: operations[name][rows] for name in _KEYS}
    counted = {name: skipped[name][passed] for name in _KEYS}
    # A probe looks at the next message of its channel and does not take it.
    recorded |= {"row": rows, "count": (recorded["kind"] != Op.PROBE).astype(np.int64)}
    counted |= {"row": np.full(passed.sum(), NONE), "count": skipped["count"][passed]}
    return concatenate([recorded, counted])


def _places(queue: np.ndarray, entries: Columns) -> np.ndarray:
    """How many came before each entry in its queue."""
    order = np.lexsort((entries["count"] > 0, entries["order_ns"], queue))
    before = np.cumsum(entries["count"][order]) - entries["count"][order]
    is_first = np.diff(queue[order], prepend=-1) != 0
    places = np.empty(len(order), np.int64)
    places[order] = before - np.maximum.accumulate(np.where(is_first, before, 0))
    return places


def _message_ends(numbering: Numbering, operations: Columns, skipped: Columns) -> Columns:
    """Each end that can be matched, with what it shares with the other: its channel and its place in that."""
    entries = _entries(
        operations, skipped, [Op.SEND, Op.RECEIVE, Op.PROBE, Op.PARTITIONED_SEND, Op.PARTITIONED_RECEIVE]
    )
    kind, rank, peer, row = (entries[name] for name in ("kind", "rank", "peer", "row"))
    sends = (kind == Op.SEND) | (kind == Op.PARTITIONED_SEND)
    ranks = np.where(sends, peer, rank).astype(np.int64) << 32 | np.where(sends, rank, peer).astype(np.uint32)
    context = (entries["comm"].astype(np.int64) * 2 + (kind >= Op.PARTITIONED_SEND)) << 32
    context |= entries["tag"].astype(np.uint32)
    place = _places(group_numbers(ranks, context) * 2 + sends, entries)
    ends = {"ranks": ranks, "context": context, "place": place, "kind": kind, "row": numbering.of(row)}
    return select(ends, np.flatnonzero((row != NONE) & (peer != NONE) & (entries["tag"] != NONE)))


def _pair_off(ends: Columns) -> np.ndarray:
    message = group_numbers(ends["ranks"], ends["context"], ends["place"])
    kind, row = ends["kind"], ends["row"]
    sends = (kind == Op.SEND) | (kind == Op.PARTITIONED_SEND)
    receives = ~sends & (kind != Op.PROBE)
    send_of, receive_of = np.full((2, len(message)), NONE, row.dtype)
    send_of[message[sends]], receive_of[message[receives]] = row[sends], row[receives]
    return np.where(sends, receive_of[message], send_of[message])


def match_messages(
    numbering: Numbering, operations: Columns, skipped: Columns, first_ranks: np.ndarray
) -> np.ndarray:
    """The partner of each operation, as a row of the whole trace. `first_ranks` has each block's first."""
    team = numbering.team
    ends = team.park(_message_ends(numbering, operations, skipped))
    route = Route(team, np.searchsorted(first_ranks[1:], ends["ranks"] >> 32, side="right"))
    found = route.reply(_pair_off(route.send(**ends)))
    partner = np.full(numbering.count, NONE, numbering.dtype)
    partner[ends["row"] - numbering.first] = found
    return partner


def _collective_members(operations: Columns, skipped: Columns) -> Columns:
    entries = _entries(operations, skipped, [Op.COLLECTIVE])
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
