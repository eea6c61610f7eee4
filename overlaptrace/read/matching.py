"""Matches sends to receives and collectives across ranks.

MPI keeps order within a channel, so the n-th send is for the n-th receive, and no clocks are needed.
A channel belongs to its receiving rank: matching any set of ranks needs only the sends addressed to them.
"""

import numpy as np

from overlaptrace.read.columns import Columns, concatenate, find_sorted, group_numbers
from overlaptrace.read.format import Op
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


def match_messages(operations: Columns, skipped: Columns) -> np.ndarray:
    """The partner of each operation."""
    entries = _entries(
        operations, skipped, [Op.SEND, Op.RECEIVE, Op.PROBE, Op.PARTITIONED_SEND, Op.PARTITIONED_RECEIVE]
    )
    kind, rank, peer, row = (entries[name] for name in ("kind", "rank", "peer", "row"))
    sends = (kind == Op.SEND) | (kind == Op.PARTITIONED_SEND)
    channel = group_numbers(
        np.where(sends, peer, rank).astype(np.int64) << 32 | np.where(sends, rank, peer).astype(np.uint32),
        entries["comm"].astype(np.int64) << 32 | entries["tag"].astype(np.uint32),
        kind >= Op.PARTITIONED_SEND,
    )
    message = group_numbers(channel, _places(channel * 2 + sends, entries))
    usable = (row != NONE) & (peer != NONE) & (entries["tag"] != NONE)

    send_of = np.full(len(message), NONE)
    send_of[message[sends & usable]] = row[sends & usable]
    partner = np.full(len(operations["kind"]), NONE, np.int32)
    takers = np.flatnonzero(~sends & usable)
    partner[row[takers]] = send_of[message[takers]]
    receives = row[takers[kind[takers] != Op.PROBE]]
    receives = receives[partner[receives] != NONE]
    partner[partner[receives]] = receives
    return partner


def match_collectives(operations: Columns, skipped: Columns) -> np.ndarray:
    """For each operation, a number that it shares with the same collective on the other ranks."""
    entries = _entries(operations, skipped, [Op.COLLECTIVE])
    series = group_numbers(entries["comm"], entries["channel"])
    instance = group_numbers(series, _places(group_numbers(series, entries["rank"]), entries))
    recorded = entries["row"] != NONE
    numbers = np.full(len(operations["kind"]), NONE, np.int32)
    numbers[entries["row"][recorded]] = find_sorted(np.unique(instance[recorded]), instance[recorded])
    return numbers
