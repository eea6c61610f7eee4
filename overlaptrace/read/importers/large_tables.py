"""Joins and reorders tables a column at a time. A constant column of `filled` goes on taking no memory."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import Columns


def _table(columns: Columns) -> pd.DataFrame:
    series = {name: pd.Series(values, dtype=values.dtype, copy=False) for name, values in columns.items()}
    return pd.DataFrame(series, copy=False)


def _is_constant(values: np.ndarray) -> bool:
    return len(values) == 1 or (len(values) > 1 and values.strides == (0,))


def _take(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.broadcast_to(values[:1], len(rows)) if _is_constant(values) else values.take(rows)


def rows_of(table: pd.DataFrame, rows: np.ndarray, columns: Iterable[str]) -> pd.DataFrame:
    """Those at these positions."""
    return _table({name: _take(table[name].to_numpy(), rows) for name in columns})


def reordered(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """As `rows_of`, but the table gives its columns up."""
    return _table({name: _take(table.pop(name).to_numpy(), rows) for name in list(table)})


def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """They have the same columns, and give them up."""
    tables, columns = [own for own in tables if len(own)] or tables[:1], {}
    for name in list(tables[0]):
        parts = [own.pop(name).to_numpy() for own in tables]
        if all(_is_constant(own) and own[0] == parts[0][0] for own in parts):
            columns[name] = np.broadcast_to(parts[0][:1], sum(map(len, parts)))
        else:
            columns[name] = np.concatenate(parts) if len(parts) > 1 else parts[0]
    return _table(columns)
