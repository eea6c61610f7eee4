"""Puts imported processes on one clock, by the shared fit to the order of their messages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import Columns
from overlaptrace.read.importers.profile import Profile
from overlaptrace.read.timebase import Timebase


@dataclass(frozen=True)
class Alignment:
    """Its functions take and give times that count from `origin_ns` on the files' own clocks."""

    on_trace: Callable[[np.ndarray, np.ndarray], np.ndarray]  # from ranks and their times
    # For each process. The error is NaN where no traffic ties it to the first.
    error_ns: np.ndarray
    offset_ns: np.ndarray
    drift: np.ndarray


def clock_numbers(ranks: Mapping[int, Profile], size: int) -> np.ndarray:
    """By rank."""
    numbers, found = np.zeros(size, np.int64), dict[object, int]()
    numbers[list(ranks)] = [found.setdefault(profile.clock, len(found)) for profile in ranks.values()]
    return numbers


def _least_delays(clock: np.ndarray, pairs: Columns) -> np.ndarray | None:
    """By rank: how much later its times must be for no event to precede its cause, if any delays will do."""
    flights = pd.Series(pairs["received_ns"] - pairs["sent_ns"])
    shortest = flights.groupby([clock[pairs["sender"]], clock[pairs["receiver"]]]).min()
    sender, receiver = (shortest.index.get_level_values(level).to_numpy() for level in (0, 1))
    delays = np.zeros(clock.max() + 1, np.int64)
    for _ in delays:
        if ((needed := delays[sender] - shortest.to_numpy()) <= delays[receiver]).all():
            return delays[clock]
        np.maximum.at(delays, receiver, needed)
    return None


def aligned(spans: pd.DataFrame, clock: np.ndarray, pairs: Columns, are_set: bool = False) -> Alignment:
    """`spans` has each rank's first_ns and last_ns. `pairs` are those of causality.py.

    The files' own times stand unless they put some event before its cause: processes that share a clock
    without saying so are better off with it than with any fit. Clocks that the profiler has set to agree
    (`are_set`) move as little as they can, since a fit takes the middle of bounds that may be wide.
    """
    rank = spans.index.to_numpy()
    columns = {name: spans[name].to_numpy() for name in spans}
    columns |= {"rank": rank, "clock_domain": clock[rank], "start_ns": np.zeros(len(rank), np.int64)}
    timebase, ends = Timebase.of(columns, len(clock)), {"sent_ns": "sender", "received_ns": "receiver"}
    timebase = timebase.fitted(
        pairs | {time: timebase.on_trace(pairs[end], pairs[time]) for time, end in ends.items()}
    )
    host, first_ns = timebase.host[rank], columns["first_ns"]
    moves = [timebase.on_trace(rank, columns[edge]) - columns[edge] for edge in ("first_ns", "last_ns")]
    moves = [move - moves[0][0] for move in moves]
    delays: np.ndarray | None = np.zeros(len(clock), np.int64)
    if (pairs["received_ns"] < pairs["sent_ns"]).any():
        delays = _least_delays(clock, pairs) if are_set else None
    if delays is None:
        start_ns = timebase.on_trace(rank, first_ns).min()
        return Alignment(
            lambda own, time_ns: timebase.on_trace(own, time_ns) - start_ns,
            timebase.error_ns[host],
            -moves[0],
            timebase.drift[host],
        )
    offset_ns = delays[rank[0]] - delays[rank]
    error_ns = timebase.error_ns[host] + np.abs(moves + offset_ns[None]).max(axis=0)
    if not delays.any():
        return Alignment(lambda _, time_ns: time_ns, error_ns, offset_ns, np.zeros(len(rank)))
    shifts = delays - (first_ns + delays[rank]).min()
    return Alignment(lambda own, time_ns: time_ns + shifts[own], error_ns, offset_ns, np.zeros(len(rank)))
