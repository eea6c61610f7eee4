"""Many ranks send to one at the same moment."""

import numpy as np

from overlaptrace.analysis.answers import Answers
from overlaptrace.analysis.evidence import INFERRED, Evidence
from overlaptrace.analysis.findings.rule import Hits, Rule, Wording, both_ends_ns, things
from overlaptrace.analysis.intervals import Intervals
from overlaptrace.arrays import flags_at, running_maximum, scattered, starts_run
from overlaptrace.read.columns import group_numbers
from overlaptrace.team import Parcel
from overlaptrace.team.statistics import distinct
from overlaptrace.trace import NONE
from overlaptrace.units import format_ranks

FEWEST_SENDERS = 3


def _turns(evidence: Evidence, sends: np.ndarray) -> np.ndarray:
    """How many sends each one's rank had made since it last waited, received or joined a collective."""
    life = evidence.life
    posts = flags_at(evidence.column("post_call")[sends], len(evidence.trace.calls))
    with_send = np.append(posts, False).take(evidence.column("complete_call"))
    resets = np.sort(life.complete.compress(life.communicates & ~with_send), kind="stable")
    burst = np.searchsorted(resets, life.post[sends], side="right") + evidence.column("rank")[sends]
    firsts = np.flatnonzero(starts_run(burst))
    return np.arange(len(sends)) - np.repeat(firsts, np.diff(firsts, append=len(sends)))


def _first_in_queue(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The sends that had no earlier one of their rank still pending, and their turns."""
    life, peer = evidence.life, evidence.column("peer")
    to_others = life.is_send & life.communicates & (life.partner != NONE) & (peer != evidence.column("rank"))
    sends = np.flatnonzero(to_others)
    sends = sends[np.argsort(life.post[sends], kind="stable")]
    is_first = life.post[sends] >= np.r_[0, running_maximum(life.complete[sends])[:-1]][: len(sends)]
    return sends[is_first], _turns(evidence, sends)[is_first]


def _crowded(sends: Parcel) -> np.ndarray:
    """Given all such sends to some ranks."""
    peer, start = sends["peer"], sends["start_ns"] - sends["start_ns"].min(initial=0)
    end = start + sends["length_ns"]
    apart = group_numbers(sends["turn"], peer) * (end.max(initial=0) + 1)
    start, end = start + apart, end + apart
    edges = np.r_[end, start]
    order = np.argsort(edges, kind="stable")
    crowded = np.cumsum(np.repeat([-1, 1], len(peer))[order])[:-1] >= FEWEST_SENDERS
    moments = Intervals.union(edges[order[:-1][crowded]], edges[order[1:][crowded]])
    flagged = moments.within(start, end) > 0
    # Neighbours in a stencil meet like this now and then, by chance.
    return flagged & (3 * np.bincount(peer, flagged) >= np.bincount(peer))[peer]


def _flagged(evidence: Evidence) -> np.ndarray:
    life = evidence.life
    # In any all-to-all, every rank has many messages on their way to it, and they pile up on a slow one.
    # What tells an incast is that all are first in their senders' queues, at the same turn of their loops.
    sends, turns = _first_in_queue(evidence)
    route = evidence.numbering.route_to(life.partner[sends])
    arrived = route.send(
        turn=turns,
        peer=evidence.column("peer")[sends],
        start_ns=evidence.column("post_ns")[sends],
        length_ns=life.complete[sends] - life.post[sends],
    )
    crowded = _crowded(arrived)
    del turns, arrived
    return scattered(sends, route.reply(crowded), len(life.size))


def detect(evidence: Evidence, answers: Answers) -> Hits:
    flagged = _flagged(evidence)
    cost = both_ends_ns(evidence, flagged, evidence.exposure.transfer_ns)
    return Hits(flagged, evidence.column("post_call"), cost, INFERRED)


def describe(evidence: Evidence, rows: np.ndarray, basis: str) -> Wording:
    targets = format_ranks(distinct(evidence.team, evidence.column("peer")[rows]).tolist())
    return Wording(
        "Many ranks send to the same rank at the same moment.",
        f"{things(evidence, rows)} went to {targets}, from {FEWEST_SENDERS} or more ranks at a time.",
        "Rotate the order of peers, starting from rank + 1, or use a collective.",
    )


RULE = Rule("incast", detect, describe)
