"""Naps: the sleeps of a loop that polls until it succeeds. They last as long as the communication does.

A loop that sleeps for reasons of its own, and polls now and then, goes on after the poll has succeeded.
"""

import numpy as np

from overlaptrace.analysis.threads import InMpi, ThreadStates
from overlaptrace.analysis.thresholds import ALIKE, LONGEST_WAKING_NS
from overlaptrace.arrays import flags_at, starts_run
from overlaptrace.arrays.columns import group_numbers
from overlaptrace.arrays.intervals import Axis, Intervals
from overlaptrace.trace import Trace


def _goes_on(
    asleep: Intervals, success: np.ndarray, until: np.ndarray, nap_ns: np.ndarray, exact: np.ndarray
) -> np.ndarray:
    """Whether more of the same sleeps follow. Unless `exact`, they show only as their sum."""
    following = np.minimum(np.searchsorted(asleep.end, success, side="right"), len(asleep.end) - 1)
    length = (asleep.end - asleep.start)[following]
    alike = (length <= ALIKE * nap_ns) & (nap_ns <= ALIKE * length)
    return (asleep.within(success, until) >= ALIKE * nap_ns) & (alike | ~exact)


def _of_thread(
    trace: Trace, axis: Axis, calls: InMpi, asleep: Intervals, queued: Intervals, completes: np.ndarray
) -> InMpi:
    """`calls` are those of one thread of each rank, without the local ones."""
    rank, site, empty = (trace.calls[name].to_numpy()[calls.call] for name in ("rank", "site", "empty"))
    is_poll = trace.arrays.calls.has("role", "test", "probe")[calls.call]
    rank_end = axis.at(rank, np.full(len(rank), axis.span))
    until = np.minimum(np.hstack((calls.start[1:], rank_end[-1:])), rank_end)
    # A loop is a run of polls with no other call among them.
    begins = starts_run(is_poll) | starts_run(rank)
    loop, last = np.cumsum(begins) - 1, np.flatnonzero(np.roll(begins, -1))
    success = np.full(len(last), -1)
    succeeded = np.flatnonzero(is_poll & completes[calls.call])
    success[loop[succeeded]] = succeeded

    polls = np.flatnonzero(is_poll & (np.arange(len(loop)) < last[loop]) & (until > calls.end))
    slept, starved = (time.within(calls.end[polls], until[polls]) for time in (asleep, queued))
    awake = until[polls] - calls.end[polls] - slept - starved
    polls, slept, awake = (values[slept > awake] for values in (polls, slept, awake))
    if not empty[polls].any():
        return InMpi(*(values[:0] for values in calls))

    own = loop[polls]
    nap_ns = (np.bincount(own, slept) / np.maximum(np.bincount(own), 1))[own]
    exact = np.isin(rank[polls], trace.ranks["rank"][trace.ranks["threads"] == "sampled"])
    awaits = polls < success[own]
    stops = awaits & ~_goes_on(asleep, calls.end[success[own]], until[last[own]], nap_ns, exact)
    # What a line does is the same each time, so its loops vote.
    line = group_numbers(rank[polls], site[polls])
    votes = empty[polls] / np.bincount(own)[own]
    napping = awaits & (2 * np.bincount(line, votes * stops) > np.bincount(line, votes))[line]

    whole, part = (
        polls[napping & flags] for flags in (awake <= LONGEST_WAKING_NS, awake > LONGEST_WAKING_NS)
    )
    owner, start, end = asleep.cut(calls.end[part], until[part])
    return InMpi(
        calls.call[np.r_[whole, part[owner]]], np.r_[calls.end[whole], start], np.r_[until[whole], end]
    )


def naps(trace: Trace, axis: Axis, states: ThreadStates, start: np.ndarray, end: np.ndarray) -> InMpi:
    """Each under the poll that it follows. `start` and `end` have a value for each call."""
    found = [InMpi(np.zeros(0, np.intp), start[:0], end[:0])]
    if not trace.thread_states.empty and (empty := trace.arrays.calls.empty).any():
        thread = states.of_lane[trace.arrays.calls.lane]
        completes = flags_at(trace.arrays.operations.complete_call, len(empty))
        matters = ~trace.arrays.calls.has("role", "local")
        for number in np.unique(thread[empty]).tolist():
            asleep = states.time(states.of(number), "asleep", "joining")
            queued = states.time(states.of(number), "queued")
            rows = np.flatnonzero(matters & (thread == number))
            found.append(
                _of_thread(trace, axis, InMpi(rows, start[rows], end[rows]), asleep, queued, completes)
            )
    return InMpi(*map(np.concatenate, zip(*found, strict=True)))
