"""What each rank was doing: computing, or in a communication call."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.analysis.device_activity import compute_kernels, kernel_steps, outside_gpu_calls
from overlaptrace.analysis.intervals import Axis, Intervals, clusters
from overlaptrace.arrays import is_one_of, is_ordered, running_maximum, starts_run
from overlaptrace.trace import COMMUNICATION_ROLES, NONE, Trace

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
        if selected is None:
            return Intervals(self.starts, self.ends)
        rows = np.flatnonzero(selected.take(self.calls))
        return Intervals(self.starts[rows], self.ends[rows])

    def call_at(self, time: np.ndarray) -> np.ndarray:
        """The last communication call that began before each time, or NONE."""
        return np.append(np.int32(NONE), self.calls)[np.searchsorted(self.starts, time)]


def _pack(
    lane: np.ndarray, start: np.ndarray, end: np.ndarray, length: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lays rows that overlap one after another, up to their last end. Returns starts, ends and that end."""
    if not ((start[1:] < end[:-1]) & (lane[1:] == lane[:-1])).any():
        return np.maximum(end - length, start), end.copy(), end
    apart = (lane - lane.min()).astype(np.int64) * (int(end.max()) - int(start.min()) + 1)
    group = clusters(start + apart, end + apart)
    first = np.flatnonzero(starts_run(group))
    last = np.append(first[1:], len(group)) - 1
    group_end, total = np.maximum.reduceat(end, first)[group], np.cumsum(length)
    laid_end = group_end - (total[last][group] - total)
    laid_start = np.maximum(laid_end - length, start[first][group])
    return laid_start, np.maximum(laid_end, laid_start), group_end


def _lay_out(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    calls = trace.calls
    lane, start, end = (calls[name].to_numpy() for name in ("lane", "start_ns", "end_ns"))
    length = calls["busy_ns"].to_numpy() + calls["spin_ns"].to_numpy()
    laid_start, laid_end, group_end = _pack(lane, start, end, length)

    is_poll = is_one_of(calls["role"], ["test", "probe"])
    polls = np.flatnonzero(calls["empty"].to_numpy()[:-1] & is_poll[1:] & (lane[:-1] == lane[1:]))
    gap = start[polls + 1] - group_end[polls]
    is_python = np.r_[trace.sites["file"].to_numpy(bool) & ~trace.sites["module"].to_numpy(bool), False]
    allowed = np.where(is_python[calls["site"].to_numpy()[polls]], PYTHON_SPIN_NS, NATIVE_SPIN_NS)
    allowed = np.clip(SPIN_SHARE_OF_POLL * calls["longest_ns"].to_numpy()[polls], allowed, LONGEST_SPIN_NS)
    laid_end[polls] += gap * ((gap > 0) & (gap <= allowed))
    return laid_start, laid_end


def _host_compute(trace: Trace, axis: Axis, start: np.ndarray, end: np.ndarray, run: Intervals) -> Intervals:
    """Time outside MPI on the main thread, or in a marked region of another."""
    lanes, lane = trace.lanes, trace.calls["lane"].to_numpy()
    is_main = lanes["main"].to_numpy()
    on_main = slice(None) if is_main.all() else np.flatnonzero(is_main.take(lane))
    has_main = axis.intervals(trace.ranks[trace.ranks["rank"].isin(lanes["rank"][is_main])])
    compute = (has_main & run) - Intervals.union(start[on_main], end[on_main])
    regions = trace.regions
    if regions.empty or is_main.all():
        return compute
    marked = regions[(regions["source"] == "marked") & ~is_main[regions["lane"]]]
    # The n-th threads of all ranks are taken together, since ranks never meet on the axis.
    place = lanes.groupby("rank").cumcount().to_numpy()
    for number, rows in marked.groupby(place[marked["lane"]]):
        own = place[lane] == number
        compute |= (axis.intervals(rows) & run) - Intervals.union(start[own], end[own])
    return compute


def _communicating(
    trace: Trace, start: np.ndarray, end: np.ndarray, run: Intervals
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Activity.calls, starts and ends."""
    rows = np.flatnonzero(is_one_of(trace.calls["role"], COMMUNICATION_ROLES))
    start, end = start[rows], end[rows]
    if not is_ordered(start):
        order = np.argsort(start, kind="stable")
        rows, start, end = rows[order], start[order], end[order]
    np.maximum(start[1:], running_maximum(end)[:-1], out=start[1:])
    owner, start, end = run.cut(start, end)
    return rows[owner].astype(np.int32), start, end


def activity(trace: Trace) -> Activity:
    axis = Axis(trace)
    start, end = (axis.at(trace.calls["rank"], time) for time in _lay_out(trace))
    run = axis.intervals(trace.ranks) - axis.intervals(trace.pauses) - axis.intervals(trace.unselected)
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

    return Activity(axis, start, end, run, compute, work, *_communicating(trace, start, end, run), host)
