"""Estimates with their standard errors, and the intervals round them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

CONFIDENCE = 0.95
# Student's t is as good as normal from here on.
MOST_FREEDOM = 1000.0


@dataclass(frozen=True)
class Measure:
    mean: float
    error: float = 0.0  # the standard error of the mean
    freedom: float = MOST_FREEDOM  # the degrees of freedom behind that error

    def times(self, factor: float) -> "Measure":
        return Measure(self.mean * factor, self.error * factor, self.freedom)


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


def with_errors(mean: float, parts: Sequence[Measure]) -> Measure:
    """Adds independent errors, with Welch and Satterthwaite's degrees of freedom."""
    error = math.hypot(*(part.error for part in parts))
    if error == 0:
        return Measure(mean)
    freedom = 1 / sum((part.error / error) ** 4 / max(part.freedom, 1) for part in parts)
    return Measure(mean, error, min(freedom, MOST_FREEDOM))


def mean_of(samples: np.ndarray) -> Measure:
    return Measure(float(samples.mean()), float(samples.std(ddof=1)) / len(samples) ** 0.5, len(samples) - 1)


def interval(measure: Measure, comparisons: int = 1) -> Interval:
    """With Bonferroni's correction, so that this many intervals all hold together."""
    half = measure.error * t_quantile(1 - (1 - CONFIDENCE) / 2 / comparisons, measure.freedom)
    return Interval(measure.mean, measure.mean - half, measure.mean + half)


def change(before: Measure, after: Measure, comparisons: int = 1) -> Interval:
    return interval(with_errors(after.mean - before.mean, [before, after]), comparisons)
