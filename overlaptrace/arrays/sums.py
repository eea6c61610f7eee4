"""Small tables that add up: what each window of a trace hands to the conclusions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import Columns, concatenate, groups, select


@dataclass(frozen=True)
class Sums:
    """A row for each distinct combination of keys."""

    keys: Columns
    sums: Columns

    @staticmethod
    def by(keys: Columns, wanted: np.ndarray | None = None, /, **values: np.ndarray | None) -> Sums:
        """Of the rows that are wanted. A value of None counts them. Keys are whole numbers or texts."""
        numbers = [pd.factorize(key)[0] if key.dtype == object else key for key in keys.values()]
        found = groups(numbers, wanted, [column for column in values.values() if column is not None])
        added = iter(found.sums)
        sums = {
            name: found.rows.astype(float) if own is None else next(added) for name, own in values.items()
        }
        return Sums(select(keys, found.first_row), sums)

    @staticmethod
    def total(**values: Any) -> Sums:
        """One row, with the sum of each array or number."""
        sums = {name: np.array([np.sum(value)], float) for name, value in values.items()}
        return Sums({"": np.zeros(1, np.int8)}, sums)

    def __len__(self) -> int:
        return len(next(iter(self.keys.values())))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.keys[name] if name in self.keys else self.sums[name]

    def where(self, rows: np.ndarray) -> Sums:
        return Sums(select(self.keys, rows), select(self.sums, rows))

    def named(self, key: str, names: np.ndarray) -> Sums:
        """With names for a key's codes, which differ from window to window."""
        return Sums(self.keys | {key: names[self.keys[key]]}, self.sums)

    def over(self, *keys: str) -> Sums:
        """Added up over the other keys, and in order of these."""
        found = Sums.by({name: self.keys[name] for name in keys}, **self.sums)
        return found.where(np.lexsort([found.keys[name] for name in reversed(keys)]))

    def totals(self) -> dict[str, float]:
        return {name: float(values.sum()) for name, values in self.sums.items()}

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.keys | self.sums, copy=False)


# Plain columns do not add up: their rows are laid end to end.
Tally = Mapping[str, Any]  # of Sums and of Columns


def _added(parts: list[Sums]) -> Sums:
    return Sums.by(concatenate([part.keys for part in parts]), **concatenate([part.sums for part in parts]))


def add_up(tallies: Iterable[Tally]) -> Tally:
    """In the order given, so that floats always round alike. A table may be missing from some."""
    parts: dict[str, list[Any]] = defaultdict(list)
    for tally in tallies:
        for name, table in tally.items():
            own = parts[name]
            own.append(table)
            if isinstance(table, Sums) and len(own) > 3 and sum(map(len, own)) > 3 * len(own[0]):
                own[:] = [_added(own)]
    return {
        name: own[0] if len(own) == 1 else _added(own) if isinstance(own[0], Sums) else concatenate(own)
        for name, own in parts.items()
    }
