"""Each rank's time in bins, for the overview and for the stretches whose events a page lacks."""

import zlib

import numpy as np
import pandas as pd

from overlaptrace.analysis.account import account, work
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.overlap import costs, hidden_bounds
from overlaptrace.analysis.unseen_polls import maybe_polling
from overlaptrace.arrays.intervals import Axis, Intervals
from overlaptrace.arrays.sums import Sums
from overlaptrace.render.timeline.detail import Cut
from overlaptrace.render.timeline.strip import STRIP_KINDS, left_out, moving_on_gpu

# Bottom to top in a bin. Here "compute" is what has no communication hidden behind it.
BIN_KINDS = (*STRIP_KINDS, "compute")
_OVER_COMPUTE = ("hidden", "maybe_hidden", "maybe_polling", "idle")
_MOST_BINS, _FEWEST_BINS, _MOST_BYTES = 512, 64, 2_000_000


def bin_edges(cut: Cut) -> np.ndarray:
    bins = int(np.clip(_MOST_BYTES // (len(cut.ranks) * len(BIN_KINDS)), _FEWEST_BINS, _MOST_BINS))
    return np.linspace(cut.start_ns, cut.end_ns, bins + 1).astype(np.int64)


def binned_shares(
    strip: pd.DataFrame, axis: Axis, compute: Intervals, ranks: np.ndarray, edges_ns: np.ndarray
) -> np.ndarray:
    """[rank, kind, bin]: the share of each bin that each of BIN_KINDS takes, from 0 to 1."""
    points = axis.at(np.repeat(ranks, len(edges_ns)), np.tile(edges_ns, len(ranks)))
    kinds = [axis.intervals(strip[strip["kind"] == kind]) for kind in range(len(STRIP_KINDS))]
    covered = np.stack([np.diff(s.before(points).reshape(len(ranks), -1)) for s in (*kinds, compute)], axis=1)
    covered[:, -1] -= covered[:, [STRIP_KINDS.index(kind) for kind in _OVER_COMPUTE]].sum(axis=1)
    return covered / np.maximum(np.diff(edges_ns), 1)


def _hidden_within(
    evidence: Evidence, hidden_ns: np.ndarray, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """In bins on the axis, which are in order. A request's hidden time is spread evenly over its life."""
    own = evidence.lifetimes
    rows = np.flatnonzero(evidence.owned & (hidden_ns > 0) & (own.complete > own.ready))
    ready, complete = own.ready[rows], own.complete[rows]
    row, first, last = Intervals(start[end > start], end[end > start]).cut(ready, complete)
    parts = (hidden_ns[rows] / (complete - ready))[row] * (last - first)
    return np.bincount(np.searchsorted(end, first, "right"), parts, len(start))


def window_bins(cut: Cut, evidence: Evidence) -> Sums:
    """One window's nanoseconds of BIN_KINDS, by `cell`: rank after rank, and bin after bin.

    Its compute and idle time include what is hidden behind them.
    """
    axis = evidence.activity.axis
    edges = axis.at(cut.ranks[:, None], bin_edges(cut))
    start, end = edges[:, :-1].ravel(), edges[:, 1:].ravel()
    _, first, last = evidence.core.cut(start, end)
    own, compute = evidence.derived(account), evidence.derived(work)
    ns = own.within(evidence.activity.run, first, last) | {"compute": compute.within(first, last)}
    ns["hidden"] = (moving_on_gpu(evidence) & compute).within(first, last)
    ns["left_out"] = left_out(evidence.trace, axis).within(first, last)
    ns["maybe_polling"] = (evidence.derived(maybe_polling) & compute).within(first, last)
    ns["compute"] -= ns["maybe_polling"]
    cell = np.searchsorted(end, first, "right")
    sums = {kind: np.bincount(cell, ns[kind], len(start)).astype(float) for kind in BIN_KINDS if kind in ns}
    low_ns, more_ns = hidden_bounds(evidence.trace, evidence.derived(costs))
    sums["hidden"] += _hidden_within(evidence, low_ns, start, end)
    sums["maybe_hidden"] = _hidden_within(evidence, more_ns, start, end).astype(float)
    return Sums({"cell": np.arange(len(start))}, sums).where(np.any([*sums.values()], axis=0))


def summed_shares(cut: Cut, bins: Sums) -> np.ndarray:
    """As `binned_shares`, from the sum of all windows' bins."""
    lengths = np.maximum(np.diff(bin_edges(cut)), 1)
    ns = {kind: np.bincount(bins["cell"], bins[kind], len(cut.ranks) * len(lengths)) for kind in BIN_KINDS}
    hidden = np.minimum(ns["hidden"], beside := ns["compute"] + ns["idle"])
    maybe = np.minimum(ns["maybe_hidden"], beside - hidden)
    ns |= {kind: ns[kind] * (1 - (hidden + maybe) / np.maximum(beside, 1)) for kind in ("compute", "idle")}
    ns |= {"hidden": hidden, "maybe_hidden": maybe}
    return np.stack([ns[kind].reshape(len(cut.ranks), -1) for kind in BIN_KINDS], axis=1) / lengths


def encode_shares(shares: np.ndarray, *, by_rank: bool) -> bytes:
    """In 255ths, as [kind, bin]: first the mean of the ranks, then each rank if asked."""
    shares = np.concatenate([shares.mean(axis=0, keepdims=True), shares if by_rank else shares[:0]])
    return zlib.compress(np.round(shares.clip(0, 1) * 255).astype(np.uint8).tobytes())
