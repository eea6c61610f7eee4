"""Small array operations for which NumPy's or pandas' general form is many times slower."""

from itertools import pairwise

import numpy as np


def is_ordered(values: np.ndarray) -> bool:
    return not (values[1:] < values[:-1]).any()


def running_maximum(values: np.ndarray) -> np.ndarray:
    """It may be the array itself."""
    return values if is_ordered(values) else np.maximum.accumulate(values)


def first_true(flags: np.ndarray) -> int:
    """The first row that is True, or the number of rows."""
    first = int(flags.argmax()) if len(flags) else 0
    return first if len(flags) and flags[first] else len(flags)


def starts_run(values: np.ndarray) -> np.ndarray:
    """Whether each value differs from the one before it. The first does."""
    differs = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    return differs


def distinct(values: np.ndarray) -> np.ndarray:
    """As np.unique, for values that are nearly in order, as row numbers and times are."""
    ordered = np.sort(values, kind="stable")
    return ordered.compress(starts_run(ordered))


def median(values: np.ndarray) -> float:
    """Of at least one integer."""
    half = len(values) // 2
    values = np.partition(values, half)
    return float(values[half] if len(values) % 2 else (values[:half].max() + values[half]) / 2)


def flags_at(rows: np.ndarray, length: int) -> np.ndarray:
    """True at these rows. NONE among them is ignored."""
    flags = np.zeros(length + 1, bool)
    flags[rows] = True
    return flags[:length]


def order_by(keys: np.ndarray) -> np.ndarray:
    """The stable order of integers. Those within a narrow range take a radix sort."""
    if len(keys) and int(keys.max()) - (least := int(keys.min())) < 1 << 16:
        keys = np.subtract(keys, least, dtype=np.int64).astype(np.uint16)
    return np.argsort(keys, kind="stable")


def order_within(group: np.ndarray, time: np.ndarray) -> np.ndarray:
    """As np.lexsort((time, group))."""
    order = np.argsort(time, kind="stable")
    return order[order_by(group[order])]


def rows_by_value(keys: np.ndarray) -> list[np.ndarray]:
    """The rows of each distinct integer, from the least."""
    order = order_by(keys)
    edges = [*np.flatnonzero(starts_run(keys[order])).tolist(), len(order)]
    return [order[first:last] for first, last in pairwise(edges)]


def scattered(rows: np.ndarray, values: np.ndarray, length: int, otherwise: int = 0) -> np.ndarray:
    """An array with these values at these rows."""
    everywhere = np.full(length, otherwise, values.dtype) if otherwise else np.zeros(length, values.dtype)
    everywhere[rows] = values
    return everywhere


def in_ranges(first: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The whole numbers of these ranges, end to end."""
    count = end - first
    return np.arange(count.sum()) + np.repeat(end - np.cumsum(count), count)


def firsts_of(counts: np.ndarray | list[int]) -> np.ndarray:
    """Where each of these numbers of rows begins when they lie end to end, and then where the last ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
