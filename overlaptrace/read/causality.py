"""Pairs of events on two hosts of which one must have come first: what clocks are aligned by."""

import re

import numpy as np
import pandas as pd

from overlaptrace.read.columns import Columns
from overlaptrace.read.format import Op
from overlaptrace.trace import NONE, OPERATION_STATES

_COMPLETE = OPERATION_STATES.index("complete")
# The v and w forms may have nothing for a given pair, and need not wait for it.
_ALL_TO_ALL = re.compile(r"MPI_I?(barrier|allreduce|allgather|alltoall|reduce_scatter_block)(_init)?", re.I)
_FROM_ROOT = re.compile(r"MPI_I?(bcast|scatterv?)(_init)?", re.I)
_TO_ROOT = re.compile(r"MPI_I?(reduce|gatherv?)(_init)?", re.I)


def _collective_pairs(
    operations: Columns, functions: list[str], inter: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each member is paired with one hub only, the root or the first rank, to keep the pairs few."""
    rows = np.flatnonzero(operations["collective"] != NONE)
    rows = rows[~inter[operations["comm"][rows]]]
    function, number = operations["function"][rows], operations["collective"][rows]

    def named(pattern: re.Pattern[str]) -> np.ndarray:
        return np.array([bool(pattern.fullmatch(name)) for name in functions], bool)[function]

    hub_of = np.full(number.max(initial=0) + 1, NONE)
    hub_of[number[::-1]] = rows[::-1]
    roots = operations["peer"][rows] == operations["rank"][rows]
    hub_of[number[roots]] = rows[roots]
    hub = hub_of[number]
    rooted = operations["peer"][rows] == operations["rank"][hub]
    gets, gives = operations["bytes_received"][rows] > 0, operations["bytes"][rows] > 0
    mutual = named(_ALL_TO_ALL) & (gets | named(re.compile(".*barrier.*", re.I)))
    outward = mutual | (named(_FROM_ROOT) & rooted & gets)
    inward = mutual | (named(_TO_ROOT) & rooted & gives)
    return np.r_[hub[outward], rows[inward]], np.r_[rows[outward], hub[inward]]


def causal_pairs(
    operations: Columns, functions: list[str], inter: np.ndarray, pings: Columns, host_of: np.ndarray
) -> pd.DataFrame:
    """sender, receiver, sent_ns, received_ns. `host_of` has each rank's host number."""
    receives = np.flatnonzero(
        np.isin(operations["kind"], [Op.RECEIVE, Op.PARTITIONED_RECEIVE, Op.PROBE])
        & (operations["partner"] != NONE)
    )
    first, then = _collective_pairs(operations, functions, inter)
    first, then = np.r_[operations["partner"][receives], first], np.r_[receives, then]
    done = operations["state"][then] == _COMPLETE
    first, then = first[done], then[done]
    traffic = pd.DataFrame(
        {
            "sender": operations["rank"][first],
            "receiver": operations["rank"][then],
            "sent_ns": operations["post_ns"][first],
            "received_ns": operations["complete_ns"][then],
        }
    )
    ends = pd.DataFrame(pings).drop_duplicates(["rank", "peer", "number"], keep=False)
    sent = ends.rename(columns={"rank": "sender", "peer": "receiver"}).drop(columns="received_ns")
    received = ends.rename(columns={"rank": "receiver", "peer": "sender"}).drop(columns="sent_ns")
    pairs = pd.concat([traffic, sent.merge(received).drop(columns="number")], ignore_index=True)
    pairs = pairs.assign(sender=host_of[pairs["sender"]], receiver=host_of[pairs["receiver"]])
    return pairs[pairs["sender"] != pairs["receiver"]]
