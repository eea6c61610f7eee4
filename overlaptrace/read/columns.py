"""Tables as plain dictionaries of arrays, which are cheaper than DataFrames to make for each rank."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from overlaptrace.trace import NONE

Columns = dict[str, np.ndarray]
_NONE = np.array([NONE], np.int32)


def concatenate(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def select(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def renumber(references: np.ndarray, numbers: np.ndarray | Sequence[int]) -> np.ndarray:
    """Each reference replaced by its entry in `numbers`; NONE stays NONE."""
    return np.concatenate([np.asarray(numbers, np.int32), _NONE]).take(references)


def find_sorted(haystack: np.ndarray, needles: np.ndarray) -> np.ndarray:
    """The position of each needle in a sorted array, or NONE."""
    if not len(haystack):
        return np.full(len(needles), NONE)
    at = np.minimum(np.searchsorted(haystack, needles), len(haystack) - 1)
    return np.where(haystack[at] == needles, at, NONE)


def group_numbers(*keys: np.ndarray) -> np.ndarray:
    """The same small number for rows that agree in every integer key, in order of first appearance."""
    packed, room = np.zeros(len(keys[0]), np.int64), 1
    for key in keys if len(packed) else ():
        span = int(key.max()) - int(key.min()) + 1
        if room * span >= 2**63:
            (packed, seen), (key, values) = pd.factorize(packed), pd.factorize(key)
            room, span = len(seen), len(values)
        # The sums may wrap round, and still differ.
        if span > 1:
            packed *= span
            packed += key
            room *= span
    return pd.factorize(packed, size_hint=1024)[0]
