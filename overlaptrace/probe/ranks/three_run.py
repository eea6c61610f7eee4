"""The three-run experiment: time communication alone, work alone, and both."""

from __future__ import annotations

import functools
import statistics
import time
from collections.abc import Callable

import numpy as np
from mpi4py import MPI

from .channel import WrongData
from .group import OBSERVER, Group, steps_within
from .transfers import Transfer
from .verdicts import WATCHED_WORDS

# Work must outlast the communication, and any more of it only adds noise.
WORK_PER_COMMUNICATION = 1.3
# TCP takes several steps to settle its windows after the traffic changes, or fewer if they are long.
WARM_UP_STEPS, _FEWEST_WARM_UP_STEPS, _WARM_UP_SECONDS = 8, 3, 0.3
POLL_EVERY_UNITS = 16
_BUDGET_SECONDS = 0.25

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
    return int(group.largest(WORK_PER_COMMUNICATION * communication_seconds / min(timings))) + 1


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
    while len(timings) < most and (len(timings) < _FEWEST_WARM_UP_STEPS or sum(timings) < _WARM_UP_SECONDS):
        timings.append(step())
    return timings[-1]


def time_alone(transfer: Transfer, warm_up: int) -> list[float]:
    """Timings of the operation with nothing beside it. Checks the data that it delivers."""

    def step() -> float:
        return timed_step(transfer, lambda: MPI.Request.Waitall(transfer.start()))

    last = _warm_up(step, warm_up)
    timings = [step() for _ in range(steps_within(_BUDGET_SECONDS / 10, last, 5, 21))]
    group = transfer.group
    if group.largest(group.rank == OBSERVER and min(transfer.landed()) < WATCHED_WORDS):
        raise WrongData("the receive buffer does not hold the expected data")
    return timings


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
        while left > POLL_EVERY_UNITS and not done:
            work(POLL_EVERY_UNITS)
            left -= POLL_EVERY_UNITS
            done = transfer.test(requests)
        work(left)
        MPI.Request.Waitall(requests)

    runs: dict[str, Callable[[], object]] = {"work": lambda: work(units), "both": both, "polled": polled}
    timings: dict[str, list[float]] = {}
    if interleave:
        runs["alone"] = lambda: MPI.Request.Waitall(transfer.start())
        one_round = sum(timed_step(transfer, run) for run in runs.values())
        for _ in range(steps_within(_BUDGET_SECONDS, one_round, 5, 101)):
            for name, run in runs.items():
                timings.setdefault(name, []).append(timed_step(transfer, run))
    else:
        timings["alone"] = [alone]
        steps = steps_within(_BUDGET_SECONDS / 4, alone * WORK_PER_COMMUNICATION, 3, 31)
        for name, run in runs.items():
            step = functools.partial(timed_step, transfer, run)
            if name != "work":
                _warm_up(step, WARM_UP_STEPS)
            timings[name] = [step() for _ in range(steps)]
    return {name: statistics.median(seconds) for name, seconds in timings.items()}
