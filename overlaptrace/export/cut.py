"""Drops the rows that a selection leaves out, and renumbers the references between those that stay."""

import dataclasses

import numpy as np
import pandas as pd

from overlaptrace.analysis.results import Finding
from overlaptrace.analysis.selection import Selected
from overlaptrace.trace import NONE, SCHEMA, Trace

# column -> the table whose rows it holds. Lanes, sites and communicators stay whole.
_REFERENCES = {
    "post_call": "calls",
    "complete_call": "calls",
    "mpi_call": "calls",
    "call": "calls",
    "partner": "operations",
    "operation": "operations",
    "device_call": "device_calls",
    "event_call": "device_calls",
    "last_arrival": "device_work",
}
_TIMED = {"rank", "start_ns", "end_ns"}


class Cut:
    """A row stays if it touches the selection, or launched GPU work that does. A reference to one that went
    is NONE."""

    def __init__(self, whole: Trace, selected: Selected | None = None) -> None:
        """A window does not know all that is selected, so it needs to be told."""
        self.selected = selected = selected or Selected(whole)
        self._kept = {
            name: selected.touches(getattr(whole, name))
            for name, columns in SCHEMA.items()
            if columns.keys() >= _TIMED and name not in ("ranks", "unselected", "holds", "rounds")
        }
        self._kept["operations"] = selected.touches(whole.operations, "post_ns", "complete_ns")
        for name in ("landings", "readies"):
            self._kept[name] = self._kept["operations"][getattr(whole, name)["operation"]]
        launches = whole.device_work["device_call"].to_numpy()[self._kept["device_work"]]
        self._kept["device_calls"][launches[launches != NONE]] = True
        self.trace = whole
        if whole.selection:
            tables = {name: self._rows(getattr(whole, name), kept) for name, kept in self._kept.items()}
            for name in ("regions", "pauses"):
                tables[name] = selected.shortened(tables[name])
            self.trace = dataclasses.replace(whole, **tables)

    def _new_rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        kept = self._kept[name]
        return np.hstack((np.where(kept, np.cumsum(kept) - 1, NONE), NONE))[rows].astype(rows.dtype)

    def _rows(self, table: pd.DataFrame, kept: np.ndarray) -> pd.DataFrame:
        table = table[kept].reset_index(drop=True)
        references = _REFERENCES.keys() & set(table.columns)
        return table.assign(**{c: self._new_rows(_REFERENCES[c], table[c].to_numpy()) for c in references})

    def timed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Of any table with rank, start_ns and end_ns."""
        return self._rows(table, self.selected.touches(table)) if self.trace.selection else table

    def of_operations(self, table: pd.DataFrame) -> pd.DataFrame:
        """Of any table with an `operation`."""
        if not self.trace.selection:
            return table
        return self._rows(table, self._kept["operations"][table["operation"]])

    def kept_operations(self, values: np.ndarray | pd.Series) -> np.ndarray:
        return np.asarray(values)[self._kept["operations"]]

    def finding(self, finding: Finding) -> Finding:
        worst = self._new_rows("operations", np.array(finding.operations, int))
        return dataclasses.replace(finding, operations=tuple(worst[worst != NONE].tolist()))

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Any of an Analysis, but for its costs."""
        return self.timed(table) if set(table.columns) >= _TIMED else table
