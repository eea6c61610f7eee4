"""What a finding's module provides, and the helpers that they share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from overlaptrace.analysis.answers import Answers
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.lifetimes import SIZE_CLASSES
from overlaptrace.trace import NONE
from overlaptrace.units import format_bytes, format_seconds


class Hits(NamedTuple):
    """The operations that a rule applies to. The other arrays have a value for every operation."""

    flagged: np.ndarray
    call: np.ndarray  # the call whose line the finding names
    cost_ns: np.ndarray
    basis: np.ndarray  # a position in BASES


class Wording(NamedTuple):
    summary: str
    evidence: str
    remedy: str


@dataclass(frozen=True)
class Rule:
    kind: str
    detect: Callable[[Evidence, Answers], Hits]
    # Given the rows of the operations flagged at one site, and their basis.
    describe: Callable[[Evidence, np.ndarray, str], Wording]
    # Its cost is time waiting for a peer, not transfer time.
    waiting: bool = False


def habitual(evidence: Evidence, flagged: np.ndarray, eligible: np.ndarray, least_share: float) -> np.ndarray:
    """Keeps what happened to enough of the like operations of its line to be a habit, and not noise."""
    life = evidence.life
    site = (
        evidence.site_of(evidence.column("post_call")) * 2 + life.is_send
    ) * SIZE_CLASSES + life.size_class
    flagged = flagged & eligible
    return flagged & (np.bincount(site, flagged)[site] >= least_share * np.bincount(site, eligible)[site])


def both_ends_ns(evidence: Evidence, flagged: np.ndarray, cost_ns: np.ndarray) -> np.ndarray:
    """Adds the cost at the other end of each message, unless that end is flagged itself."""
    return cost_ns + evidence.life.of_partner(cost_ns * ~flagged)


def things(evidence: Evidence, rows: np.ndarray) -> str:
    """Such as '80 messages of 8 MiB'."""
    noun = "collective" if evidence.life.is_collective[rows].mean() > 0.5 else "message"
    # Both ends of a message, or all ranks of a collective, are one thing.
    collective, partner = evidence.column("collective")[rows], evidence.life.partner[rows]
    count = len(np.unique(np.where(collective != NONE, -1 - collective, np.maximum(rows, partner))))
    sizes = evidence.life.size[rows]
    about = "" if sizes.min() == sizes.max() else "about "
    return f"{count:,} {noun}{'s' * (count != 1)} of {about}{format_bytes(float(np.median(sizes)))}"


def typical(times_ns: np.ndarray) -> str:
    return format_seconds(float(np.median(times_ns)) * 1e-9)


def commonest_site(evidence: Evidence, calls: np.ndarray, weights: np.ndarray | None = None) -> str:
    return evidence.labels[np.bincount(evidence.site_of(calls), weights).argmax()]
