"""How long bytes take to move: what any machine allows, and what was measured or seen on this one."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.analysis.lifetimes import Lifetimes
from overlaptrace.analysis.thresholds import (
    ARRIVAL_TOLERANCE,
    CALIBRATION_TOLERANCE,
    COPY_CALL_NS,
    FEWEST_ARRIVALS,
    HOST_MEMORY_CEILING,
    OTHER_MEMORY_CEILING,
    SLOWEST_COPY,
)
from overlaptrace.trace import NONE, Trace

_SPREAD_OVER_HOSTS = re.compile(r"MPI_I?(alltoall|allgather|gather|scatter|reduce_scatter)", re.IGNORECASE)


def longest_copy_ns(size: np.ndarray) -> np.ndarray:
    """Within a host, with the call that makes it."""
    return size / SLOWEST_COPY + COPY_CALL_NS


def _exchange_ns(links: pd.DataFrame, size: np.ndarray) -> np.ndarray:
    """Between the measured sizes by straight lines, and beyond them at the rate of the largest."""
    links = links.sort_values("bytes")
    sizes = links["bytes"].to_numpy(float)
    # Noise only ever adds time, and no message takes longer than a larger one.
    times = np.minimum.accumulate(links["exchange_ns"].to_numpy(float)[::-1])[::-1]
    return np.where(size > sizes[-1], times[-1] * size / max(sizes[-1], 1), np.interp(size, sizes, times))


def hosts_spanned(trace: Trace, lifetimes: Lifetimes) -> np.ndarray:
    """For each collective, how many hosts its communicator has."""
    communicators, comm = trace.communicators, trace.arrays.operations.comm[lifetimes.is_collective]
    counts = np.ones(len(communicators) + 1, np.int32)
    used = np.bincount(comm + 1, minlength=len(counts))[1:] > 0
    for number in np.flatnonzero(used & communicators["cross_node"].to_numpy()):
        hosts = pd.unique(trace.host_numbers[communicators["members"].iat[number]])
        counts[number] = np.count_nonzero(hosts != NONE)
    return counts[comm]


def bytes_on_link(trace: Trace, lifetimes: Lifetimes, hosts: np.ndarray) -> np.ndarray:
    """What must cross a rank's link in one direction, under the best algorithm for a collective."""
    function, rows = trace.operations["function"].array, np.flatnonzero(lifetimes.is_collective)
    names, codes = [str(name) for name in function.categories], function.codes[rows]
    spread = np.array([bool(_SPREAD_OVER_HOSTS.match(name)) for name in names], bool)[codes]
    allreduce = np.array(["allreduce" in name.lower() for name in names], bool)[codes]
    sizes = np.array([*map(len, trace.communicators["members"]), 1])[trace.arrays.operations.comm[rows]]
    elsewhere = 1 - 1 / np.maximum(np.where(lifetimes.inter_node[rows], hosts, sizes), 1)
    volume = lifetimes.size.astype(float)
    volume[rows] *= np.where(spread, elsewhere, np.where(allreduce, 2 * elsewhere, elsewhere > 0))
    return volume


class Link(NamedTuple):
    """Between hosts."""

    times: pd.DataFrame  # as Trace.links
    # The least and the most time that bytes take, as multiples of that.
    low: float
    high: float
    is_calibrated: bool

    @property
    def ns_per_byte(self) -> float:
        largest = self.times.loc[self.times["bytes"].idxmax()]
        return float((largest["exchange_ns"] - self.latency_ns) / largest["bytes"])

    @property
    def latency_ns(self) -> float:
        return float(_exchange_ns(self.times, np.zeros(1))[0])


def learnt_link(trace: Trace) -> Link | None:
    """From how fast the job's own bytes arrived. The quartiles pass over the odd stall or burst."""
    size, duration_ns = trace.arrays.arrivals.bytes, trace.arrays.arrivals.duration_ns
    if len(size) < FEWEST_ARRIVALS:
        return None
    order = np.argsort(pace := duration_ns / size)
    middles = (np.cumsum(size[order]) - size[order] / 2) / size.sum()
    quick, usual, slow = np.interp([0.25, 0.5, 0.75], middles, pace[order])
    round_trips = trace.ranks["round_trip_ns"]
    latency_ns = round_trips[round_trips != NONE].median() / 2 if (round_trips != NONE).any() else 0.0
    sizes = np.array([0, 1 << 40])
    times = pd.DataFrame({"bytes": sizes, "exchange_ns": latency_ns + usual * sizes})
    return Link(times, quick / usual * (1 - ARRIVAL_TOLERANCE), slow / usual * (1 + ARRIVAL_TOLERANCE), False)


def between_hosts(trace: Trace) -> Link | None:
    if len(trace.links) and len(times := trace.links[trace.links["scope"] == "inter-node"]):
        return Link(times, 1 - CALIBRATION_TOLERANCE, 1 + CALIBRATION_TOLERANCE, True)
    return learnt_link(trace)


def link_ns(trace: Trace, crosses: np.ndarray, size: np.ndarray) -> np.ndarray:
    """How long `size` bytes take, between hosts or within one; NaN where that is not known."""
    times = np.full(len(size), np.nan)
    if link := between_hosts(trace):
        times[crosses] = _exchange_ns(link.times, size[crosses])
    if len(trace.links) and len(within := trace.links[trace.links["scope"] == "intra-node"]):
        times[~crosses] = _exchange_ns(within, size[~crosses])
    return times


def memory_ceiling(trace: Trace, rows: np.ndarray) -> np.ndarray:
    """The most bytes a nanosecond that these operations can have moved, by the memory that they are in."""
    on_host = trace.arrays.operations.has("memory", "host", "pinned")[rows]
    return np.where(on_host, HOST_MEMORY_CEILING, OTHER_MEMORY_CEILING)


def interface_ceiling(trace: Trace, rows: np.ndarray) -> np.ndarray:
    """The same, by what their ranks' network interfaces report; infinite where they report nothing."""
    ranks, rank = trace.ranks, trace.arrays.operations.rank[rows]
    megabits = ranks["interface_megabits"].to_numpy()[np.searchsorted(ranks["rank"], rank)]
    return np.where(megabits > 0, megabits / 8000, np.inf)
