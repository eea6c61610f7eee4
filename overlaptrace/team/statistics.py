"""Statistics over the rows of all blocks. Each is exact, so none depends on how the ranks were cut."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from overlaptrace import arrays
from overlaptrace.team import Team
from overlaptrace.team.routes import Route

# Floats are added as integers, a whole part and this many steps of a fraction, since those add in any order.
FRACTION_STEPS = 1 << 24
# A median is found this many bits at a time.
DIGIT_BITS = 16
# Numbers that differ in no more than these low bits are counted by the same block.
RUN_BITS = 12


def _limbs(values: np.ndarray) -> list[np.ndarray]:
    if values.dtype.kind != "f":
        return [values.astype(np.int64, copy=False)]
    whole = np.floor(values)
    return [whole.astype(np.int64), np.rint((values - whole) * FRACTION_STEPS).astype(np.int64)]


def _sums_by_key(key: np.ndarray, length: int, columns: Iterable[np.ndarray]) -> np.ndarray:
    sums = []
    for values in columns:
        sums.append(np.zeros((2, length), np.int64))
        for limb, part in zip(sums[-1], _limbs(values), strict=False):
            np.add.at(limb, key, part)
    return np.array(sums)


def totals(team: Team, key: np.ndarray, length: int, *columns: np.ndarray) -> np.ndarray:
    """A row of floats for each column: its sum for each key, from 0 to under `length`. None may be NaN."""
    sums = _sums_by_key(key, length, columns)
    used = np.flatnonzero(sums.any(axis=(0, 1)))
    sums, count = sums[..., used], len(columns)
    del key, columns

    def add(parts: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        everything = np.zeros((count, 2, length), np.int64)
        for keys, part in parts:
            everything[..., keys] += part
        return everything[:, 0] + everything[:, 1] / FRACTION_STEPS

    return team.combine((used, sums), add)


def _sum(values: np.ndarray) -> list[int]:
    return [*(int(limb.sum()) for limb in _limbs(values)), 0][:2]


def total(team: Team, *columns: np.ndarray) -> list[float]:
    """The sum of each column. They may differ in length."""
    sums = np.array([_sum(values) for values in columns], object)
    sums = team.combine(sums, lambda parts: np.sum(parts, axis=0))
    return [whole + fraction / FRACTION_STEPS for whole, fraction in sums]


def share(team: Team, flags: np.ndarray) -> float:
    """How many of the flags are set, from 0 to 1; 0 if there are none."""
    flagged, count = team.combine(
        np.array([np.count_nonzero(flags), len(flags)]), lambda parts: np.sum(parts, 0)
    )
    return float(flagged / max(count, 1))


def largest(team: Team, values: np.ndarray) -> float:
    """Minus infinity if there are none."""
    return team.combine(float(values.max()) if len(values) else -np.inf, max)


def distinct(team: Team, values: np.ndarray) -> np.ndarray:
    """In order. Every block gets them all, so they should be few."""
    return team.combine(pd.unique(values), lambda parts: np.unique(np.concatenate(parts)))


def count_distinct(team: Team, numbers: np.ndarray) -> int:
    numbers = arrays.distinct(numbers)
    if team.size > 1:
        numbers = arrays.distinct(
            Route(team, (numbers >> RUN_BITS) % team.size).send(number=numbers)["number"]
        )
    return team.combine(len(numbers), sum)


def _nth_smallest(team: Team, bits: np.ndarray, place: int) -> int:
    """`bits` is in order."""
    found = 0
    for shift in range(64 - DIGIT_BITS, -1, -DIGIT_BITS):

        def choose(parts: list[tuple[np.ndarray, np.ndarray]], place: int = place) -> tuple[int, int]:
            below = np.r_[0, np.cumsum(np.bincount(*map(np.concatenate, zip(*parts, strict=True))))]
            digit = int(np.searchsorted(below, place, side="right")) - 1
            return digit, place - int(below[digit])

        digit, place = team.combine(np.unique((bits - found) >> shift, return_counts=True), choose)
        found += digit << shift
        bits = bits[np.searchsorted(bits, found) : np.searchsorted(bits, found + (1 << shift) - 1, "right")]
    return found


def median(team: Team, values: np.ndarray) -> float:
    """Of at least one value, none of them negative. Such floats are in the same order as their bits."""
    bits = np.sort(np.abs(values, dtype=np.float64)).view(np.int64)
    count = team.combine(len(bits), sum)
    lower = _nth_smallest(team, bits, (count - 1) // 2)
    reached = int(np.searchsorted(bits, lower, side="right"))
    upper = lower
    if team.combine(reached, sum) <= count // 2:
        upper = team.combine(bits[reached : reached + 1].tolist(), lambda parts: min(filter(None, parts)))[0]
    return float(np.array([lower, upper], np.int64).view(np.float64).mean())
