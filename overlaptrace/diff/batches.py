"""Sums from which a total's scatter, or a median, can be told however a run is cut into windows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.arrays import firsts_of, order_within, rows_by_value
from overlaptrace.arrays.columns import Columns, groups
from overlaptrace.arrays.sums import Sums

# Values that agree in this many leading bits share a bin, which is then at most 0.4% wide.
BIN_BITS = 8
_MANTISSA_BITS = 52


class Counts(NamedTuple):
    """For each series of one window: its rows in earlier windows, and in the whole run."""

    before: np.ndarray
    total: np.ndarray


class Series:
    """Rows that agree in their keys form a series, which may go on through all windows."""

    def __init__(self, keys: pd.DataFrame, time: np.ndarray) -> None:
        self._keys, self._time = keys, time
        self._series, self._first, *_ = groups([_numbers(column) for _, column in keys.items()])
        self._count = np.bincount(self._series, minlength=len(self._first))

    def counted(self, window: int) -> Columns:
        """For `counts_by_window`. `window` is any number that rises from one to the next."""
        name = pd.util.hash_pandas_object(self._keys.iloc[self._first], index=False).to_numpy()
        return {"window": np.full(len(name), window), "name": name, "count": self._count}

    def places(self, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
        """Each row's place in its series over the whole run, and the length of that."""
        place = np.empty(len(self._series), np.int64)
        place[order_within(self._series, self._time)] = np.arange(len(place))
        place += (counts.before - firsts_of(self._count)[:-1])[self._series]
        return place, counts.total[self._series]


def _numbers(column: pd.Series) -> np.ndarray:
    return (column.cat.codes if isinstance(column.dtype, pd.CategoricalDtype) else column).to_numpy()


def counts_by_window(counted: Columns, windows: list[int]) -> list[Counts]:
    by_name = pd.Series(counted["count"]).groupby(counted["name"])
    before, total = by_name.cumsum().to_numpy() - counted["count"], by_name.transform("sum").to_numpy()
    edges = np.searchsorted(counted["window"], windows[1:])
    return list(map(Counts, np.split(before, edges), np.split(total, edges)))


def histogram(keys: Columns, values: np.ndarray, wanted: np.ndarray | None = None) -> Sums:
    """Of values that are not negative, for `median_of`."""
    values = values.astype(float)
    bins = values.view(np.int64) >> _MANTISSA_BITS - BIN_BITS
    return Sums.by(keys | {"bin": bins}, wanted, count=None, sum=values)


def median_of(bins: Sums) -> float:
    """The mean of its bin stands for each value, which is exact where they are few or alike."""
    order = np.argsort(bins["bin"])
    reached = np.cumsum(bins["count"][order])
    middle = order[np.searchsorted(reached, [(reached[-1] - 1) // 2, reached[-1] // 2], "right")]
    return float(np.mean(bins["sum"][middle] / bins["count"][middle]))


def split_by(sums: Sums, key: str) -> dict[int, Sums]:
    return {int(sums[key][rows[0]]): sums.where(rows) for rows in rows_by_value(sums[key])}
