"""A link between two ranks: message times by size, and the eager limit."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import numpy as np

from . import thresholds
from .group import RECEIVER, SENDER, Group, steps_within

_BATCHES = 3
_DATA_TAG, _RELEASE_TAG = 1, 2


def message_times(group: Group, size: int) -> dict[str, float]:
    """Each message is the one just received, so that no cache already holds it at the far end."""
    comm, peer = group.comm, RECEIVER if group.rank == SENDER else SENDER
    buffers = [np.ones(size, np.uint8), np.ones(size, np.uint8)]

    def round_trip() -> None:
        if group.rank == SENDER:
            comm.Send(buffers[0], peer)
        comm.Recv(buffers[0], peer)
        if group.rank != SENDER:
            comm.Send(buffers[0], peer)

    def exchange() -> None:
        comm.Sendrecv(buffers[0], peer, 0, buffers[1], peer, 0)
        buffers.reverse()

    return {"one_way_seconds": _typical(group, round_trip) / 2, "exchange_seconds": _typical(group, exchange)}


def _typical(group: Group, run: Callable[[], None]) -> float:
    def batch(repeats: int) -> float:
        group.meet()
        began = time.perf_counter()
        for _ in range(repeats):
            run()
        return group.largest(time.perf_counter() - began) / repeats

    repeats = steps_within(thresholds.LINK_BUDGET / _BATCHES, min(batch(1), batch(1)), 1, 200)
    return statistics.median(batch(repeats) for _ in range(_BATCHES))


def eager_limit(group: Group, largest: int) -> int:
    """The largest Isend, up to `largest`, that completes although no receive is posted."""
    buffer = np.ones(largest, np.uint8)

    def eager(size: int) -> bool:
        return any(_completes_unreceived(group, buffer[:size]) for _ in range(thresholds.EAGER_TRIES))

    low, high = 0, 1
    while eager(high):
        if high == largest:
            return largest
        low, high = high, min(2 * high, largest)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if eager(middle) else (low, middle)
    return low


def _completes_unreceived(group: Group, message: np.ndarray) -> bool:
    comm, nothing = group.comm, np.empty(0)
    completed = False
    group.meet()
    if group.rank == SENDER:
        crossing = message.size / thresholds.SLOWEST_BYTES_PER_SECOND
        deadline = time.perf_counter() + thresholds.EAGER_PATIENCE_SECONDS + crossing
        request = comm.Isend(message, RECEIVER, _DATA_TAG)
        while not (completed := request.Test()) and time.perf_counter() < deadline:
            pass
        comm.Send(nothing, RECEIVER, _RELEASE_TAG)
        request.Wait()
    else:
        comm.Recv(nothing, SENDER, _RELEASE_TAG)
        comm.Recv(message, SENDER, _DATA_TAG)
    return bool(group.largest(completed))
