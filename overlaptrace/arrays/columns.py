"""Tables as plain dictionaries of arrays, which are cheaper than DataFrames to make for each rank."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from overlaptrace import native
from overlaptrace.trace import NONE

Columns = dict[str, np.ndarray]
_NONE = np.array([NONE], np.int32)


def concatenate(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def from_rows(rows: Sequence[dict[str, Any]]) -> Columns:
    return {
        name: np.array([row[name] for row in rows], object if isinstance(first, str) else None)
        for name, first in rows[0].items()
    }


def select(columns: Columns, rows: np.ndarray | slice) -> Columns:
    if isinstance(rows, np.ndarray) and rows.ndim:  # `take` is far quicker than indexing
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)
        return {name: values.take(rows, axis=0) for name, values in columns.items()}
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


def groups(keys: Sequence[np.ndarray], wanted: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """`group_numbers`, with NONE for rows that are not wanted, and each group's first row."""
    packed, room = np.zeros(len(keys[0]), np.int64), 1
    for key in keys if len(packed) else ():
        if (span := int(key.max()) - int(key.min()) + 1) == 1:
            continue
        if room * span >= 2**63:
            (packed, seen), (key, values) = (_numbered(own) for own in (packed, key))
            packed, room, span = packed.astype(np.int64), len(seen), len(values)
        # The sums may wrap round, and still differ.
        if room > 1:
            packed *= span
        np.add(packed, key, out=packed, casting="unsafe")
        room *= span
    return _numbered(packed, wanted)


def _numbered(key: np.ndarray, wanted: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    key = key.astype(np.int64, copy=False).view(np.uint64)
    found = native.run("number_groups", key=key, wanted=() if wanted is None else wanted)
    return found["group"], found["first_row"]


def group_numbers(*keys: np.ndarray) -> np.ndarray:
    """The same small number for rows that agree in every integer key, in order of first appearance."""
    return groups(keys)[0]
