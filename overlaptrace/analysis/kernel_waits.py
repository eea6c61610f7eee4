"""A collective's kernel spins until the last rank's has started. That is waiting, and the rest transfer."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.arrays.intervals import NOTHING, Claims, Intervals
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.read.device_tables import is_collective_kernel
from overlaptrace.trace import NONE, Trace


@dataclass(frozen=True)
class KernelWaits:
    """Times are on the axis."""

    # A value for each collective's kernel.
    rows: np.ndarray  # of Trace.device_work
    start: np.ndarray
    met: np.ndarray  # the end of its waiting
    end: np.ndarray
    # Their exposed time, outside that of MPI's calls.
    waiting_ns: np.ndarray
    transfer_ns: np.ndarray

    moving: Intervals  # some kernel is past its waiting
    waiting: Intervals  # exposed, with none that is


def _waited_ns(trace: Trace, rows: np.ndarray) -> np.ndarray:
    """Between clocks, only what cannot be their error."""
    rank, start, end, last = (
        trace.device_work[name].to_numpy() for name in ("rank", "start_ns", "end_ns", "last_arrival")
    )
    last = np.where(last[rows] != NONE, last[rows], rows)
    errors = trace.arrays.ranks.clock_error_ns[np.searchsorted(trace.ranks["rank"], rank[[rows, last]])]
    waited = start[last] - start[rows] - np.maximum(end[last] - end[rows], 0) * (errors != 0).any(axis=0)
    return np.minimum(waited, end[rows] - start[rows]) * (waited > np.nansum(errors, axis=0))


def kernel_waits(evidence: Evidence) -> KernelWaits:
    trace, activity = evidence.trace, evidence.activity
    if not len(rows := np.flatnonzero(is_collective_kernel(trace.arrays.device_work))):
        return KernelWaits(rows, rows, rows, rows, np.zeros(0), np.zeros(0), NOTHING, NOTHING)
    rank = evidence.arrays.device_work.rank[rows]
    start, end = (
        activity.axis.at(rank, evidence.arrays.device_work[e][rows]) for e in ("start_ns", "end_ns")
    )
    met = start + _waited_ns(trace, rows)
    waits, moves = (
        Claims(
            len(rows),
            np.arange(len(rows))[to > since],
            since[to > since],
            to[to > since],
            np.ones((to > since).sum()),
        )
        for since, to in ((start, met), (met, end))
    )
    exposed = activity.run - activity.compute - evidence.exposure.exposed
    waiting = (waits.held & exposed) - moves.held
    return KernelWaits(
        rows, start, met, end, waits.share(waiting), moves.share(moves.held & exposed), moves.held, waiting
    )


def charges(evidence: Evidence) -> Tally:
    """For root_causes.py. As far as a late rank had waited since these ranks last met, the cost passes on."""
    own = evidence.derived(kernel_waits)
    if not own.waiting_ns.any():
        return {}
    rank, last, site = (
        evidence.arrays.device_work[name][own.rows] for name in ("rank", "last_arrival", "site")
    )
    order = np.argsort(own.met, kind="stable")
    position = np.argsort(order)
    rank, last, site, met, end, waited = (
        values[order] for values in (rank, last, site, own.met, own.end, own.waiting_ns)
    )
    late = position[np.searchsorted(own.rows, last).clip(max=len(order) - 1)]
    members = pd.Series(late)[last != NONE].groupby(late[last != NONE]).groups
    in_time = sorted(members, key=lambda at: met[at] - evidence.activity.axis.origin_of(rank[at]))
    # For each late kernel, the first one of its rank after those ranks had last met.
    since, latest = {}, dict[tuple[int, ...], dict[int, int]]()
    for at in in_time:
        ends = dict(zip(rank[members[at]].tolist(), end[members[at]].tolist(), strict=True))
        before = latest.get(ranks := tuple(ends), {}).get(
            rank[at], evidence.activity.axis.origin_of(rank[at])
        )
        since[at], latest[ranks] = int(np.searchsorted(met, before)), ends
    owed, charged = waited.copy(), np.zeros(len(waited))
    for at in reversed(in_time):
        if cost := owed[members[at]].sum():
            earlier = waited[since[at] : at]
            passed = earlier / max(earlier.sum(), waited[members[at]].max())
            owed[since[at] : at] += cost * passed
            charged[at] = cost * (1 - passed.sum())
    keys = {"place": evidence.places.of_site[site], "rank": rank}
    return {"root causes": Sums.by(keys, charged > 0, ns=charged), "waited": Sums.total(ns=waited)}
