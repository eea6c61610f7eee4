"""The uncertainty of a run's times, and of several runs' together."""

from collections.abc import Sequence

import numpy as np

from overlaptrace.uncertainty import Measure, mean_of, with_errors

# Neighbouring steps are alike, so a run's own scatter is taken between this many consecutive parts of it.
BATCHES = 5
# The batch of what ran too rarely to fill them.
RARE = -1
# It has no scatter to show, and gets this relative standard error.
ERROR_OF_RARE = 0.3
# Placement and clock speed hold for a whole run, so one run cannot show how far the next will differ. This
# relative standard error, divided by the number of runs, stands for that.
ERROR_BETWEEN_RUNS = 0.1
# The same for compute, which depends less on where the ranks and their buffers lie.
ERROR_BETWEEN_RUNS_OF_COMPUTE = 0.05
ZERO = Measure(0.0)


def sum_of(parts: Sequence[Measure]) -> Measure:
    """The errors are added outright, since one run's parts are slow together."""
    largest = max(parts, key=lambda part: part.error)
    return Measure(sum(part.mean for part in parts), sum(part.error for part in parts), largest.freedom)


def total_of(batch: np.ndarray, values: np.ndarray, scaled: np.ndarray) -> Measure:
    """The sum of `values`. `scaled` has them as if their batch were the whole run."""
    usual = batch != RARE
    scatter = mean_of(np.bincount(batch[usual], scaled[usual], BATCHES))
    return with_errors(
        float(values.sum()), [scatter, Measure(0, ERROR_OF_RARE * float(values[~usual].sum()))]
    )


def of_medians(medians: Sequence[float]) -> Measure:
    """Of each batch, or of the one that is RARE. A few stalls do not move them."""
    return mean_of(np.array(medians)) if len(medians) > 1 else Measure(medians[0], ERROR_OF_RARE * medians[0])


def typical_of(values: np.ndarray) -> Measure:
    """For values in order of time."""
    parts = np.array_split(values, BATCHES if len(values) >= BATCHES else 1)
    return of_medians([float(np.median(part)) for part in parts])


def over_runs(runs: Sequence[Measure], error_between: float = ERROR_BETWEEN_RUNS) -> Measure:
    """What to expect of a run like these."""
    mean = sum(run.mean for run in runs) / len(runs)
    scatter = with_errors(mean, [run.times(1 / len(runs)) for run in runs])
    if len(runs) > 1:
        between = mean_of(np.array([run.mean for run in runs]))
        scatter = max(scatter, between, key=lambda measure: measure.error)
    return with_errors(mean, [scatter, Measure(0, error_between * mean / len(runs))])
