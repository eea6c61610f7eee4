"""What a finding's module provides: a Rule, which detects hits in a window and words those of one line."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.analysis.cores import Cores
from overlaptrace.analysis.evidence import INFERRED, Context, Evidence
from overlaptrace.arrays import flags_at
from overlaptrace.arrays.columns import Columns
from overlaptrace.arrays.sums import Sums
from overlaptrace.trace import NONE, Trace
from overlaptrace.units import format_bytes, format_seconds

MOST_LINES_NAMED = 3


class Habit(NamedTuple):
    """Hits count only if they are this share of the eligible operations of their line, side and size."""

    eligible: np.ndarray  # a flag for each operation
    least_share: float


@dataclass(frozen=True)
class Hits:
    """Each array has a value for each hit."""

    operations: np.ndarray | None  # in order; None where a rule is about calls alone
    calls: np.ndarray  # whose line the finding names
    cost_ns: np.ndarray
    basis: np.ndarray | np.int8 = INFERRED  # a position in BASES
    habit: Habit | None = None
    # For the wording: more columns of Found.sample, keys of Found.cost_by, and addends of Found.totals.
    facts: Columns = field(default_factory=dict)
    keys: Columns = field(default_factory=dict)
    addends: Columns = field(default_factory=dict)
    # Hits with one number are one thing. By default, that is a message or a collective.
    things: np.ndarray | None = None
    # Where a hit is not at its call's site, or does not last from its operation's post to its completion.
    sites: np.ndarray | None = None
    span_ns: tuple[np.ndarray, np.ndarray] | None = None
    # The parts of an own cost that are counted under "transfer" too, or under another rule's kind.
    shared_ns: Columns = field(default_factory=dict)
    all_owned: bool = False  # the costs lie within the window, wherever their calls end
    of: str = "calls"  # the table whose rows `calls` are; with "device_work", give `sites` too


@dataclass(frozen=True)
class Found:
    """All hits of one rule at one line, in the whole run."""

    trace: Trace
    context: Context
    cores: Cores
    account: Sums  # by rank and phase
    hits: Sums  # count, things, cost_ns and the addends, by site, rank, phase and basis
    by: Mapping[str, Sums]
    # Evenly spaced hits, or all if they are few: cost_ns, the facts, and those of their operations that
    # hits.py lists. `stride` is for how many hits each one stands.
    sample: pd.DataFrame
    longest_ns: float  # the cost of the costliest
    basis: str  # of most of the cost

    @property
    def totals(self) -> dict[str, float]:
        return self.hits.totals()

    @property
    def count(self) -> int:
        """Of things."""
        return max(round(self.totals["things"]), 1)

    def cost_by(self, key: str) -> pd.Series:
        """By one of the hits' own keys, or by rank or phase."""
        sums = self.by.get(key, self.hits).over(key)
        return pd.Series(sums["cost_ns"], sums[key])

    def mostly(self, flags: pd.Series | str, weight: pd.Series | int = 1) -> bool:
        """`flags` is a column of the sample, or its name."""
        weights = self.sample["stride"] * weight
        return bool(
            2 * weights[self.sample[flags] if isinstance(flags, str) else flags].sum() > weights.sum()
        )

    def median(self, fact: str) -> float:
        values, order = self.sample[fact].to_numpy(float), np.argsort(self.sample[fact].to_numpy(float))
        reached = self.sample["stride"].to_numpy()[order].cumsum()
        middle = [np.searchsorted(reached, reached[-1] / 2, side) for side in ("left", "right")]
        return float(values[order.take(middle, mode="clip")].mean())

    def typical(self, fact: str = "cost_ns") -> str:
        return format_seconds(self.median(fact) * 1e-9)

    def commonest(self, fact: str) -> list[str]:
        """Its values, from the commonest down."""
        counts = self.sample.groupby(fact, sort=False)["stride"].sum()
        return counts.sort_values(ascending=False, kind="stable").index.tolist()

    @property
    def things(self) -> str:
        """Such as '80 messages of 8 MiB'."""
        noun, size = "collective" if self.mostly("is_collective") else "message", self.median("size")
        about = "about " if (self.sample["size"] != size).any() else ""
        of_size = f" of {about}{format_bytes(size)}" * bool(size or not self.trace.imported_from)
        return f"{self.count:,} {noun}{'s' * (self.count != 1)}{of_size}"

    def lines(self, key: str) -> list[str]:
        """Of a key that holds places: the costliest few, as their user knows them."""
        places = self.cost_by(key).sort_values(ascending=False, kind="stable").index
        return list(dict.fromkeys(map(self.context.places.leading, places)))[:MOST_LINES_NAMED]

    @property
    def on_one_host(self) -> bool:
        return self.mostly(~self.sample["inter_node"], self.sample["weight"])

    @property
    def copied_by_gpu(self) -> bool:
        return self.mostly(self.sample["on_device"] & ~self.sample["inter_node"])


class Wording(NamedTuple):
    summary: str
    evidence: str
    remedy: str
    peer_site: str | None = None
    imbalance: bool = False
    site: str | None = None  # in place of an unknown one
    calls: int | None = None  # to count in place of the hits
    example: str = ""  # its name in examples.toml
    fix: str = ""  # as in Finding


@dataclass(frozen=True)
class Rule:
    kind: str
    detect: Callable[[Evidence], Hits | None]
    describe: Callable[[Found], Wording]
    # Else its cost is its operations' transfer time, which only the costliest finding about them counts.
    has_own_cost: bool = False
    # Beside transfer, it counts its operations' "overhead", or their waiting while "stalled".
    also_counts: str = ""
    # 0 for what is seen, 1 for a cause of that, and 2 for a cause of a cause. Among findings about the same
    # seconds the deeper leads, unless the other is twice as large for each level between them.
    depth: int = 0
    finds_stalls: bool = False  # its hits are transfers that stood still, and the timeline draws them so
    is_about_job: bool = False  # all its hits are one finding, which names the costliest line
    fewest_hits: int = 0  # of an average rank that has any
    variant: str = ""  # tells it from an earlier rule of the same kind

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.variant}" if self.variant else self.kind

    @property
    def weight(self) -> int:
        return 2**self.depth


def mean_over(own_ns: pd.Series, weights: pd.Series) -> float:
    """Both are by rank."""
    return float(np.average(own_ns.reindex(weights.index, fill_value=0), weights=weights))


def both_ends_ns(evidence: Evidence, rows: np.ndarray, ns: np.ndarray | None = None) -> np.ndarray:
    """The transfer time, or `ns`, of these operations and of those other ends that are not among them."""
    partner, ns = evidence.lifetimes.partner[rows], evidence.exposure.transfer_ns if ns is None else ns
    return ns[rows] + ns[partner] * ((partner >= 0) & ~flags_at(rows, len(ns))[partner])


def first_lines(evidence: Evidence, calls: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Hits.sites that make one finding of each group: its site with the lowest line, or the first by name."""
    in_order = np.lexsort((evidence.places.of_site, np.hstack((evidence.arrays.sites.line, 0))))
    first = np.full(group.max(initial=0) + 1, len(in_order))
    np.minimum.at(first, group, np.argsort(in_order)[evidence.site_row(calls)])
    site = in_order[first[group]].astype(np.int32)
    return np.where(site == len(in_order) - 1, np.int32(NONE), site)


def matches(evidence: Evidence, pattern: str, of: str = "calls") -> np.ndarray:
    """For each row of a table: whether its function's whole name has this pattern."""
    table = evidence.arrays[of]
    return table.has("function", *(name for name in table.names("function") if re.fullmatch(pattern, name)))
