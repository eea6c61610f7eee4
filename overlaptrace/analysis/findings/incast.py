"""Many ranks send to one at the same moment."""

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording, both_ends_ns
from overlaptrace.arrays import flags_at, running_maximum, starts_run
from overlaptrace.arrays.columns import group_numbers
from overlaptrace.arrays.intervals import Intervals, count_up_to
from overlaptrace.trace import NONE
from overlaptrace.units import format_ranks

FEWEST_SENDERS = 3


def _turns(evidence: Evidence, sends: np.ndarray) -> np.ndarray:
    """How many sends each one's rank had made since it last waited, received or joined a collective."""
    lifetimes = evidence.lifetimes
    posts = flags_at(evidence.operations.post_call[sends], len(evidence.calls))
    with_send = np.hstack((posts, False)).take(evidence.operations.complete_call)
    resets = np.sort(lifetimes.complete.compress(lifetimes.communicates & ~with_send), kind="stable")
    burst = count_up_to(resets, lifetimes.post[sends]) + evidence.operations.rank[sends]
    firsts = np.flatnonzero(starts_run(burst))
    return np.arange(len(sends)) - np.repeat(firsts, np.diff(firsts, append=len(sends)))


def _first_in_queue(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The sends that had no earlier one of their rank still pending, and their turns."""
    lifetimes, peer = evidence.lifetimes, evidence.operations.peer
    to_others = (
        lifetimes.is_send
        & lifetimes.communicates
        & (lifetimes.partner != NONE)
        & (peer != evidence.operations.rank)
    )
    sends = np.flatnonzero(to_others)
    sends = sends[np.argsort(lifetimes.post[sends], kind="stable")]
    is_first = (
        lifetimes.post[sends] >= np.r_[0, running_maximum(lifetimes.complete[sends])[:-1]][: len(sends)]
    )
    return sends[is_first], _turns(evidence, sends)[is_first]


def _crowded(peer: np.ndarray, turn: np.ndarray, start_ns: np.ndarray, length_ns: np.ndarray) -> np.ndarray:
    start = start_ns - start_ns.min(initial=0)
    end = start + length_ns
    apart = group_numbers(turn, peer).astype(np.int64) * (end.max(initial=0) + 1)
    start, end = start + apart, end + apart
    edges = np.r_[end, start]
    order = np.argsort(edges, kind="stable")
    crowded = np.cumsum(np.repeat([-1, 1], len(peer))[order])[:-1] >= FEWEST_SENDERS
    moments = Intervals.union(edges[order[:-1][crowded]], edges[order[1:][crowded]])
    flagged = moments.within(start, end) > 0
    # Neighbours in a stencil meet like this now and then, by chance.
    return flagged & (3 * np.bincount(peer, flagged) >= np.bincount(peer))[peer]


def detect(evidence: Evidence) -> Hits | None:
    if len(evidence.trace.ranks) <= FEWEST_SENDERS:
        return None
    # In any all-to-all, every rank has many messages on their way to it, and they pile up on a slow one.
    # What tells an incast is that all are first in their senders' queues, at the same turn of their loops.
    own, (sends, turns) = evidence.lifetimes, _first_in_queue(evidence)
    peer, start_ns = evidence.operations.peer[sends], evidence.operations.post_ns[sends]
    rows = np.sort(sends[_crowded(peer, turns, start_ns, own.complete[sends] - own.post[sends])])
    call, keys = evidence.operations.post_call[rows], {"peer": evidence.operations.peer[rows]}
    return Hits(rows, call, both_ends_ns(evidence, rows), keys=keys)


def describe(found: Found) -> Wording:
    targets = format_ranks(found.cost_by("peer").index.tolist())
    return Wording(
        "Many ranks send to the same rank at the same moment.",
        f"{found.things} went to {targets}, from {FEWEST_SENDERS} or more ranks at a time.",
        "Rotate the order of peers, starting from rank + 1, or use a collective.",
        example="rotate",
    )


RULE = Rule("incast", detect, describe)
