"""Many ranks send to one at the same moment."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.answers import Answers
from overlaptrace.analysis.evidence import INFERRED, Evidence
from overlaptrace.analysis.findings.rule import Hits, Rule, Wording, both_ends_ns, things
from overlaptrace.analysis.intervals import Intervals
from overlaptrace.trace import NONE
from overlaptrace.units import format_ranks

FEWEST_SENDERS = 3


def _turns(evidence: Evidence, sends: np.ndarray) -> np.ndarray:
    """How many sends each one's rank had made since it last waited, received or joined a collective."""
    life = evidence.life
    with_send = np.isin(evidence.column("complete_call"), evidence.column("post_call")[sends])
    resets = np.sort(life.complete[life.communicates & ~with_send])
    burst = np.searchsorted(resets, life.post[sends], side="right") + evidence.column("rank")[sends]
    return np.arange(len(sends)) - np.searchsorted(burst, burst)


def detect(evidence: Evidence, answers: Answers) -> Hits:
    life, peer = evidence.life, evidence.column("peer")
    # In any all-to-all, every rank has many messages on their way to it, and they pile up on a slow one.
    # What tells an incast is that all are first in their senders' queues, at the same turn of their loops.
    to_others = life.is_send & life.communicates & (life.partner != NONE) & (peer != evidence.column("rank"))
    sends = np.flatnonzero(to_others)
    sends = sends[np.argsort(life.post[sends], kind="stable")]
    is_first = life.post[sends] >= np.r_[0, np.maximum.accumulate(life.complete[sends])[:-1]][: len(sends)]
    sends, turns = sends[is_first], _turns(evidence, sends)[is_first]

    queue = pd.factorize(turns << 32 | peer[sends])[0]
    start = queue * evidence.activity.axis.span + life.post[sends] % evidence.activity.axis.span
    end = start + (life.complete - life.post)[sends]
    edges = np.r_[end, start]
    order = np.argsort(edges, kind="stable")
    senders = np.cumsum(np.repeat([-1, 1], len(sends))[order])[:-1]
    crowded = senders >= FEWEST_SENDERS
    moments = Intervals.union(edges[order][:-1][crowded], edges[order][1:][crowded])

    flagged = np.zeros(len(peer), bool)
    flagged[sends] = moments.within(start, end) > 0
    # Neighbours in a stencil meet like this now and then, by chance.
    to_peer = np.bincount(peer[sends], flagged[sends]) / np.maximum(np.bincount(peer[sends]), 1)
    flagged[sends] &= to_peer[peer[sends]] >= 1 / 3
    cost = both_ends_ns(evidence, flagged, evidence.exposure.transfer_ns)
    return Hits(flagged, evidence.column("post_call"), cost, np.full(len(peer), INFERRED))


def describe(evidence: Evidence, rows: np.ndarray, basis: str) -> Wording:
    targets = format_ranks(np.unique(evidence.column("peer")[rows]).tolist())
    return Wording(
        "Many ranks send to the same rank at the same moment.",
        f"{things(evidence, rows)} went to {targets}, from {FEWEST_SENDERS} or more ranks at a time.",
        "Rotate the order of peers, starting from rank + 1, or use a collective.",
    )


RULE = Rule("incast", detect, describe)
