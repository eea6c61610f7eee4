"""All records of one process side by side, with its clock and its definitions."""

from functools import cached_property

import numpy as np

from overlaptrace.read import format as fmt
from overlaptrace.read.files import Process
from overlaptrace.read.format import Kind
from overlaptrace.read.records import LONGEST_RUN_NS, is_call, read_thread
from overlaptrace.trace import NONE


class ProcessRecords:
    """A row is a position in the threads' records, laid end to end."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.threads = threads = [read_thread(header) for header in process.files]
        # Viewed as bytes, since NumPy would not keep overlapping fields through a concatenation.
        parts = [thread.records.view(np.uint8) for thread in threads]
        self.records = (np.concatenate(parts) if len(parts) > 1 else parts[0]).view(fmt.RECORD)
        self.kind = self.records["kind"].copy()
        self._first_rows = np.cumsum([0, *(len(thread.records) for thread in threads)])
        self._first_sites = np.cumsum([0, *(len(thread.sites) for thread in threads)])
        self.sites = [site for thread in threads for site in thread.sites]
        self.facts = dict(fact for thread in threads for fact in thread.facts)
        self.call_rows = np.flatnonzero(is_call(self.kind))

    def rows(self, kind: Kind) -> np.ndarray:
        return np.flatnonzero(self.kind == kind)

    def field(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.records[name][rows]

    def lane_of(self, rows: np.ndarray) -> np.ndarray:
        return (np.searchsorted(self._first_rows, rows, side="right") - 1).astype(np.int32)

    def site_of(self, rows: np.ndarray) -> np.ndarray:
        return (self._first_sites[self.lane_of(rows)] + self.field("small", rows) - 1).astype(np.int32)

    def call_of(self, rows: np.ndarray) -> np.ndarray:
        """The number of the call at or before each row."""
        return (np.searchsorted(self.call_rows, rows, side="right") - 1).astype(np.int32)

    def referred_to_by(self, rows: np.ndarray) -> np.ndarray:
        """The row that each of these names by thread and slot, or NONE if that was not read."""
        numbers = np.array([thread.header.thread for thread in self.threads])
        lane = np.minimum(np.searchsorted(numbers, self.field("medium", rows)), len(numbers) - 1)
        slot = np.clip(self.field("large", rows), 0, 2**48) - fmt.HEADER_SLOTS
        row = self._first_rows[lane] + slot
        there = (
            (numbers[lane] == self.field("medium", rows)) & (slot >= 0) & (row < self._first_rows[lane + 1])
        )
        return np.where(there, row, NONE)

    @cached_property
    def _clock(self) -> tuple[int, int, np.ndarray, np.ndarray]:
        rows = self.rows(Kind.ANCHOR)
        rows = rows[np.argsort(self.field("large", rows), kind="stable")]
        ticks, clock = (
            self.field(name, rows) if len(rows) else np.zeros(1, int) for name in ("large", "first")
        )
        x = (ticks - ticks[0]).astype(float)
        y = np.maximum.accumulate(np.clip(clock - clock[0], 0, LONGEST_RUN_NS)).astype(float)
        rate = x[-1] / y[-1] if y[-1] > 1e6 and x[-1] > 0 else self.process.main.ticks_per_ns
        beyond = float(LONGEST_RUN_NS)
        x, y = np.r_[-1e9 * rate, x, x[-1] + beyond * rate], np.r_[-1e9, y, y[-1] + beyond]
        return int(ticks[0]), int(clock[0]), x, y

    def nanoseconds(self, ticks: np.ndarray) -> np.ndarray:
        """On the host's CLOCK_MONOTONIC: straight lines between the anchors, and their mean slope beyond."""
        first_tick, first_ns, x, y = self._clock
        return np.rint(np.interp(ticks - first_tick, x, y)).astype(np.int64) + first_ns

    def duration_ns(self, ticks: np.ndarray) -> np.ndarray:
        _, _, x, y = self._clock
        return np.rint(ticks * (y[0] / x[0])).astype(np.int64)
