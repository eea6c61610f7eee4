"""What a finding's module provides, and the helpers that they share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from overlaptrace.analysis.answers import Answers
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.lifetimes import SIZE_CLASSES, size_class
from overlaptrace.arrays import scattered
from overlaptrace.team import statistics
from overlaptrace.trace import NONE
from overlaptrace.units import format_bytes, format_seconds


class Hits(NamedTuple):
    """The operations that a rule applies to. The other arrays have a value for every operation."""

    flagged: np.ndarray
    call: np.ndarray  # the call whose line the finding names
    cost_ns: np.ndarray
    basis: np.ndarray | np.int8  # a position in BASES


class Wording(NamedTuple):
    summary: str
    evidence: str
    remedy: str
    peer_site: str | None = None
    imbalance: bool = False


@dataclass(frozen=True)
class Rule:
    kind: str
    detect: Callable[[Evidence, Answers], Hits]
    # Given this block's rows of the operations flagged at one site, which may be none, and their basis.
    describe: Callable[[Evidence, np.ndarray, str], Wording]
    # Its cost is time waiting for a peer, not transfer time.
    waiting: bool = False


def habitual(evidence: Evidence, flagged: np.ndarray, eligible: np.ndarray, least_share: float) -> np.ndarray:
    """Keeps what happened to enough of the like operations of its line to be a habit, and not noise."""
    life, flagged = evidence.life, flagged & eligible
    if not evidence.team.combine(bool(flagged.any()), any):
        return flagged
    rows = np.flatnonzero(eligible)
    site = evidence.site_of(evidence.column("post_call")[rows])
    like = (site * 2 + life.is_send[rows]) * SIZE_CLASSES + size_class(life.size[rows])
    counts = np.bincount(like * 2 + flagged[rows], minlength=2 * len(evidence.labels) * 2 * SIZE_CLASSES)
    like = like.compress(flagged[rows])
    del rows, site
    used = np.flatnonzero(counts)
    (counts,) = statistics.totals(evidence.team, used, len(counts), counts[used])
    spared, hit = counts.reshape(-1, 2).T
    return scattered(np.flatnonzero(flagged), (hit >= least_share * (hit + spared)).take(like), len(flagged))


def both_ends_ns(evidence: Evidence, flagged: np.ndarray, cost_ns: np.ndarray) -> np.ndarray:
    """Adds the cost at the other end of each message, unless that end is flagged itself."""
    return cost_ns + evidence.life.of_partner(cost_ns * ~flagged)


def mostly(evidence: Evidence, flags: np.ndarray) -> bool:
    return statistics.share(evidence.team, flags) > 0.5


def things(evidence: Evidence, rows: np.ndarray) -> str:
    """Such as '80 messages of 8 MiB'."""
    team, life, collective = evidence.team, evidence.life, evidence.column("collective")
    noun = "collective" if mostly(evidence, life.is_collective[rows]) else "message"
    # Both ends of a message, or all ranks of a collective, are one thing.
    message = np.maximum(evidence.numbering.of(rows), life.partner[rows])
    count = statistics.count_distinct(
        team, np.where(collective[rows] != NONE, -1 - collective[rows], message)
    )
    size = statistics.median(team, life.size[rows])
    about = "about " if statistics.share(team, life.size[rows] != size) else ""
    return f"{count:,} {noun}{'s' * (count != 1)} of {about}{format_bytes(size)}"


def typical(evidence: Evidence, times_ns: np.ndarray) -> str:
    return format_seconds(statistics.median(evidence.team, times_ns) * 1e-9)
