"""What each thread did, as a list of steps with the work between them. A spinning Test loop is one wait."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.thresholds import SHORTEST_WORK_NS
from overlaptrace.arrays import flags_at, running_maximum, starts_run
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.trace import COMMUNICATION_ROLES, NONE, Trace

# LOCAL steps wait for nobody and give MPI no progress: posts, GPU work and markers. A WAIT lasts until its
# operations are done. A POLL looks once. POLLED_WORK is work with polls all through it. An OPAQUE step waits
# for something that the trace does not show, so it keeps its length. kinds.h has the same numbers.
LOCAL, WAIT, POLL, POLLED_WORK, OPAQUE = range(5)

# A line polls between pieces of work, and does not spin, if most of its polls have this much after them.
WORK_AFTER_A_POLL_NS = 1000

Steps = dict[str, np.ndarray]
_DEFAULTS: dict[str, np.generic] = {
    **dict.fromkeys(("rank", "lane", "start", "end"), np.int64(0)),
    "kind": np.int8(LOCAL),
    "call": np.int64(NONE),  # the last row of Trace.calls that it covers
    "device_call": np.int32(NONE),
    "work": np.int32(NONE),  # a row of Trace.device_work
    "site": np.int32(NONE),
    "unrecorded_off_cpu": np.int64(0),  # by the calls' CPU clock, where the rank's threads were not recorded
    "between_work": np.False_,  # a poll at a line that works between its polls
    "joining": np.int64(0),  # how much of the time before it went to waiting for another thread's call
}


def new_steps(**columns: object) -> Steps:
    """Needs `rank`, `lane`, `start` and `end`."""
    shape = np.asarray(columns["rank"]).shape
    return {
        name: np.broadcast_to(np.asarray(columns.get(name, default), default.dtype), shape)
        for name, default in _DEFAULTS.items()
    }


def of_rank(trace: Trace, values: np.ndarray | pd.Series, rank: np.ndarray | pd.Series) -> np.ndarray:
    """`values` has one for each row of Trace.ranks."""
    ranks, values = trace.arrays.ranks.rank, np.asarray(values)
    by_number = np.zeros(ranks.max() + 1, values.dtype)
    by_number[ranks] = values
    return by_number.take(np.asarray(rank))


def main_lanes(trace: Trace) -> np.ndarray:
    """For each row of Trace.ranks. A rank with no main thread gets a number that no lane has."""
    main = np.flatnonzero(trace.arrays.lanes.main)[::-1]
    lane = len(trace.lanes) + np.arange(len(trace.ranks))
    lane[np.searchsorted(trace.ranks["rank"], trace.arrays.lanes.rank[main])] = main
    return lane


def on_main(trace: Trace, lane: np.ndarray) -> np.ndarray:
    return flags_at(main_lanes(trace), len(trace.lanes) + len(trace.ranks))[lane]


def on_main_lanes(trace: Trace, table: pd.DataFrame, **columns: object) -> Steps:
    """A step for each row of a table with rank, start_ns and end_ns, unless `columns` has other times."""
    lane = of_rank(trace, main_lanes(trace), table["rank"])
    times = {"start": table["start_ns"], "end": table["end_ns"]}
    return new_steps(rank=table["rank"], lane=lane, **(times | columns))


def markers(trace: Trace, edge: str) -> Steps:
    """A step of no length at each rank's `start_ns` or `end_ns`."""
    return on_main_lanes(trace, trace.ranks, start=trace.ranks[edge], end=trace.ranks[edge])


def pause_steps(evidence: Evidence, calls: Steps) -> Steps:
    """A pause keeps its length, and MPI may be called all through it. `calls` is from call_steps."""
    trace, axis = evidence.trace, evidence.activity.axis
    paused = axis.intervals(trace.arrays.pauses) & axis.intervals(trace.arrays.ranks)
    if paused.total:
        main = on_main(trace, calls["lane"])
        paused -= Intervals.union(*(axis.at(calls["rank"], calls[edge])[main] for edge in ("start", "end")))
    return on_main_lanes(trace, axis.table(paused.start, paused.end), kind=OPAQUE)


def latest_end(lane: np.ndarray, end: np.ndarray) -> np.ndarray:
    """For rows in order of lane: the latest end of the lane so far."""
    apart = lane * (int(end.max()) - int(end.min()) + 1)
    return running_maximum(end + apart) - apart


