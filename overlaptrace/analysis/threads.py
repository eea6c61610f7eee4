"""What a rank's threads did beside its MPI calls. docs/metrics.md has the method."""

from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.analysis.thresholds import SPARSER
from overlaptrace.arrays import rows_by_value, scattered
from overlaptrace.arrays.intervals import NOTHING, Axis, Intervals, one_at_a_time
from overlaptrace.trace import NONE, Trace


class InMpi(NamedTuple):
    """Stretches that a thread spent on a call: the call itself, or a nap after it. Times are on the axis."""

    call: np.ndarray
    start: np.ndarray
    end: np.ndarray

    def time(self, rows: np.ndarray | slice = slice(None)) -> Intervals:
        return Intervals.union(self.start[rows], self.end[rows])


@dataclass(frozen=True)
class Threads:
    """Times are on the axis. Where the threads were not recorded, all are empty."""

    work: Intervals = NOTHING  # of threads other than the main one
    work_by_thread: dict[int, Intervals] = field(default_factory=dict)
    main_at_rest: Intervals = NOTHING  # asleep, without a core, or spinning for another thread
    # The main thread waited for a thread that was in MPI, or had lost its core meanwhile.
    main_held: Intervals = NOTHING
    maybe_held: Intervals = NOTHING  # the part of `main_held` in which it may have slept for its own reasons
    queued: Intervals = NOTHING  # some thread lacked a core
    queued_in_mpi: Intervals = NOTHING  # all that were in MPI did
    helpers_running_mpi: Intervals = NOTHING  # a thread other than the main one used the CPU in MPI
    # For each row of Trace.samples: its own thread was in MPI.
    sampled_in_mpi: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))


class ThreadStates:
    """Trace.thread_states on the axis. The n-th threads of all ranks go together: ranks never meet there."""

    def __init__(self, trace: Trace, axis: Axis) -> None:
        lanes, self._table = trace.arrays.lanes, trace.arrays.thread_states
        self.of_lane = trace.lanes.groupby("rank").cumcount().to_numpy()
        self._main = np.full(trace.arrays.ranks.rank.max(initial=0) + 1, NONE)
        self._main[lanes.rank[lanes.main]] = self.of_lane[lanes.main]
        rank, self._thread = self._table.rank, self._table.thread
        self._start, self._end = axis.at(rank, self._table.start_ns), axis.at(rank, self._table.end_ns)
        self.is_main = self.flags_main(rank, self._thread)

    def flags_main(self, rank: np.ndarray, thread: np.ndarray) -> np.ndarray:
        return thread == self._main[rank]

    def of(self, thread: int) -> np.ndarray:
        return self._thread == thread

    def time(self, rows: np.ndarray | bool, *states: str) -> Intervals:
        rows = rows & self._table.has("state", *states)
        return Intervals.union(self._start[rows], self._end[rows])


def machines(ranks: pd.DataFrame) -> pd.Series:
    return ranks["machine"].where(ranks["machine"] != "", ranks["host"])


def when_more(trace: Trace, axis: Axis, group: np.ndarray, most: np.ndarray, weight: np.ndarray) -> Intervals:
    """For each rank: when the weights of its group's threads added up to more than `most`.

    `weight` is by row of Trace.thread_states, and the other two are by rank.
    """
    ranks, table = trace.arrays.ranks.rank, trace.thread_states[weight != 0]
    row = np.tile(np.searchsorted(ranks, table["rank"]), 2)
    time = axis.at(ranks[0], np.r_[table["end_ns"], table["start_ns"]]) + group[row] * axis.span
    order, weight = np.argsort(time, kind="stable"), weight[weight != 0]
    is_more = (np.cumsum(np.r_[-weight, weight][order]) > np.maximum(most, 0)[row[order]])[:-1]
    of_groups = Intervals.union(time[order[:-1][is_more]], time[order[1:][is_more]])
    owner, start, end = of_groups.cut(group * axis.span, (group + 1) * axis.span)
    shift = axis.origin_of(ranks[owner]) - group[owner] * axis.span
    return Intervals.union(start + shift, end + shift)


