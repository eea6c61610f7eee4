"""What each thread did, as a list of steps with the work between them. A spinning Test loop is one wait."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.arrays.intervals import Intervals, clusters
from overlaptrace.trace import COMMUNICATION_ROLES, NONE, Trace

# LOCAL steps wait for nobody and give MPI no progress: posts, GPU work and markers. A WAIT lasts until its
# operations are done. A POLL looks once. POLLED_WORK is work with polls all through it. An OPAQUE step waits
# for something that the trace does not show, so it keeps its length.
LOCAL, WAIT, POLL, POLLED_WORK, OPAQUE = range(5)

# A line polls between pieces of work, and does not spin, if most of its polls have this much after them.
WORK_AFTER_A_POLL_NS = 1000
# In a spinning loop, shorter gaps than this are interrupts.
LONGEST_INTERRUPT_NS = 200_000

_DEFAULTS = {
    "kind": LOCAL,
    "call": NONE,  # the last row of Trace.calls that it covers
    "device_call": NONE,
    "work": NONE,  # a row of Trace.device_work
    "site": NONE,
    "off_cpu": 0,
    "between_work": False,  # a poll at a line that works between its polls
    "joining": 0,  # how much of the time before it went to waiting for another thread's call
}


def new_steps(**columns: object) -> pd.DataFrame:
    """Needs `rank`, `lane`, `start` and `end`."""
    return pd.DataFrame({**_DEFAULTS, **{name: np.asarray(values) for name, values in columns.items()}})


def main_lanes(trace: Trace) -> np.ndarray:
    """For each row of Trace.ranks. A rank with no main thread gets a number that no lane has."""
    main = trace.lanes[trace.lanes["main"]].drop_duplicates("rank")
    lane = pd.Series(main.index, main["rank"]).reindex(trace.ranks["rank"]).to_numpy(float)
    return np.where(np.isnan(lane), len(trace.lanes) + np.arange(len(lane)), lane).astype(np.int64)


def markers(trace: Trace, edge: str) -> pd.DataFrame:
    """A step of no length at each rank's `start_ns` or `end_ns`."""
    ranks = trace.ranks
    return new_steps(rank=ranks["rank"], lane=main_lanes(trace), start=ranks[edge], end=ranks[edge])


def on_main_lanes(trace: Trace, table: pd.DataFrame, **columns: object) -> pd.DataFrame:
    """A step for each row of a table with rank, start_ns and end_ns."""
    lane = main_lanes(trace)[np.searchsorted(trace.ranks["rank"], table["rank"])]
    return new_steps(rank=table["rank"], lane=lane, start=table["start_ns"], end=table["end_ns"], **columns)


def pause_steps(evidence: Evidence, calls: pd.DataFrame) -> pd.DataFrame:
    """A pause keeps its length, and MPI may be called all through it. `calls` is from call_steps."""
    trace, axis = evidence.trace, evidence.activity.axis
    main = calls[calls["lane"].isin(main_lanes(trace))]
    paused = (axis.intervals(trace.pauses) & axis.intervals(trace.ranks)) - Intervals.union(
        axis.at(main["rank"], main["start"]), axis.at(main["rank"], main["end"])
    )
    return on_main_lanes(trace, axis.table(paused.start, paused.end), kind=OPAQUE)


def _calls_that_matter(trace: Trace) -> pd.DataFrame:
    calls, operations = trace.calls, trace.operations
    kept = np.r_[calls["role"].isin([*COMMUNICATION_ROLES, "io"]).to_numpy(), False]
    kept[operations["post_call"].to_numpy()] = kept[operations["complete_call"].to_numpy()] = True
    calls = calls[kept[:-1]]
    run = trace.ranks.set_index("rank").loc[calls["rank"]]
    inside = (calls["start_ns"] >= run["start_ns"].to_numpy()) & (calls["end_ns"] <= run["end_ns"].to_numpy())
    calls = calls[inside]
    off_cpu = np.where(calls["cpu_ns"] != NONE, np.maximum(calls["longest_ns"] - calls["cpu_ns"], 0), 0)
    return calls.assign(call=calls.index, off_cpu=off_cpu, is_poll=calls["role"].isin(["test", "probe"]))


def _joined(calls: pd.DataFrame, group: np.ndarray) -> pd.DataFrame:
    """Each run of rows with one group number becomes a row that is named after its last call."""
    first = np.flatnonzero(np.diff(group, prepend=-1))
    last = np.r_[first[1:], len(group)] - 1
    return calls.iloc[last].assign(
        start_ns=calls["start_ns"].to_numpy()[first],
        end_ns=np.maximum.reduceat(calls["end_ns"].to_numpy(), first),
        **{
            name: np.add.reduceat(calls[name].to_numpy(np.int64), first)
            for name in ("count", "busy_ns", "off_cpu")
        },
    )


def _without_overlaps(calls: pd.DataFrame) -> pd.DataFrame:
    """The folded rows of a round-robin loop become one."""
    lane, start, end = (calls[name].to_numpy(np.int64) for name in ("lane", "start_ns", "end_ns"))
    apart = lane * (int(end.max() - start.min()) + 1)
    together = np.diff(clusters(start + apart, end + apart)) == 0
    failed = calls["empty"].to_numpy()
    return _joined(calls, np.cumsum(np.r_[True, ~(together & failed[1:] & failed[:-1])]))


def call_steps(evidence: Evidence) -> pd.DataFrame:
    calls, activity = _calls_that_matter(evidence.trace), evidence.activity
    if calls.empty:
        return markers(evidence.trace, "start_ns")[:0]
    calls = _without_overlaps(calls)
    rank, lane, start, end = (calls[name].to_numpy() for name in ("rank", "lane", "start_ns", "end_ns"))
    failed, count, site = calls["empty"].to_numpy(), calls["count"].to_numpy(), calls["site"].to_numpy() + 1
    polls_again = np.r_[(lane[1:] == lane[:-1]) & calls["is_poll"].to_numpy()[1:], False] & failed
    following = np.where(polls_again, np.roll(start, -1), end)
    work = activity.host_compute.within(activity.axis.at(rank, start), activity.axis.at(rank, following))

    # Only a poll that is followed by another says what its loop does in between.
    votes = np.where(failed, count - 1 + polls_again, 0)
    works = work > WORK_AFTER_A_POLL_NS * count
    between_work = (2 * np.bincount(site, votes * works) > np.bincount(site, votes))[site]
    napped = activity.naps.within(activity.axis.at(rank, end), activity.axis.at(rank, following))
    awake = following - end - napped
    spins = polls_again & np.where(between_work, work == 0, awake < LONGEST_INTERRUPT_NS)
    spins &= ~(between_work & np.roll(between_work, -1) & np.roll(works & failed, -1))
    after_spin = np.roll(spins, 1)

    role = calls["role"]
    soft = between_work & (role == "test").to_numpy() & ~after_spin
    meets = calls["call"].isin(evidence.column("post_call")[evidence.life.is_collective]) & (role == "io")
    waits = role.isin(["blocking", "wait", "test", "probe"]) | meets
    kind = np.select([waits, role == "io"], [WAIT, OPAQUE], LOCAL)
    kind = np.where(failed | soft, np.where(between_work & works & (count > 1), POLLED_WORK, POLL), kind)
    calls = _joined(calls.assign(kind=kind, between_work=between_work), np.cumsum(~after_spin))
    kept = ("rank", "lane", "kind", "call", "site", "off_cpu", "between_work")
    return new_steps(start=calls["start_ns"], end=calls["end_ns"], **{name: calls[name] for name in kept})
