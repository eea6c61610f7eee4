"""All records of one process side by side, with its clock and its definitions."""

from collections.abc import Callable
from functools import cached_property, wraps
from itertools import accumulate

import numpy as np

from overlaptrace.read import format as fmt
from overlaptrace.read.columns import Columns
from overlaptrace.read.files import Process
from overlaptrace.read.format import Kind
from overlaptrace.read.records import LONGEST_RUN_NS, read_thread, rows_of
from overlaptrace.trace import NONE


class ProcessRecords:
    """A row is a position in the threads' records, laid end to end."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.threads = threads = [read_thread(header) for header in process.files]
        self.records, self.kind = threads[0].records, threads[0].kind
        if len(threads) > 1:
            # Viewed as bytes, since NumPy would not keep overlapping fields through a concatenation.
            self.records = np.concatenate([thread.records.view(np.uint8) for thread in threads]).view(
                fmt.RECORD
            )
            self.kind = np.concatenate([thread.kind for thread in threads])
        self._first_rows = np.array([0, *accumulate(len(thread.records) for thread in threads)])
        self._first_sites = np.array([0, *accumulate(len(thread.sites) for thread in threads)], np.int32)
        self.sites = [site for thread in threads for site in thread.sites]
        self.facts = dict(fact for thread in threads for fact in thread.facts)
        self._dropped = None
        if any(thread.dropped for thread in threads):
            self._dropped = np.array([thread.dropped or (2**62,) * 3 for thread in threads]).T
        is_call = self.kind <= int(Kind.FOLD)
        self.call_rows = is_call.nonzero()[0]
        self._calls_so_far = is_call.cumsum(dtype=np.int32)

    def rows(self, first: Kind, last: Kind | None = None) -> np.ndarray:
        return rows_of(self.kind, first, last)

    def field(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.records[name][rows]

    def lane_of(self, rows: np.ndarray) -> np.ndarray:
        if len(self.threads) == 1:
            return np.zeros(len(rows), np.int32)
        return self._first_rows[1:].searchsorted(rows, side="right").astype(np.int32)

    def site_of(self, rows: np.ndarray) -> np.ndarray:
        site = np.subtract(self.field("small", rows), 1, dtype=np.int32)
        return site if len(self.threads) == 1 else site + self._first_sites.take(self.lane_of(rows))

    def call_of(self, rows: np.ndarray) -> np.ndarray:
        """The number of the call at or before each row."""
        return self._calls_so_far[rows] - 1

    def referred_to_by(self, rows: np.ndarray) -> np.ndarray:
        """The row that each of these names by thread and slot, or NONE if that was not read."""
        numbers, named = (
            np.array([thread.header.thread for thread in self.threads]),
            self.field("medium", rows),
        )
        lane = numbers[:-1].searchsorted(named) if len(numbers) > 1 else np.intp(0)
        row = self._row_of(lane, np.minimum(self.field("large", rows), 2**48))
        return np.where(numbers[lane] == named, row, NONE)

    def before(self, rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """The row that lies this many slots before each, or NONE."""
        if self._dropped is None:
            return np.maximum(rows - distances, NONE)
        lane = self.lane_of(rows)
        _, resumes, resumed_row = self._dropped[:, lane]
        row = rows - self._first_rows[lane]
        slot = np.where(row >= resumed_row, row - resumed_row + resumes, row + fmt.HEADER_SLOTS)
        return self._row_of(lane, slot - distances)

    def _row_of(self, lane: np.ndarray | np.intp, slot: np.ndarray) -> np.ndarray:
        row, there = slot - fmt.HEADER_SLOTS, slot >= fmt.HEADER_SLOTS
        if self._dropped is not None:
            first, resumes, resumed_row = self._dropped[:, lane]
            row = np.where(slot >= resumes, slot - resumes + resumed_row, row)
            there &= (slot < first) | (slot >= resumes)
        row += self._first_rows[lane]
        return np.where(there & (row < self._first_rows[lane + 1]), row, NONE)

    @cached_property
    def _clock(self) -> tuple[int, int, np.ndarray, np.ndarray]:
        rows = self.rows(Kind.ANCHOR)
        rows = rows[self.field("large", rows).argsort(kind="stable")]
        ticks, clock = (
            self.field(name, rows) if len(rows) else np.zeros(1, int) for name in ("large", "first")
        )
        x = (ticks - ticks[0]).astype(float)
        y = np.maximum.accumulate(np.minimum(clock - clock[0], LONGEST_RUN_NS)).astype(float)
        rate = x[-1] / y[-1] if y[-1] > 1e6 and x[-1] > 0 else self.process.main.ticks_per_ns
        beyond = float(LONGEST_RUN_NS)
        x = np.concatenate([[-1e9 * rate], x, [x[-1] + beyond * rate]])
        y = np.concatenate([[-1e9], y, [y[-1] + beyond]])
        return int(ticks[0]), int(clock[0]), x, y

    def nanoseconds(self, ticks: np.ndarray) -> np.ndarray:
        """On the host's CLOCK_MONOTONIC: straight lines between the anchors, and their mean slope beyond."""
        first_tick, first_ns, x, y = self._clock
        return np.rint(np.interp(ticks - first_tick, x, y)).astype(np.int64) + first_ns

    def duration_ns(self, ticks: np.ndarray) -> np.ndarray:
        _, _, x, y = self._clock
        return np.rint(ticks * (y[0] / x[0])).astype(np.int64)


Decoder = Callable[[ProcessRecords], Columns]


def usually_without(kind: Kind) -> Callable[[Decoder], Decoder]:
    """For the decoder of a kind that most processes lack: it makes its empty table once, not for each."""

    def decorate(decode: Decoder) -> Decoder:
        empty: Columns = {}

        @wraps(decode)
        def decode_if_present(source: ProcessRecords) -> Columns:
            if len(source.rows(kind)):
                return decode(source)
            if not empty:
                empty.update(decode(source))
            return dict(empty)

        return decode_if_present

    return decorate
