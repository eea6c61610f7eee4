"""Compute on a rank that uses a GPU: kernel time in steps that launch kernels, and host time in the rest."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.loops import Steps
from overlaptrace.analysis.thresholds import FEWEST_HOST_STEPS, SHORTEST_HOST_STEP
from overlaptrace.arrays.intervals import Axis, Intervals
from overlaptrace.trace import NONE, Trace


def compute_kernels(trace: Trace) -> pd.DataFrame:
    work = trace.device_work
    return work[(work["kind"] == "kernel") & ~work["communication"]]


def launched_ns(work: pd.DataFrame) -> np.ndarray:
    """The start of work whose launch was not recorded stands in for it."""
    return np.where(work["launch_lane"] != NONE, work["launch_ns"], work["start_ns"])


def kernel_steps(trace: Trace, axis: Axis, run: Intervals, steps: Steps) -> Intervals:
    """The steps in which a kernel was queued or ran. A rank that repeats nothing has one long step."""
    kernels = compute_kernels(trace)
    ranks = trace.ranks[trace.ranks["rank"].isin(kernels["rank"])]
    edges = [axis.at(ranks["rank"], ranks[edge]) for edge in ("start_ns", "end_ns")]
    edges += [axis.at(steps.table["rank"], steps.table[edge]) for edge in ("start_ns", "end_ns")]
    edge = np.unique(np.concatenate(edges))
    busy = axis.intervals(kernels.assign(start_ns=np.minimum(launched_ns(kernels), kernels["start_ns"])))
    used = busy.within(edge[:-1], edge[1:]) > 0
    for first, last in zip(*(np.searchsorted(edge, limits) for limits in edges[:2]), strict=True):
        if (own := used[first:last]).any():
            # Two exchanges of one step can look like two steps. A few short ones are parts of their
            # neighbours, and so is the set-up before the first.
            stretch, length = np.cumsum(own), np.diff(edge[first : last + 1])
            few = np.bincount(stretch, ~own)[stretch] < FEWEST_HOST_STEPS
            own |= few & ((length < SHORTEST_HOST_STEP * np.median(length[own])) | (np.arange(len(own)) == 0))
    return Intervals.union(edge[:-1][used], edge[1:][used]) & axis.intervals(ranks) & run


def outside_gpu_calls(trace: Trace, axis: Axis, host_compute: Intervals) -> Intervals:
    """A main thread that waits for the GPU, or for a copy, is not computing."""
    calls = trace.device_calls
    return host_compute - axis.intervals(calls[trace.lanes["main"].to_numpy()[calls["lane"]]])
