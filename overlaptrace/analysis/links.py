"""How long bytes take to move: what any machine allows, and what `--calibrate` measured on this one."""

import re

import numpy as np
import pandas as pd

from overlaptrace.analysis.lifetimes import Lifetimes
from overlaptrace.analysis.thresholds import SLOWEST_COPY
from overlaptrace.trace import NONE, Trace

_SPREAD_OVER_HOSTS = re.compile(r"MPI_I?(alltoall|allgather|gather|scatter|reduce_scatter)", re.IGNORECASE)


def longest_copy_ns(size: np.ndarray) -> np.ndarray:
    """Within a host, with the call that makes it."""
    return size / SLOWEST_COPY + 50_000


def _exchange_ns(links: pd.DataFrame, size: np.ndarray) -> np.ndarray:
    """Between the measured sizes by straight lines, and beyond them at the rate of the largest."""
    links = links.sort_values("bytes")
    sizes = links["bytes"].to_numpy(float)
    # Noise only ever adds time, and no message takes longer than a larger one.
    times = np.minimum.accumulate(links["exchange_ns"].to_numpy(float)[::-1])[::-1]
    return np.where(size > sizes[-1], times[-1] * size / max(sizes[-1], 1), np.interp(size, sizes, times))


def hosts_spanned(trace: Trace, lifetimes: Lifetimes) -> np.ndarray:
    """For each collective, how many hosts its communicator has."""
    communicators, comm = trace.communicators, trace.operations["comm"].to_numpy()[lifetimes.is_collective]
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
    sizes = np.array([*map(len, trace.communicators["members"]), 1])[
        trace.operations["comm"].to_numpy()[rows]
    ]
    elsewhere = 1 - 1 / np.maximum(np.where(lifetimes.inter_node[rows], hosts, sizes), 1)
    volume = lifetimes.size.astype(float)
    volume[rows] *= np.where(spread, elsewhere, np.where(allreduce, 2 * elsewhere, elsewhere > 0))
    return volume


def latency_between_hosts_ns(trace: Trace) -> float:
    """NaN if it was not measured."""
    links = trace.links[trace.links["scope"] == "inter-node"]
    return float(_exchange_ns(links, np.zeros(1))[0]) if len(links) else np.nan


def calibrated_ns(trace: Trace, lifetimes: Lifetimes, size: np.ndarray) -> np.ndarray:
    """How long `size` bytes take on each operation's link; NaN where that was not measured."""
    if trace.links.empty:
        return np.broadcast_to(np.nan, len(size))
    times = np.full(len(size), np.nan)
    for scope, links in trace.links.groupby("scope", observed=True):
        rows = lifetimes.inter_node == (scope == "inter-node")
        times[rows] = _exchange_ns(links, size[rows])
    return times
