"""What each rank was doing: computing, or in a communication call."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.analysis.device_activity import compute_kernels, kernel_steps, outside_gpu_calls
from overlaptrace.analysis.intervals import Axis, Intervals, clusters
from overlaptrace.trace import COMMUNICATION_ROLES, Trace

# The longest gap between two polls that is only the loop itself, as in interpose/trace/call.c.
NATIVE_SPIN_NS, PYTHON_SPIN_NS = 500, 3000
# After a long poll, cold caches and the recorder's own reading of the CPU clock widen that gap.
SPIN_SHARE_OF_POLL, LONGEST_SPIN_NS = 0.05, 100_000
# Shorter stretches of compute, such as those between the posts of one exchange, hide nothing.
SHORTEST_WORK_NS = 20_000


@dataclass(frozen=True)
class Activity:
    """All times are on `axis`."""

    axis: Axis
    # For each call. Folded polls are packed, with their spinning, at the end of the time that they span.
    call_start: np.ndarray
    call_end: np.ndarray
    run: Intervals
    compute: Intervals
    work: Intervals  # the stretches of compute that are long enough to hide something behind
    # Communication calls in order of time, cut so that two threads of a rank never count twice.
    calls: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    host_compute: Intervals  # the same as `compute`, but for the steps that launch kernels

    def in_calls(self, selected: np.ndarray | None = None) -> Intervals:
        """The time in communication calls; `selected` has a flag for each row of Trace.calls."""
        rows = slice(None) if selected is None else selected[self.calls]
        return Intervals(self.starts[rows], self.ends[rows])

    def call_at(self, time: np.ndarray) -> np.ndarray:
        """The last communication call that began before each time, or NONE."""
        return np.r_[-1, self.calls][np.searchsorted(self.starts, time)]


def _lay_out(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    calls = trace.calls
    lane, start, end = (calls[name].to_numpy() for name in ("lane", "start_ns", "end_ns"))
    if not len(calls):
        return start, end
    apart = (lane - lane.min()).astype(np.int64) * (int(end.max()) - int(start.min()) + 1)
    group = clusters(start + apart, end + apart)
    first = np.flatnonzero(np.diff(group, prepend=-1))
    last = np.r_[first[1:], len(group)] - 1
    group_start, group_end = start[first], np.maximum.reduceat(end, first)

    length = calls["busy_ns"].to_numpy() + calls["spin_ns"].to_numpy()
    total = np.cumsum(length)
    laid_end = group_end[group] - (total[last][group] - total)
    laid_start = np.maximum(laid_end - length, group_start[group])
    laid_end = np.maximum(laid_end, laid_start)

    is_python = np.r_[trace.sites["file"].to_numpy(bool) & ~trace.sites["module"].to_numpy(bool), False]
    before, after = last[:-1], first[1:]
    gap = group_start[1:] - group_end[:-1]
    allowed = np.where(is_python[calls["site"].to_numpy()[before]], PYTHON_SPIN_NS, NATIVE_SPIN_NS)
    allowed = np.clip(SPIN_SHARE_OF_POLL * calls["longest_ns"].to_numpy()[before], allowed, LONGEST_SPIN_NS)
    is_poll = calls["role"].isin(["test", "probe"]).to_numpy()
    spinning = (
        calls["empty"].to_numpy()[before] & is_poll[after] & (lane[before] == lane[after]) & (gap <= allowed)
    )
    laid_end[before[spinning]] += gap[spinning]
    return laid_start, laid_end


def _host_compute(trace: Trace, axis: Axis, start: np.ndarray, end: np.ndarray, run: Intervals) -> Intervals:
    """Time outside MPI on the main thread, or in a marked region of another."""
    lanes, lane = trace.lanes, trace.calls["lane"].to_numpy()
    on_main = lanes["main"].to_numpy()[lane]
    has_main = axis.intervals(trace.ranks[trace.ranks["rank"].isin(lanes["rank"][lanes["main"]])])
    compute = has_main - Intervals.union(start[on_main], end[on_main])
    regions = trace.regions
    marked = regions[(regions["source"] == "marked") & ~lanes["main"].to_numpy()[regions["lane"]]]
    # The n-th threads of all ranks are taken together, since ranks never meet on the axis.
    place = lanes.groupby("rank").cumcount().to_numpy()
    for number, rows in marked.groupby(place[marked["lane"]]):
        own = place[lane] == number
        compute |= axis.intervals(rows) - Intervals.union(start[own], end[own])
    return compute & run


def activity(trace: Trace) -> Activity:
    axis = Axis(trace)
    start, end = (axis.at(trace.calls["rank"], time) for time in _lay_out(trace))
    run = axis.intervals(trace.ranks) - axis.intervals(trace.pauses)
    compute = host = _host_compute(trace, axis, start, end, run)
    work = host.at_least(SHORTEST_WORK_NS)
    if len(trace.device_work) or len(trace.device_calls):
        host = outside_gpu_calls(trace, axis, host)
        kernels, host_only = axis.intervals(compute_kernels(trace)), host - kernel_steps(trace, axis, run)
        compute = (kernels & run) | host_only
        # Short kernels in quick succession are one stretch of work.
        bursts = Intervals.union(kernels.start, kernels.end + SHORTEST_WORK_NS)
        bursts = Intervals(bursts.start, bursts.end - SHORTEST_WORK_NS).at_least(SHORTEST_WORK_NS)
        work = (compute & bursts) | host_only.at_least(SHORTEST_WORK_NS)

    rows = np.flatnonzero(trace.calls["role"].isin(COMMUNICATION_ROLES).to_numpy())
    rows = rows[np.argsort(start[rows], kind="stable")]
    reached = np.r_[0, np.maximum.accumulate(end[rows])[:-1]][: len(rows)]
    owner, starts, ends = run.cut(np.maximum(start[rows], reached), end[rows])
    return Activity(axis, start, end, run, compute, work, rows[owner], starts, ends, host)
