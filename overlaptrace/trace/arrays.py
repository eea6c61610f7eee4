"""A table as plain arrays. pandas takes longer to hand a column over than most uses of one take."""

from typing import Any

import numpy as np
import pandas as pd


class Arrays:
    """Each column is an attribute, and a categorical one has its codes. Treat them as read-only."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._table, self._rows = table, len(table)
        self._names: dict[str, np.ndarray] = {}
        self._flags: dict[tuple[str, ...], np.ndarray] = {}

    def __len__(self) -> int:
        return self._rows

    def __getattr__(self, column: str) -> np.ndarray:
        if column.startswith("_") or column not in self._table:
            raise AttributeError(column)
        values = self._table[column].array
        return vars(self).setdefault(
            column, values.codes if isinstance(values, pd.Categorical) else np.asarray(values)
        )

    def __getitem__(self, column: str) -> np.ndarray:
        return getattr(self, column)

    def names(self, column: str) -> np.ndarray:
        """What the codes of a categorical column stand for."""
        if column not in self._names:
            self._names[column] = self._table[column].array.categories.to_numpy(object)
        return self._names[column]

    def has(self, column: str, *names: str) -> np.ndarray:
        """For each row: whether a categorical column has one of these few names."""
        if (key := (column, *names)) not in self._flags:
            self._flags[key] = flags = np.zeros(self._rows, bool)
            for code, name in enumerate(self.names(column).tolist()):
                if name in names:
                    flags |= getattr(self, column) == code
            flags.flags.writeable = False
        return self._flags[key]


class TraceArrays:
    """Each table of a Trace is an attribute."""

    def __init__(self, tables: dict[str, Any]) -> None:
        self._tables = tables

    def __getattr__(self, table: str) -> Arrays:
        if table.startswith("_") or table not in self._tables:
            raise AttributeError(table)
        return vars(self).setdefault(table, Arrays(self._tables[table]))

    def __getitem__(self, table: str) -> Arrays:
        return getattr(self, table)
