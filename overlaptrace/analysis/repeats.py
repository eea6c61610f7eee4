"""Finds the program's repeating step.

Every place that communicates proposes one: a step begins where that place is reached after a long absence.
The number of steps that most calls agree on wins, and its earliest place marks the steps.
"""

import numpy as np
import pandas as pd

FEWEST_STEPS = 3
# An absence counts as long from this share of the typical long one.
LONG_ABSENCE = 0.3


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
    return times if of_one_order and long.mean() < 1 / 3 else times[np.r_[True, long]]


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
    winners = np.flatnonzero(agree[np.argmax(agree @ calls)])
    return min((proposals[winner][0] for winner in winners), key=lambda starts: starts[0])
