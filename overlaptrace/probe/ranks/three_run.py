"""The three-run experiment: time communication alone, work alone, and both."""

from __future__ import annotations

import functools
import statistics
import time
from collections.abc import Callable

import numpy as np
from mpi4py import MPI

from . import thresholds
from .channel import WrongData
from .group import RECEIVER, Group, steps_within
from .transfers import Transfer

_DIVISORS = np.linspace(1, 1.001, 512)
_QUOTIENTS = np.empty_like(_DIVISORS)


def work(units: int) -> None:
    """A fixed count of chained divisions, whose speed depends little on caches or on a busy sibling core."""
    for _ in range(units):
        np.divide.accumulate(_DIVISORS, out=_QUOTIENTS)


def units_for(group: Group, communication_seconds: float) -> int:
    timings = []
    for _ in range(5):
        began = time.perf_counter()
        work(100)
        timings.append((time.perf_counter() - began) / 100)
    return int(group.largest(thresholds.WORK_PER_COMMUNICATION * communication_seconds / min(timings))) + 1


def timed_step(transfer: Transfer, run: Callable[[], object]) -> float:
    """How long the slowest rank took."""
    transfer.renew()
    transfer.group.meet()
    began = time.perf_counter()
    run()
    return transfer.group.largest(time.perf_counter() - began)


def _warm_up(step: Callable[[], float], most: int) -> float:
    """Returns the last step's time."""
    timings = [step()]
    while len(timings) < most and (
        len(timings) < thresholds.FEWEST_WARM_UP_STEPS or sum(timings) < thresholds.WARM_UP_SECONDS
    ):
        timings.append(step())
    return timings[-1]


def step_alone(transfer: Transfer) -> float:
    return timed_step(transfer, lambda: MPI.Request.Waitall(transfer.start()))


def time_alone(transfer: Transfer, warm_up: int) -> float:
    """The median time of the operation with nothing beside it. Checks the data that it delivers."""
    last = _warm_up(lambda: step_alone(transfer), warm_up)
    timings = [
        step_alone(transfer) for _ in range(steps_within(thresholds.THREE_RUN_BUDGET / 10, last, 5, 21))
    ]
    group = transfer.group
    if group.largest(group.rank == RECEIVER and not transfer.arrived()):
        raise WrongData("the receive buffer does not hold the expected data")
    return statistics.median(timings)


def experiment(transfer: Transfer, alone: float, units: int, interleave: bool) -> dict[str, float]:
    """Median seconds for `alone`, `work`, `both` (work, then Wait) and `polled` (Test during the work).

    Within a host the runs take turns, so that a drift in speed hits all alike. Across hosts each runs in
    a block, because the network's state depends on the step before.
    """

    def both() -> None:
        requests = transfer.start()
        work(units)
        MPI.Request.Waitall(requests)

    def polled() -> None:
        requests = transfer.start()
        left, done = units, False
        while left > thresholds.POLL_EVERY_UNITS and not done:
            work(thresholds.POLL_EVERY_UNITS)
            left -= thresholds.POLL_EVERY_UNITS
            done = transfer.test(requests)
        work(left)
        MPI.Request.Waitall(requests)

    runs: dict[str, Callable[[], object]] = {"work": lambda: work(units), "both": both, "polled": polled}
    timings: dict[str, list[float]] = {}
    if interleave:
        runs["alone"] = lambda: MPI.Request.Waitall(transfer.start())
        one_round = sum(timed_step(transfer, run) for run in runs.values())
        for _ in range(steps_within(thresholds.THREE_RUN_BUDGET, one_round, 5, 101)):
            for name, run in runs.items():
                timings.setdefault(name, []).append(timed_step(transfer, run))
    else:
        timings["alone"] = [alone]
        steps = steps_within(
            thresholds.THREE_RUN_BUDGET / 4, alone * thresholds.WORK_PER_COMMUNICATION, 3, 31
        )
        for name, run in runs.items():
            step = functools.partial(timed_step, transfer, run)
            if name != "work":
                _warm_up(step, thresholds.WARM_UP_STEPS)
            timings[name] = [step() for _ in range(steps)]
    return {name: statistics.median(seconds) for name, seconds in timings.items()}
