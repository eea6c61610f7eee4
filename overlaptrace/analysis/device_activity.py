"""Compute on a rank that uses a GPU: kernel time in steps that launch kernels, and host time in the rest."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.loops import Steps
from overlaptrace.analysis.threads import InMpi, ThreadStates, machines, when_more
from overlaptrace.analysis.thresholds import FEWEST_HOST_STEPS, SHORTEST_HOST_STEP
from overlaptrace.arrays.intervals import NOTHING, Axis, Intervals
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
    if trace.is_of_kernels_alone:
        kernels = trace.device_work[trace.device_work["kind"] == "kernel"]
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


def on_own_cores(trace: Trace, axis: Axis, states: ThreadStates) -> Intervals:
    """When a rank's kernels needed the host's own cores."""
    if not (on_cpu := trace.device_work["on_cpu"]).any():
        return NOTHING
    return axis.intervals(trace.device_work[on_cpu]) & states.time(~states.is_main, "running", "queued")


def displaced(trace: Trace, axis: Axis, states: ThreadStates, in_mpi: InMpi, kernels: Intervals) -> Intervals:
    """The part of those in which an MPI call held a core, while about half of the machine's workers had none.

    The scheduler may as well have taken it from another rank's worker. One core among many costs little.
    """
    if not len(kernels.start):
        return NOTHING
    table, machine = trace.arrays.thread_states, pd.factorize(machines(trace.ranks))[0]
    weight = (3 * table.has("state", "queued") - 2 * table.has("state", "running")) * ~states.is_main
    short_of_cores = when_more(trace, axis, machine, np.zeros_like(machine), weight)
    return kernels & short_of_cores & in_mpi.time() & states.time(states.is_main, "running")


def outside_gpu_calls(trace: Trace, axis: Axis, host_compute: Intervals) -> Intervals:
    """A main thread that waits for the GPU, or for a copy, is not computing."""
    calls = trace.device_calls
    return host_compute - axis.intervals(calls[trace.arrays.lanes.main[calls["lane"]]])
