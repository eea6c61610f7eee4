"""Waiting for a peer: for its send, for its receive, or for it to arrive at a collective."""

import numpy as np

from overlaptrace.analysis.answers import Answers
from overlaptrace.analysis.evidence import INFERRED, Evidence
from overlaptrace.analysis.findings.rule import Hits, Rule, Wording
from overlaptrace.arrays import is_one_of
from overlaptrace.team.routes import Lookup
from overlaptrace.team.statistics import count_distinct, largest, totals
from overlaptrace.trace import NONE
from overlaptrace.units import format_ranks, format_seconds


def _waiting_by(evidence: Evidence, rows: np.ndarray, key: np.ndarray, length: int) -> np.ndarray:
    """The waiting of these operations, by the key of the operation that each one waited for."""
    of_late = Lookup(evidence.numbering, evidence.life.awaited[rows])(key)
    return totals(evidence.team, of_late, length, evidence.exposure.waiting_ns[rows])[0]


def peer_site(evidence: Evidence, rows: np.ndarray) -> str:
    site = evidence.site_of(evidence.column("post_call"))
    return evidence.labels[_waiting_by(evidence, rows, site, len(evidence.labels)).argmax()]


def _latecomers(evidence: Evidence, rows: np.ndarray) -> str:
    """The fewest ranks that account for most of the waiting."""
    by_rank = _waiting_by(evidence, rows, evidence.column("rank"), evidence.job.ranks["rank"].max() + 1)
    return evidence.team.once(lambda: _fewest(by_rank))


def _fewest(by_rank: np.ndarray) -> str:
    order = np.argsort(-by_rank, kind="stable")
    return format_ranks(order[: np.searchsorted(np.cumsum(by_rank[order]), 0.8 * by_rank.sum()) + 1].tolist())


def _rule(kind: str, operation_kinds: list[str], summary: str, deed: str, remedy: str) -> Rule:
    def detect(evidence: Evidence, answers: Answers) -> Hits:
        waiting = evidence.exposure.waiting_ns
        flagged = is_one_of(evidence.trace.operations["kind"], operation_kinds) & (waiting > 0)
        flagged &= evidence.life.awaited != NONE
        return Hits(flagged, evidence.column("complete_call"), waiting, INFERRED)

    def describe(evidence: Evidence, rows: np.ndarray, basis: str) -> Wording:
        longest = largest(evidence.team, evidence.exposure.waiting_ns[rows]) * 1e-9
        count = count_distinct(evidence.team, evidence.life.awaited[rows])
        times = f"{count:,} times, by up to" if count > 1 else "once, by"
        who = _latecomers(evidence, rows).capitalize()
        return Wording(
            summary,
            f"{who} {deed} late at {peer_site(evidence, rows)}: {times} {format_seconds(longest)}.",
            remedy,
        )

    return Rule(kind, detect, describe, waiting=True)


LATE_SENDER = _rule(
    "late-sender",
    ["receive", "probe"],
    "The receiver waits for a message that has not been sent yet.",
    "sent",
    "Balance the work before the send, or send sooner. A faster network would not help.",
)
LATE_RECEIVER = _rule(
    "late-receiver",
    ["send"],
    "The sender waits for a receive that has not been posted yet.",
    "posted the receive",
    "Post the receive before the work; if its size is unknown, post for the largest.",
)
LATE_ARRIVAL = _rule(
    "late-arrival",
    ["collective"],
    "Ranks wait at a collective for the last one to arrive.",
    "arrived",
    "Balance the work before it, or start it as a nonblocking collective and compute meanwhile.",
)
