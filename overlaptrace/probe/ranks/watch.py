"""Start, stay out of MPI, then Test until done, looking at the receive buffer between the calls."""

from __future__ import annotations

import time

import numpy as np

from .group import OBSERVER, steps_within
from .transfers import Transfer
from .verdicts import Landing, Step

# The observer posts first. Had it already seen the peer's message, its Start would do the copy.
_HEAD_START_SECONDS = 0.001
_SHORTEST_PAUSE_SECONDS = 0.006
_BUDGET_SECONDS = 0.15


def watch(transfer: Transfer, alone: float, pause_for: float) -> list[Step]:
    """Several steps, which mean something on the observer only. The pause outlasts `pause_for`."""
    pause = max(_SHORTEST_PAUSE_SECONDS, _HEAD_START_SECONDS + 1.5 * pause_for)
    return [_step(transfer, pause) for _ in range(steps_within(_BUDGET_SECONDS, pause + alone, 3, 9))]


def _step(transfer: Transfer, pause: float) -> Step:
    observing = transfer.group.rank == OBSERVER
    transfer.renew()
    transfer.group.follow_observer()
    resume = time.perf_counter() + pause
    if not observing:
        time.sleep(_HEAD_START_SECONDS)
    began = time.perf_counter()
    requests = transfer.start()
    start_seconds = time.perf_counter() - began
    # Sleeping leaves the core to a progress thread, if there is one.
    time.sleep(max(resume - time.perf_counter(), 0))

    before_test = seen = transfer.landed()
    landings = []
    tests, longest, longest_cpu, done = 0, 0.0, 0.0, False
    began = time.perf_counter()
    while not done:
        cpu, wall = time.thread_time(), time.perf_counter()
        done = transfer.test(requests)
        wall, cpu = time.perf_counter() - wall, time.thread_time() - cpu
        tests, longest, longest_cpu = tests + 1, max(longest, wall), max(longest_cpu, cpu)
        if observing and (now := transfer.landed()) != seen:
            landings.append(Landing(seen, now, cpu))
            seen = now
    return Step(
        start_seconds, before_test, landings, tests, longest, longest_cpu, time.perf_counter() - began
    )


def copy_cpu_seconds(size: int) -> float:
    """The least CPU time in which this core copies `size` bytes."""
    source, target = np.ones(size, np.uint8), np.ones(size, np.uint8)
    timings = []
    for _ in range(3):
        began = time.thread_time()
        target[:] = source
        timings.append(time.thread_time() - began)
    return min(timings)
