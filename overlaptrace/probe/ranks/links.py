"""A link between two ranks: message times by size, and the eager limit."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import numpy as np

from .team import OBSERVER, SENDER, Team, steps_within

_BUDGET_SECONDS = 0.02
_BATCHES = 3
_DATA_TAG, _RELEASE_TAG = 1, 2
_PATIENCE_SECONDS = 0.003
_TRIES = 3


def message_times(team: Team, size: int) -> dict[str, float]:
    """Each message is the one just received, so that no cache already holds it at the far end."""
    comm, peer = team.comm, OBSERVER if team.rank == SENDER else SENDER
    buffers = [np.ones(size, np.uint8), np.ones(size, np.uint8)]

    def round_trip() -> None:
        if team.rank == SENDER:
            comm.Send(buffers[0], peer)
        comm.Recv(buffers[0], peer)
        if team.rank != SENDER:
            comm.Send(buffers[0], peer)

    def exchange() -> None:
        comm.Sendrecv(buffers[0], peer, 0, buffers[1], peer, 0)
        buffers.reverse()

    return {"one_way_seconds": _typical(team, round_trip) / 2, "exchange_seconds": _typical(team, exchange)}


def _typical(team: Team, run: Callable[[], None]) -> float:
    def batch(repeats: int) -> float:
        team.meet()
        began = time.perf_counter()
        for _ in range(repeats):
            run()
        return team.largest(time.perf_counter() - began) / repeats

    repeats = steps_within(_BUDGET_SECONDS / _BATCHES, min(batch(1), batch(1)), 1, 200)
    return statistics.median(batch(repeats) for _ in range(_BATCHES))


def eager_limit(team: Team, largest: int) -> int:
    """The largest Isend, up to `largest`, that completes although no receive is posted."""
    buffer = np.ones(largest, np.uint8)

    def eager(size: int) -> bool:
        # A busy machine can make an eager send look slow, but never the reverse.
        return any(_completes_unreceived(team, buffer[:size]) for _ in range(_TRIES))

    low, high = 0, 1
    while eager(high):
        if high == largest:
            return largest
        low, high = high, min(2 * high, largest)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if eager(middle) else (low, middle)
    return low


def _completes_unreceived(team: Team, message: np.ndarray) -> bool:
    comm, nothing = team.comm, np.empty(0)
    completed = False
    team.meet()
    if team.rank == SENDER:
        # Allow for a link as slow as 10 MB/s.
        deadline = time.perf_counter() + _PATIENCE_SECONDS + message.size * 1e-7
        request = comm.Isend(message, OBSERVER, _DATA_TAG)
        while not (completed := request.Test()) and time.perf_counter() < deadline:
            pass
        comm.Send(nothing, OBSERVER, _RELEASE_TAG)
        request.Wait()
    else:
        comm.Recv(nothing, SENDER, _RELEASE_TAG)
        comm.Recv(message, SENDER, _DATA_TAG)
    return bool(team.largest(completed))