def _calls_that_matter(evidence: Evidence) -> Steps:
    trace = evidence.trace
    rank, start, end = (evidence.calls[name] for name in ("rank", "start_ns", "end_ns"))
    kept = flags_at(np.r_[evidence.operations.post_call, evidence.operations.complete_call], len(rank))
    kept |= evidence.calls.has("role", *COMMUNICATION_ROLES, "io")
    kept &= start >= of_rank(trace, trace.ranks["start_ns"], rank)
    kept &= end <= of_rank(trace, trace.ranks["end_ns"], rank)
    rows, cpu_ns = np.flatnonzero(kept), evidence.calls.cpu_ns
    estimated = of_rank(trace, trace.ranks["threads"] == "none", rank) & (cpu_ns != NONE)
    return {
        **{name: evidence.calls[name][rows] for name in ("rank", "site", "empty")},
        **{name: evidence.calls[name][rows].astype(np.int64) for name in ("lane", "count")},
        "start": start[rows],
        "end": end[rows],
        "call": rows,
        "unrecorded_off_cpu": (np.maximum(evidence.calls.longest_ns - cpu_ns, 0) * estimated)[rows],
    }


def _joined(calls: Steps, continues: np.ndarray) -> Steps:
    """Each flagged row becomes one with the row before it. They are named after their last call."""
    if not continues.any():
        return calls
    first = np.flatnonzero(~continues)
    last = np.hstack((first[1:], len(continues))) - 1
    return {
        **{name: values[last] for name, values in calls.items()},
        **{
            name: np.diff(np.cumsum(calls[name])[last], prepend=0) for name in ("count", "unrecorded_off_cpu")
        },
        "start": calls["start"][first],
        "end": latest_end(calls["lane"], calls["end"])[last],
    }


def _without_overlaps(calls: Steps) -> Steps:
    """The folded rows of a round-robin loop become one."""
    overlaps = calls["start"] < np.roll(latest_end(calls["lane"], calls["end"]), 1)
    return _joined(calls, overlaps & ~starts_run(calls["lane"]) & calls["empty"] & np.roll(calls["empty"], 1))


def _poll_loops(evidence: Evidence, calls: Steps, is_poll: np.ndarray) -> np.ndarray:
    """Flags for each call: its line works between polls; it holds such work; it spins until the next."""
    activity, between_work, works, spins = evidence.activity, *np.zeros((3, len(is_poll)), bool)
    rows = np.flatnonzero(calls["empty"])
    rank, count, site = calls["rank"][rows], calls["count"][rows], calls["site"] + 1
    polls_again = np.roll(is_poll & ~starts_run(calls["lane"]), -1)[rows]
    following = np.where(polls_again, np.roll(calls["start"], -1)[rows], calls["end"][rows])
    start, end, following = (
        activity.axis.at(rank, at) for at in (calls["start"][rows], calls["end"][rows], following)
    )
    own_time = activity.host_compute - activity.off_cpu
    work = own_time.within(start, following)
    works[rows] = work > WORK_AFTER_A_POLL_NS * count

    # Only a poll that is followed by another says what its loop does in between.
    votes, sites = count - 1 + polls_again, site.max() + 1
    between_work = (np.bincount(site[rows], np.where(works[rows], votes, -votes), sites) > 0)[site]
    brief = own_time.within(end, following) < SHORTEST_WORK_NS
    spins[rows] = polls_again & np.where(between_work[rows], work == 0, brief)
    spins &= ~(between_work & np.roll(between_work & works, -1))
    return np.array([between_work, works, spins])


def call_steps(evidence: Evidence) -> Steps:
    calls = _calls_that_matter(evidence)
    if not len(calls["call"]):
        return new_steps(**calls)
    calls = _without_overlaps(calls)

    def has_role(*roles: str) -> np.ndarray:
        return evidence.calls.has("role", *roles)[calls["call"]]

    between_work, works, spins = _poll_loops(evidence, calls, has_role("test", "probe"))
    after_spin, is_io = np.roll(spins, 1), has_role("io")
    meets = flags_at(evidence.operations.post_call[evidence.lifetimes.is_collective], len(evidence.calls))
    kind = np.full(len(spins), LOCAL, np.int8)
    kind[is_io] = OPAQUE
    kind[has_role("blocking", "wait", "test", "probe") | (is_io & meets[calls["call"]])] = WAIT
    kind[calls["empty"] | (between_work & has_role("test") & ~after_spin)] = POLL
    kind[between_work & works & (calls["count"] > 1)] = POLLED_WORK
    return new_steps(**_joined(calls | {"kind": kind, "between_work": between_work}, after_spin))
