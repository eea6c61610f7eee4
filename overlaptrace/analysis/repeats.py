"""Finds the program's repeating step.

Every place that communicates proposes one: a step begins where that place is reached after a long absence.
The number of steps that most calls agree on wins, and its earliest place marks the steps.
"""

import numpy as np
import pandas as pd

FEWEST_STEPS = 3
# An absence counts as long from this share of the typical long one.
LONG_ABSENCE = 0.3
# A place is visited a fixed number of times a step if this share of its visits say so.
REGULAR = 0.8
# A loop of up to this many rounds is part of the step round it. What comes more rarely is occasional.
MOST_INNER_ROUNDS = 6


def _beginnings(times: np.ndarray) -> np.ndarray:
    gaps = np.diff(times)
    # The gap that the median nanosecond lies in, leaving out the few longest: set-up and checkpoints.
    usual = np.sort(gaps)[: len(gaps) - 1 - len(gaps) // 100]
    if not len(usual):
        return times[:0]
    typical = usual[np.searchsorted(np.cumsum(usual), usual.sum() / 2)]
    typical = min(typical, np.median(usual[usual >= LONG_ABSENCE * typical]))
    long = gaps >= LONG_ABSENCE * typical
    # Where most gaps are of one order, each visit is a step, and the few long ones are only slow steps.
    median = np.median(gaps)
    of_one_order = median >= 0.05 * typical and np.quantile(gaps, 0.2) >= 0.2 * median
    if of_one_order and long.mean() < 1 / 3:
        return times
    first_visits = np.flatnonzero(np.r_[True, long])
    visits = np.diff(first_visits, append=len(times))
    usual_visits = np.bincount(visits, visits).argmax()
    if visits[visits == usual_visits].sum() < REGULAR * len(times):
        return times[first_visits]
    # Counting is steadier than timing, where a descheduled rank looks like a long absence.
    return times[np.bincount(first_visits % usual_visits).argmax() :: usual_visits]


def step_starts(place: np.ndarray, time: np.ndarray) -> np.ndarray:
    """For one rank's calls, in order of time."""
    proposals = []
    for rows in pd.Series(place).groupby(place).indices.values():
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
