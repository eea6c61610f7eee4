"""Times with their uncertainty, and the interval for a change between two of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

CONFIDENCE = 0.95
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
# Student's t is as good as normal from here on.
MOST_FREEDOM = 1000.0


@dataclass(frozen=True)
class Measure:
    mean: float
    error: float = 0.0  # the standard error of the mean
    freedom: float = MOST_FREEDOM  # the degrees of freedom behind that error

    def times(self, factor: float) -> "Measure":
        return Measure(self.mean * factor, self.error * factor, self.freedom)


ZERO = Measure(0.0)


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float


def t_quantile(probability: float, freedom: float) -> float:
    """Student's t, for a probability over a half. With t = sqrt(f) tan(a), its density is cos(a)^(f - 1)."""
    freedom = min(max(freedom, 1.0), MOST_FREEDOM)
    edges = np.linspace(0, np.pi / 2, 4001)
    area = np.r_[0, np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))]
    return math.sqrt(freedom) * math.tan(np.interp(2 * probability - 1, area / area[-1], edges))


def _with_errors(mean: float, parts: Sequence[Measure]) -> Measure:
    """Adds independent errors, with Welch and Satterthwaite's degrees of freedom."""
    error = math.hypot(*(part.error for part in parts))
    if error == 0:
        return Measure(mean)
    freedom = 1 / sum((part.error / error) ** 4 / max(part.freedom, 1) for part in parts)
    return Measure(mean, error, min(freedom, MOST_FREEDOM))


def sum_of(parts: Sequence[Measure]) -> Measure:
    """The errors are added outright, since one run's parts are slow together."""
    largest = max(parts, key=lambda part: part.error)
    return Measure(sum(part.mean for part in parts), sum(part.error for part in parts), largest.freedom)


def mean_of(samples: np.ndarray) -> Measure:
    return Measure(float(samples.mean()), float(samples.std(ddof=1)) / len(samples) ** 0.5, len(samples) - 1)


def total_of(batch: np.ndarray, values: np.ndarray, scaled: np.ndarray) -> Measure:
    """The sum of `values`. `scaled` has them as if their batch were the whole run."""
    usual = batch != RARE
    scatter = mean_of(np.bincount(batch[usual], scaled[usual], BATCHES))
    return _with_errors(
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
    scatter = _with_errors(mean, [run.times(1 / len(runs)) for run in runs])
    if len(runs) > 1:
        between = mean_of(np.array([run.mean for run in runs]))
        scatter = max(scatter, between, key=lambda measure: measure.error)
    return _with_errors(mean, [scatter, Measure(0, error_between * mean / len(runs))])


def interval(measure: Measure, comparisons: int = 1) -> Interval:
    """With Bonferroni's correction, so that this many intervals all hold together."""
    half = measure.error * t_quantile(1 - (1 - CONFIDENCE) / 2 / comparisons, measure.freedom)
    return Interval(measure.mean, measure.mean - half, measure.mean + half)


def change(before: Measure, after: Measure, comparisons: int = 1) -> Interval:
    return interval(_with_errors(after.mean - before.mean, [before, after]), comparisons)
