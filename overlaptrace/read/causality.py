"""Pairs of events on two hosts of which one must have come first: what clocks are aligned by.

A pair has sender and receiver, as ranks, and sent_ns and received_ns, each on its own rank's clock.
"""

import re

import numpy as np
import pandas as pd

from overlaptrace.arrays import is_among
from overlaptrace.read.columns import Columns, select
from overlaptrace.read.format import Op
from overlaptrace.team import Team
from overlaptrace.team.routes import Lookup, Numbering, Route
from overlaptrace.trace import NONE, OPERATION_STATES

_COMPLETE = OPERATION_STATES.index("complete")
# The v and w forms may have nothing for a given pair, and need not wait for it.
_ALL_TO_ALL = re.compile(r"MPI_I?(barrier|allreduce|allgather|alltoall|reduce_scatter_block)(_init)?", re.I)
_FROM_ROOT = re.compile(r"MPI_I?(bcast|scatterv?)(_init)?", re.I)
_TO_ROOT = re.compile(r"MPI_I?(reduce|gatherv?)(_init)?", re.I)


def _between_hosts(host_of: np.ndarray, **pairs: np.ndarray) -> Columns:
    return select(pairs, np.flatnonzero(host_of[pairs["sender"]] != host_of[pairs["receiver"]]))


def message_pairs(numbering: Numbering, operations: Columns, host_of: np.ndarray) -> Columns:
    rows = np.flatnonzero(
        is_among(operations["kind"], [Op.RECEIVE, Op.PARTITIONED_RECEIVE, Op.PROBE])
        & (operations["partner"] != NONE)
        & (operations["state"] == _COMPLETE)
    )
    rows = rows.compress(host_of.take(operations["peer"][rows]) != host_of.take(operations["rank"][rows]))
    sent_ns = Lookup(numbering, operations["partner"][rows])(operations["post_ns"])
    return {
        "sender": operations["peer"][rows],
        "receiver": operations["rank"][rows],
        "sent_ns": sent_ns,
        "received_ns": operations["complete_ns"][rows],
    }


def collective_pairs(
    team: Team, operations: Columns, functions: list[str], inter: np.ndarray, host_of: np.ndarray
) -> Columns:
    """Each member is paired with one hub only, the root or the first rank, to keep the pairs few."""
    rows = np.flatnonzero(operations["collective"] != NONE)
    rows = rows[~inter[operations["comm"][rows]]]
    members = Route(team, operations["collective"][rows] % team.size).send(
        gets=operations["bytes_received"][rows] > 0,
        gives=operations["bytes"][rows] > 0,
        done=operations["state"][rows] == _COMPLETE,
        **{
            name: operations[name][rows]
            for name in ("collective", "function", "rank", "peer", "post_ns", "complete_ns")
        },
    )

    def named(pattern: re.Pattern[str]) -> np.ndarray:
        return np.array([bool(pattern.fullmatch(name)) for name in functions], bool)[members["function"]]

    number, distinct = pd.factorize(members["collective"])
    rank, rows = members["rank"], np.arange(len(number))
    hub_of = np.full(len(distinct), NONE)
    hub_of[number[::-1]] = rows[::-1]
    roots = members["peer"] == rank
    hub_of[number[roots]] = rows[roots]
    hub = hub_of[number]
    rooted = members["peer"] == rank[hub]
    mutual = named(_ALL_TO_ALL) & (members["gets"] | named(re.compile(".*barrier.*", re.I)))
    outward = (mutual | (named(_FROM_ROOT) & rooted & members["gets"])) & members["done"]
    inward = (mutual | (named(_TO_ROOT) & rooted & members["gives"])) & members["done"][hub]
    first, then = np.r_[hub[outward], rows[inward]], np.r_[rows[outward], hub[inward]]
    return _between_hosts(
        host_of,
        sender=rank[first],
        receiver=rank[then],
        sent_ns=members["post_ns"][first],
        received_ns=members["complete_ns"][then],
    )


def ping_pairs(team: Team, pings: Columns, host_of: np.ndarray) -> Columns:
    """From the exchanges of `--calibrate`."""
    pings = Route(team, (pings["rank"] + pings["peer"]) % team.size).send(**pings)
    if not len(pings["rank"]):
        return dict.fromkeys(("sender", "receiver"), pings["rank"]) | {
            name: pings[name] for name in ("sent_ns", "received_ns")
        }
    ends = pd.DataFrame(pings).drop_duplicates(["rank", "peer", "number"], keep=False)
    sent = ends.rename(columns={"rank": "sender", "peer": "receiver"}).drop(columns="received_ns")
    received = ends.rename(columns={"rank": "receiver", "peer": "sender"}).drop(columns="sent_ns")
    pairs = sent.merge(received).drop(columns="number")
    return _between_hosts(host_of, **{name: pairs[name].to_numpy() for name in pairs})
