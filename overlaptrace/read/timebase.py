"""Moves each rank's times from its host's clock to the trace's, which counts from the first record."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.arrays import scattered
from overlaptrace.arrays.columns import Columns
from overlaptrace.read.clocks import Clock, align
from overlaptrace.trace.window import FOREVER

INSTANTS = {"start_ns", "end_ns", "time_ns", "order_ns", "sent_ns", "received_ns"}


@dataclass(frozen=True)
class Timebase:
    """A host is here the ranks that share a clock. Until the clocks are fitted, each counts by itself."""

    host: np.ndarray  # by rank
    # By host, on its own clock.
    first_ns: np.ndarray  # its first record
    start_ns: np.ndarray  # when MPI_Init returned on its first rank
    last_ns: np.ndarray
    # By host.
    offset_ns: np.ndarray  # of its first record on the trace's clock
    drift: np.ndarray
    error_ns: np.ndarray

    @staticmethod
    def of(ranks: Columns, size: int) -> "Timebase":
        host = pd.factorize(ranks["clock_domain"])[0]
        times = pd.DataFrame({name: ranks[name] for name in ("first_ns", "start_ns", "last_ns")})
        times = times.groupby(host).agg({"first_ns": "min", "start_ns": "first", "last_ns": "max"})
        (first, start, last), zeros = times.to_numpy().T, np.zeros(len(times))
        return Timebase(
            scattered(ranks["rank"], host, size), first, start, last, zeros.astype(int), zeros, zeros
        )

    def fitted(self, bounds: Columns) -> "Timebase":
        """`bounds` are the causal pairs of causality.py, in this one's times."""
        bounds = bounds | {end: self.host[bounds[end]] for end in ("sender", "receiver")}
        starts, spans = (
            (time - self.first_ns).astype(float).tolist() for time in (self.start_ns, self.last_ns)
        )
        clocks: list[Clock] = align(bounds, starts, spans)
        offsets = np.array([round(clock.offset_ns) for clock in clocks])
        drift, error_ns = np.array([(clock.drift, clock.error_ns) for clock in clocks]).T
        return Timebase(
            self.host, self.first_ns, self.start_ns, self.last_ns, offsets.max() - offsets, drift, error_ns
        )

    def corrected(self, rank: np.ndarray, time_ns: np.ndarray) -> np.ndarray:
        """From times that count from the host's first record."""
        host = self.host[rank]
        return time_ns - np.rint(self.drift[host] * time_ns).astype(np.int64) + self.offset_ns[host]

    def on_trace(self, rank: np.ndarray, host_ns: np.ndarray) -> np.ndarray:
        return self.corrected(rank, host_ns - self.first_ns[self.host[rank]])

    def on_host(self, rank: np.ndarray, time_ns: int) -> np.ndarray:
        """The inverse, to within a nanosecond."""
        host = self.host[rank]
        if abs(time_ns) >= FOREVER:
            return np.full(len(host), time_ns)
        return ((time_ns - self.offset_ns[host]) / (1 - self.drift[host])).astype(np.int64) + self.first_ns[
            host
        ]

    def shifted(self, rows: Columns) -> Columns:
        return rows | {name: self.on_trace(rows["rank"], rows[name]) for name in INSTANTS & rows.keys()}

    @property
    def end_ns(self) -> int:
        """Of the trace."""
        spans = self.last_ns - self.first_ns
        return int((spans - np.rint(self.drift * spans).astype(np.int64) + self.offset_ns).max())

    def rank_columns(self, rank: np.ndarray) -> Columns:
        """Those of Trace.ranks that are about its clock."""
        host, own_origin_ns = self.host[rank], self.first_ns - self.offset_ns
        return {
            "clock_error_ns": self.error_ns[host],
            "clock_offset_ns": own_origin_ns[host] - own_origin_ns[0],
            "clock_drift": self.drift[host],
        }
