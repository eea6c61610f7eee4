"""Pairs of events on two hosts of which one must have come first: what clocks are aligned by.

A pair has sender and receiver, as ranks, and sent_ns and received_ns, each on its own rank's clock.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import Columns, concatenate, select
from overlaptrace.read.matching import ENVELOPE, match
from overlaptrace.trace import NONE, OPERATION_KINDS, OPERATION_STATES, SYNCHRONOUS_SENDS

CAUSAL_COLUMNS = (*ENVELOPE, "function", "post_ns", "complete_ns", "bytes", "bytes_received")
# A link that carries few messages may be the only one between two hosts, so a channel's first are all kept.
FIRST_PLACES, FIRST_QUEUES = 4, 1 << 14
_COMPLETE = OPERATION_STATES.index("complete")
_SEND, _COLLECTIVE = map(OPERATION_KINDS.index, ("send", "collective"))
# The v and w forms may have nothing for a given pair, and need not wait for it.
_ALL_TO_ALL = re.compile(r"MPI_I?(barrier|allreduce|allgather|alltoall|reduce_scatter_block)(_init)?", re.I)
_FROM_ROOT = re.compile(r"MPI_I?(bcast|scatterv?)(_init)?", re.I)
_TO_ROOT = re.compile(r"MPI_I?(reduce|gatherv?)(_init)?", re.I)


def may_bound_clocks(
    operations: Columns, place: np.ndarray, queue: np.ndarray, host_of: np.ndarray, stride: int
) -> np.ndarray:
    """The rows of one in `stride` of those that cross hosts. All ranks choose the same ones."""
    scrambled = (place + operations["tag"].view(np.uint32)) * np.uint32(0x9E3779B1)
    chosen = (scrambled <= (2**32 - 1) // stride) | ((place < FIRST_PLACES) & (queue < FIRST_QUEUES))
    rows = np.flatnonzero(chosen & (queue > 0))
    crosses = host_of[operations["peer"][rows]] != host_of[operations["rank"][rows]]
    return rows[crosses | (operations["kind"][rows] == _COLLECTIVE)]


def _message_pairs(operations: Columns, functions: Sequence[str]) -> Columns:
    def named(*names: str) -> np.ndarray:
        return np.array([name in names for name in functions], bool)[operations["function"]]

    # After a matched probe, a synchronous send need not wait for the receive itself.
    awaits_receive = named(*SYNCHRONOUS_SENDS) & ~named("MPI_Mrecv", "MPI_Imrecv")[operations["partner"]]
    arrived = ((operations["kind"] != _SEND) | awaits_receive) & (operations["state"] == _COMPLETE)
    rows = np.flatnonzero(arrived & (operations["partner"] != NONE))
    return {
        "sender": operations["peer"][rows],
        "receiver": operations["rank"][rows],
        "sent_ns": operations["post_ns"][operations["partner"][rows]],
        "received_ns": operations["complete_ns"][rows],
    }


def _collective_pairs(members: Columns, functions: Sequence[str]) -> Columns:
    """Each member is paired with one hub only, the root or the first rank, to keep the pairs few."""

    def named(pattern: re.Pattern[str]) -> np.ndarray:
        return np.array([bool(pattern.fullmatch(name)) for name in functions], bool)[members["function"]]

    number, rank, rows = members["collective"], members["rank"], np.arange(len(members["rank"]))
    gets, gives, done = members["bytes_received"] > 0, members["bytes"] > 0, members["state"] == _COMPLETE
    hub_of = np.full(number.max(initial=0) + 1, NONE)
    hub_of[number[::-1]] = rows[::-1]
    roots = members["peer"] == rank
    hub_of[number[roots]] = rows[roots]
    hub = hub_of[number]
    rooted = members["peer"] == rank[hub]
    mutual = named(_ALL_TO_ALL) & (gets | named(re.compile(".*barrier.*", re.I)))
    outward = (mutual | (named(_FROM_ROOT) & rooted & gets)) & done
    inward = (mutual | (named(_TO_ROOT) & rooted & gives)) & done[hub]
    first, then = np.r_[hub[outward], rows[inward]], np.r_[rows[outward], hub[inward]]
    return {
        "sender": rank[first],
        "receiver": rank[then],
        "sent_ns": members["post_ns"][first],
        "received_ns": members["complete_ns"][then],
    }


def _ping_pairs(pings: Columns) -> Columns:
    """From the exchanges of `--calibrate`."""
    ends = pd.DataFrame(pings).drop_duplicates(["rank", "peer", "number"], keep=False)
    sent = ends.rename(columns={"rank": "sender", "peer": "receiver"}).drop(columns="received_ns")
    received = ends.rename(columns={"rank": "receiver", "peer": "sender"}).drop(columns="sent_ns")
    pairs = sent.merge(received).drop(columns="number")
    return {name: pairs[name].to_numpy() for name in pairs}


def causal_pairs(
    operations: Columns,
    pings: Columns | None,
    functions: Sequence[str],
    inter: np.ndarray,
    host_of: np.ndarray,
) -> Columns:
    """The operations have CAUSAL_COLUMNS and a `place`."""
    operations = operations | match(operations)
    members = select(operations, (operations["collective"] != NONE) & ~inter[operations["comm"]])
    parts = [_message_pairs(operations, functions), _collective_pairs(members, functions)]
    pairs = concatenate(parts + ([_ping_pairs(pings)] if pings else []))
    return select(pairs, host_of[pairs["sender"]] != host_of[pairs["receiver"]])