def _borders(time: np.ndarray, flags: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Between each sample and the next: where the one stops speaking for the thread and the other begins.

    No sample is taken in the kernel, so code that is mostly there has few, and the long gaps are its own.
    """
    gap = np.diff(time)
    pairs = pd.DataFrame({"rank": origin[1:], "gap": np.where(origin[1:] == origin[:-1], gap, np.nan)})
    least = pairs.groupby("rank")["gap"].transform("min")
    flagged, other = (
        pairs["gap"].where(own[1:] & own[:-1]).groupby(pairs["rank"]).transform("median").fillna(least)
        for own in (flags, ~flags)
    )
    earlier, later = (np.where(own, flagged, other) for own in (flags[:-1], flags[1:]))
    reach = np.select([SPARSER * earlier <= later, SPARSER * later <= earlier], [earlier, -later], gap)
    reach = np.clip(reach, -gap, gap).astype(np.int64) // 2
    return np.where(reach < 0, time[1:], time[:-1]) + reach


def nearest_is_flagged(axis: Axis, time: np.ndarray, flags: np.ndarray) -> Intervals:
    """The moments for which a flagged sample, of the same rank, speaks. `time` is in order."""
    origin = time // axis.span * axis.span
    border, same_rank = time[1:], origin[1:] == origin[:-1]
    if flags.any() and not flags.all():
        border = _borders(time, flags, origin)
    start = np.r_[origin[:1], np.where(same_rank, border, origin[1:])]
    end = np.r_[np.where(same_rank, border, origin[:-1] + axis.span), origin[-1:] + axis.span]
    return Intervals.union(start[flags], end[flags])


class _Calls:
    """Disjoint calls by their site. A thread's samples in one line's calls speak only for that line's calls.

    Samples lie milliseconds apart, so the work just before a short call says nothing about the call.
    """

    def __init__(self, trace: Trace, axis: Axis, calls: InMpi) -> None:
        self._axis, self._calls, self._site = axis, calls, trace.arrays.calls.site[calls.call]
        self._rows = {int(self._site[rows[0]]): rows for rows in rows_by_value(self._site)}
        self.time = Intervals(calls.start, calls.end)

    def like_flagged(self, time: np.ndarray, flags: np.ndarray) -> Intervals:
        row = self.time.holding(time)
        time, flags, site = time[row != NONE], flags[row != NONE], self._site[row[row != NONE]]
        found = [(NOTHING.start, NOTHING.end)]
        for number in np.unique(site[flags]).tolist():
            rows, own = self._rows[number], site == number
            flagged = nearest_is_flagged(self._axis, time[own], flags[own])
            found.append(flagged.cut(self._calls.start[rows], self._calls.end[rows])[1:])
        return Intervals.union(*map(np.concatenate, zip(*found, strict=True)))


def _disjoint(calls: InMpi, rows: np.ndarray, outside: Intervals = NOTHING) -> InMpi:
    rows, start, end = one_at_a_time(np.flatnonzero(rows), calls.start, calls.end)
    owner, start, end = (~outside).cut(start, end)
    return InMpi(calls.call[rows[owner]], start, end)


def threads(trace: Trace, axis: Axis, states: ThreadStates, calls: InMpi) -> Threads:
    if trace.thread_states.empty and trace.samples.empty:
        return Threads()
    lane = trace.arrays.calls.lane[calls.call]
    on_main, thread_of_call = trace.arrays.lanes.main[lane], states.of_lane[lane]
    main_calls = _disjoint(calls, on_main)
    in_main_calls = Intervals(main_calls.start, main_calls.end)
    helper_calls = _disjoint(calls, ~on_main, outside=in_main_calls)
    in_helper_calls = Intervals(helper_calls.start, helper_calls.end)

    main_queued = states.time(states.is_main, "queued")
    queued_in_mpi, helpers_running = main_queued & in_main_calls, NOTHING
    own_calls = {
        number: calls.time(~on_main & (thread_of_call == number))
        for number in np.unique(thread_of_call[~on_main]).tolist()
    }
    if own_calls:
        with_core = in_main_calls - main_queued
        for number, own in own_calls.items():
            with_core |= (own := own - states.time(states.of(number), "queued"))
            helpers_running |= own - states.time(states.of(number), "asleep")
        queued_in_mpi = (in_main_calls | in_helper_calls) - with_core

    samples = trace.samples
    time = axis.at(samples["rank"], samples["time_ns"])
    order = np.argsort(time, kind="stable")
    rank, thread, spinning = (samples[name].to_numpy()[order] for name in ("rank", "thread", "spinning"))
    time, of_main = time[order], states.flags_main(rank, thread)
    in_mpi = of_main & (in_main_calls.holding(time) != NONE)
    for number, own in own_calls.items():
        rows = np.flatnonzero((thread == number) & ~of_main)
        in_mpi[rows] = own.holding(time[rows]) != NONE
    main_spinning = _Calls(trace, axis, helper_calls).like_flagged(time[of_main], spinning[of_main])
    main_spinning &= states.time(states.is_main, "running")
    held = states.time(states.is_main, "joining", "maybe-joining", "queued") | main_spinning
    at_rest = states.time(states.is_main, "asleep") | held

    work = {}
    if len(workers := np.unique(thread[~of_main & ~spinning & ~in_mpi]).tolist()):
        both = InMpi(*map(np.concatenate, zip(main_calls, helper_calls, strict=True)))
        lines = _Calls(trace, axis, _disjoint(both, np.ones(len(both.call), bool)))
        at_rest_outside_mpi = at_rest - lines.time
    for number in workers:
        rows = np.flatnonzero((thread == number) & ~of_main & ~in_mpi)
        outside = rows[lines.time.holding(time[rows]) == NONE]
        between = nearest_is_flagged(axis, time[outside], ~spinning[outside]) & at_rest_outside_mpi
        running = states.time(states.of(number) & ~states.is_main, "running") - own_calls.get(number, NOTHING)
        work[number] = (lines.like_flagged(time[rows], ~spinning[rows]) | between) & running

    return Threads(
        work=reduce(or_, work.values(), NOTHING),
        work_by_thread=work,
        main_at_rest=at_rest,
        main_held=held & in_helper_calls,
        maybe_held=states.time(states.is_main, "maybe-joining") & in_helper_calls,
        queued=states.time(True, "queued"),
        queued_in_mpi=queued_in_mpi,
        helpers_running_mpi=helpers_running,
        sampled_in_mpi=scattered(order, in_mpi, len(order)),
    )
