"""The one matcher, for recorded and imported traces alike. matching.c has its two loops.

Each rank numbers its own operations, channel by channel. Any set of operations can then be matched by
envelope and number, whatever came before them. They have the columns kind, state, rank, comm, peer, tag,
series and order_ns, with kinds and states as codes.
"""

import numpy as np

from overlaptrace import native
from overlaptrace.arrays import is_ordered, order_within
from overlaptrace.arrays.columns import Columns, concatenate, select
from overlaptrace.trace import OPERATION_KINDS

ENVELOPE = ("kind", "state", "rank", "comm", "peer", "tag", "series")


class Numbering:
    """Takes some ranks' operations a stretch of time after another."""

    def __init__(self) -> None:
        self._queues = np.zeros(0, np.uint32)

    def places(self, operations: Columns, counted: Columns | None = None) -> tuple[np.ndarray, np.ndarray]:
        """How many came before each in its queue, and that queue's number, or 0 if it has none.

        `counted` rows stand for `count` operations each that were not recorded.
        """
        count = len(operations["kind"])
        entries = {name: operations[name] for name in (*ENVELOPE, "order_ns")}
        entries["count"] = np.ones(count, np.uint32)
        if counted and len(counted["kind"]):
            entries = concatenate([entries, counted | {"state": np.zeros(len(counted["kind"]), np.int8)}])
        rank, time, order = entries["rank"], entries["order_ns"], None
        # Only threads, matched probes and pauses put them out of order.
        if not is_ordered(rank) or ((time[1:] < time[:-1]) & (rank[1:] == rank[:-1])).any():
            order = order_within(rank, 2 * time + (entries["kind"] != OPERATION_KINDS.index("probe")))
            entries = select(entries, order)
        found = native.run(
            "number_operations", envelopes=entries, count=entries["count"], queues_before=self._queues
        )
        self._queues, place, queue = found["queues"], found["place"], found["queue"]
        if order is not None:
            place[order], queue[order] = place.copy(), queue.copy()
        return place[:count], queue[:count]


def match(operations: Columns, usable: np.ndarray | None = None) -> Columns:
    """Trace.operations' `partner` and `collective`, given their `place`."""
    usable = np.ones(len(operations["kind"]), bool) if usable is None else usable
    found = native.run("match_operations", envelopes=operations, place=operations["place"], usable=usable)
    return {name: found[name] for name in ("partner", "collective")}
