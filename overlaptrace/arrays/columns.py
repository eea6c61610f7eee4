"""Tables as plain dictionaries of arrays, which are cheaper than DataFrames to make for each rank."""

from collections.abc import Sequence
from typing import Any, NamedTuple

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


class Groups(NamedTuple):
    """Of the rows that agree in every key. They are numbered in order of first appearance."""

    number: np.ndarray  # for each row, or NONE if it was not wanted
    first_row: np.ndarray
    rows: np.ndarray  # how many each has
    sums: np.ndarray  # a row for each column of values


def groups(
    keys: Sequence[np.ndarray], wanted: np.ndarray | None = None, values: Sequence[np.ndarray] = ()
) -> Groups:
    """Keys are whole numbers."""
    columns = [*keys, *(own if own.dtype.char in "?bhild" else own.astype(float) for own in values)]
    if len({len(column) for column in (*columns, wanted) if column is not None}) > 1:
        raise ValueError("the columns differ in length")
    made = native.run(
        "sum_by_keys",
        columns={str(number): column for number, column in enumerate(columns)},
        widths=[column.itemsize * (column.dtype != float) for column in columns],
        keys=len(keys),
        wanted=() if wanted is None else wanted,
    )
    first_row, count = made["found"]["first_row"], made["found"]["count"]
    return Groups(made["group"], first_row, count, made["sums"].reshape(len(count) + 1, -1)[1:].T.copy())


def group_numbers(*keys: np.ndarray) -> np.ndarray:
    return groups(keys).number
