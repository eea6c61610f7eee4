"""Finds the program's repeating step.

Every place that communicates proposes one: a step begins where that place is reached after a long absence.
The number of steps that most calls agree on wins, and its earliest place marks the steps.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.arrays import flags_at, median, order_within, rows_by_value
from overlaptrace.team import ALONE, Team
from overlaptrace.trace import Trace

DETECTED = "detected"

FEWEST_STEPS = 3
# An absence counts as long from this share of the typical long one.
LONG_ABSENCE = 0.3
# A place is visited a fixed number of times a step if this share of its visits say so.
REGULAR = 0.8
# A loop of up to this many rounds is part of the step round it. What comes more rarely is occasional.
MOST_INNER_ROUNDS = 6


def _quantile(ordered: np.ndarray, share: float) -> float:
    """As np.quantile, for values that are in order."""
    below, beyond = divmod((len(ordered) - 1) * share, 1)
    low, high = float(ordered[int(below)]), float(ordered[int(below) + (beyond > 0)])
    return low + (high - low) * beyond


def _beginnings(times: np.ndarray) -> np.ndarray:
    gaps = times[1:] - times[:-1]
    ordered = np.sort(gaps)
    # The gap that the median nanosecond lies in, leaving out the few longest: set-up and checkpoints.
    usual = ordered[: len(gaps) - 1 - len(gaps) // 100]
    if not len(usual):
        return times[:0]
    elapsed = usual.cumsum()
    typical = float(usual[elapsed.searchsorted((elapsed[-1] + 1) // 2)])
    typical = min(typical, _quantile(usual[usual.searchsorted(math.ceil(LONG_ABSENCE * typical)) :], 0.5))
    long = (gaps >= math.ceil(LONG_ABSENCE * typical)).nonzero()[0]
    # Where most gaps are of one order, each visit is a step, and the few long ones are only slow steps.
    median = _quantile(ordered, 0.5)
    of_one_order = median >= 0.05 * typical and _quantile(ordered, 0.2) >= 0.2 * median
    if len(long) == len(gaps) or (of_one_order and 3 * len(long) < len(gaps)):
        return times
    edges = np.concatenate([[0], long + 1, [len(times)]])
    first_visits, visits = edges[:-1], edges[1:] - edges[:-1]
    usual_visits = np.bincount(visits, visits).argmax()
    if visits[visits == usual_visits].sum() < REGULAR * len(times):
        return times[first_visits]
    # Counting is steadier than timing, where a descheduled rank looks like a long absence.
    return times[np.bincount(first_visits % usual_visits).argmax() :: usual_visits]


def step_starts(place: np.ndarray, time: np.ndarray) -> np.ndarray:
    """For one rank's calls, in order of time."""
    proposals = []
    for rows in rows_by_value(place):
        if len(rows) >= FEWEST_STEPS and len(starts := _beginnings(time[rows])) >= FEWEST_STEPS:
            proposals.append((starts, len(rows)))
    if not proposals:
        return time[:0]
    longest = max(starts[-1] - starts[0] for starts, _ in proposals)
    proposals = [(starts, calls) for starts, calls in proposals if starts[-1] - starts[0] >= longest / 2]
    counts, calls = np.array([(len(starts), calls) for starts, calls in proposals]).T
    agree = abs(counts[:, None] - counts) <= counts[:, None] // 50
    best = np.argmax(agree @ calls)
    rounds = np.rint(counts[best] / counts)
    outer = (
        (rounds >= 2)
        & (rounds <= MOST_INNER_ROUNDS)
        & (abs(counts * rounds - counts[best]) <= counts[best] // 50)
    )
    winners = np.flatnonzero(agree[np.argmax(rounds * outer) if outer.any() else best])
    return min((proposals[winner][0] for winner in winners), key=lambda starts: starts[0])


@dataclass(frozen=True, eq=False)
class Steps:
    """Time before a rank's first step is set-up, and time after its last is output."""

    # rank, step (from 0), start_ns and end_ns, for this block's ranks. A rank's are in order and disjoint.
    table: pd.DataFrame
    count: int  # for the whole job; 0 if nothing repeats
    source: str  # DETECTED, or the name of the region or profiler step that marked them


def find_steps(trace: Trace, team: Team = ALONE) -> Steps:
    calls = trace.calls
    posts = np.flatnonzero(flags_at(trace.operations["post_call"].to_numpy(), len(calls)))
    posts = posts[order_within(calls["rank"].to_numpy()[posts], calls["start_ns"].to_numpy()[posts])]
    rank, site, time = (calls[name].to_numpy()[posts] for name in ("rank", "site", "start_ns"))
    function = calls["function"].array
    place = site.astype(np.int64) * len(function.categories) + function.codes[posts]
    rank_end = dict(zip(trace.ranks["rank"].tolist(), trace.ranks["end_ns"].tolist(), strict=True))
    parts, counts = [np.zeros((4, 0), np.int64)], []
    for rows in rows_by_value(rank):
        if len(starts := step_starts(place[rows], time[rows])):
            end = min(starts[-1] + int(median(np.diff(starts))), rank_end[rank[rows[0]]])
            ends = np.append(starts[1:], max(end, starts[-1]))
            parts.append(np.array([np.full(len(starts), rank[rows[0]]), range(len(starts)), starts, ends]))
            counts.append(len(starts))
    table = pd.DataFrame(np.hstack(parts).T, columns=["rank", "step", "start_ns", "end_ns"])
    return Steps(table.astype({"rank": "int32"}), team.combine(max(counts, default=0), max), DETECTED)
