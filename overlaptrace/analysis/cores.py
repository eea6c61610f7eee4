"""Which cores the ranks may use, how many they need, and when they took turns on them."""

from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.threads import machines, when_more
from overlaptrace.arrays.columns import group_numbers
from overlaptrace.arrays.intervals import NOTHING, Intervals
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.trace import Trace


def _count(masks: pd.Series) -> np.ndarray:
    """0 where unknown."""
    codes, distinct = pd.factorize(masks)
    return np.array([int(mask or "0", 16).bit_count() for mask in distinct], np.int64)[codes]


def _when_more(evidence: Evidence, group: np.ndarray, most: np.ndarray, *states: str) -> Intervals:
    """For each rank: when more than `most` threads of its group were in these states. Both are by rank."""
    trace = evidence.trace
    weight = trace.arrays.thread_states.has("state", *states).astype(np.int64)
    return when_more(trace, evidence.activity.axis, group, most, weight)


@dataclass(frozen=True)
class Crowding:
    crowded: Intervals = NOTHING  # the job had more threads ready than the cores that they may use
    lost: Intervals = NOTHING  # and the rank stood still for that
    beside_idle_core: Intervals = (
        NOTHING  # the part of `lost` in which the job left a core of the host unused
    )


def crowding(evidence: Evidence) -> Crowding:
    ranks, activity = evidence.trace.ranks, evidence.activity
    if not activity.threads.queued.total or not (cpus := _count(ranks["cpus"])).any():
        return Crowding()
    host = pd.factorize(machines(ranks))[0]
    sharing = group_numbers(host, pd.factorize(ranks["cpus"])[0]).astype(np.int64)
    # MPI's progress thread spins, and its states are not recorded.
    spinning = evidence.library.has_progress_thread
    most = np.where(cpus > 0, cpus - spinning * np.bincount(sharing)[sharing], np.iinfo(np.int32).max)
    if not (crowded := _when_more(evidence, sharing, most, "running", "queued")).total:
        return Crowding()
    all_busy = _when_more(evidence, host, _count(ranks["host_cpus"]) - 1, "running")
    held_back = activity.threads.main_at_rest & activity.threads.queued
    by_binding = ((held_back & crowded) - all_busy) & activity.run if not spinning else NOTHING
    return Crowding(crowded, (activity.off_cpu & crowded & activity.run) | by_binding, by_binding)


def tally(evidence: Evidence) -> Tally:
    """For each rank: its time outside MPI, and the time of its threads that wanted a core then."""
    states, axis, ranks = evidence.arrays.thread_states, evidence.activity.axis, evidence.arrays.ranks.rank
    rows = np.flatnonzero(states.has("state", "running", "queued"))

    def outside_ns(rank: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        owner, start, end = evidence.counted.cut(start, end)
        ns = end - start - evidence.activity.in_calls.within(start, end)
        return np.bincount(np.searchsorted(ranks, rank[owner]), ns, len(ranks))

    rank, origin = states.rank[rows], axis.origin_of(ranks)
    wanted_ns = outside_ns(rank, axis.at(rank, states.start_ns[rows]), axis.at(rank, states.end_ns[rows]))
    all_ns = outside_ns(ranks, origin, origin + axis.span)
    return {"cores": Sums.by({"rank": ranks}, wanted_ns=wanted_ns, outside_ns=all_ns)}


@dataclass(frozen=True)
class Cores:
    """Of the host that has the fewest to spare. All are 0 where the trace does not say."""

    count: int = 0
    ranks: int = 0
    needed: float = 0.0  # by the ranks' threads, on average while they are outside MPI
    usable: int = 0  # by any of the ranks, as they are bound

    @property
    def has_spare(self) -> bool | None:
        """One for each rank, to the nearest whole core."""
        return round(self.count - self.needed) >= self.ranks if self.count else None

    @property
    def spare_is_out_of_reach(self) -> bool:
        return round(self.usable - self.needed) < self.ranks


def cores(trace: Trace, sums: Sums) -> Cores:
    ranks, ns = trace.ranks, sums.frame().set_index("rank").reindex(trace.ranks["rank"], fill_value=0)
    needed = np.where(ranks["threads"] == "none", 1, ns["wanted_ns"] / ns["outside_ns"].clip(lower=1))
    hosts = []
    for _, own in ranks.assign(needed=needed)[ranks["host_cpus"] != ""].groupby(machines(ranks)):
        count, usable = (
            reduce(or_, (int(mask or "0", 16) for mask in own[name].unique())).bit_count()
            for name in ("host_cpus", "cpus")
        )
        hosts.append(Cores(count, len(own), round(float(own["needed"].sum()), 2), usable))
    return min(hosts, key=lambda host: host.count - host.needed - host.ranks, default=Cores())
