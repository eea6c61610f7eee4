"""Tables that grow with a run's length, kept in scratch files once they are large.

The files have no names, so they go when the process does, however it ends.
"""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
import pandas as pd

from overlaptrace.arrays import starts_run
from overlaptrace.arrays.columns import Columns, concatenate, select
from overlaptrace.errors import OverlaptraceError

MOST_HELD_BYTES = 32 << 20
# Rows are found by the times that this many in a row span.
ZONE_ROWS = 512


class Rows:
    """An array that is only ever appended to, and read in ranges."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = np.dtype(dtype), 0
        self._held = bytearray()
        self._file: IO[bytes] | None = None

    def append(self, rows: np.ndarray) -> None:
        data = np.ascontiguousarray(rows, self.dtype).view(np.uint8).data
        self.count += len(rows)
        if not self._file and len(self._held) + len(data) <= MOST_HELD_BYTES:
            self._held += data
            return
        try:
            if not self._file:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.writelines([self._held, data])
            self._file.flush()
        except OSError as error:
            raise OverlaptraceError(
                f"cannot use scratch files in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a local disk with room."
            ) from error
        self._held = bytearray()

    def take(self, first: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The rows of these ranges, end to end."""
        found, size = np.empty(int((end - first).sum()), self.dtype), self.dtype.itemsize
        joins = np.hstack((False, first[1:] == end[:-1]))[: len(first)]
        target, held = found.view(np.uint8).data, memoryview(self._held)
        for start, stop in zip(
            (first[~joins] * size).tolist(), (end[~np.roll(joins, -1)] * size).tolist(), strict=True
        ):
            if not self._file:
                target[: stop - start], target = held[start:stop], target[stop - start :]
            while self._file and start < stop:
                count = os.preadv(self._file.fileno(), [target[: stop - start]], start)
                start, target = start + count, target[count:]
        return found


class TimedTable:
    """Rows with a rank, and start_ns and end_ns or else time_ns. Columns of objects are kept as codes."""

    def __init__(self, first_rows: Columns) -> None:
        self.values: dict[str, dict[Any, int]] = {k: {} for k, v in first_rows.items() if v.dtype == object}
        self._rows = Rows([(k, np.int32 if k in self.values else v.dtype) for k, v in first_rows.items()])
        self._edges = ("time_ns",) * 2 if "time_ns" in first_rows else ("start_ns", "end_ns")
        self._parts: list[Columns] = []

    def append(self, columns: Columns) -> None:
        rows = np.empty(len(columns["rank"]), self._rows.dtype)
        for name, values in columns.items():
            if (known := self.values.get(name)) is not None:
                codes, distinct = pd.factorize(values)
                values = np.array([known.setdefault(value, len(known)) for value in distinct], np.int32)[
                    codes
                ]
            rows[name] = values
        begins = starts_run(columns["rank"])
        begins[::ZONE_ROWS] = True
        first = np.flatnonzero(begins)
        self._parts.append(
            {
                "rank": columns["rank"][first],
                "first": first + self._rows.count,
                "end": np.hstack((first[1:], len(rows)))[: len(first)] + self._rows.count,
                "start_ns": np.minimum.reduceat(columns[self._edges[0]], first),
                "end_ns": np.maximum.reduceat(columns[self._edges[1]], first),
            }
        )
        self._rows.append(rows)

    @property
    def zones(self) -> Columns:
        self._parts = [concatenate(self._parts)] if len(self._parts) > 1 else self._parts
        return self._parts[0]

    def batches(self) -> Iterator[np.ndarray]:
        """All rows, some at a time."""
        count = max(MOST_HELD_BYTES // self._rows.dtype.itemsize, 1)
        for first in range(0, self._rows.count, count):
            yield self._rows.take(np.array([first]), np.array([min(first + count, self._rows.count)]))

    def take(self, wanted: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]) -> Columns:
        """`wanted` is given ranks, starts and ends, of zones and then of their rows."""
        zones = select(self.zones, wanted(self.zones["rank"], self.zones["start_ns"], self.zones["end_ns"]))
        rows = self._rows.take(zones["first"], zones["end"])
        kept = np.flatnonzero(wanted(rows["rank"], *(rows[edge] for edge in self._edges)))
        return {name: rows[name][kept] for name in rows.dtype.names or ()}
