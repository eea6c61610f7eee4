"""Joins and reorders tables a column at a time. A constant column takes no memory, and is read-only."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import Columns
from overlaptrace.read.device_tables import stretched


def as_table(columns: Columns) -> pd.DataFrame:
    """Left to itself, pandas would copy the arrays, and make a string for each row of a text."""
    series = {name: pd.Series(values, dtype=values.dtype, copy=False) for name, values in columns.items()}
    return pd.DataFrame(series, copy=False)


def _take(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    is_constant = len(values) and values.strides == (0,)
    return stretched(values[:1], len(rows)) if is_constant else values.take(rows)


def rows_of(table: pd.DataFrame, rows: np.ndarray, columns: Iterable[str]) -> pd.DataFrame:
    """Those at these positions."""
    return as_table({name: _take(table[name].to_numpy(), rows) for name in columns})


def reordered(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """As `rows_of`, but the table gives its columns up."""
    return as_table({name: _take(table.pop(name).to_numpy(), rows) for name in list(table)})


def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """They have the same columns, and give them up."""
    tables, columns = [own for own in tables if len(own)] or tables[:1], {}
    for name in list(tables[0]):
        parts = [own.pop(name).to_numpy() for own in tables]
        if len(first := parts[0][:1].copy()) and all((own == first).all() for own in parts):
            columns[name] = stretched(first, sum(map(len, parts)))
        else:
            columns[name] = np.concatenate(parts) if len(parts) > 1 else parts[0]
    return as_table(columns)
