"""Corrects the costs of bytes until like messages take as long in a replay as they did in the run.

Only the time after the peers were ready is compared. Waiting, and the length of the run, are never fitted.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from overlaptrace.predict.first_guess import first_guess
from overlaptrace.predict.graph import Graph, Times
from overlaptrace.predict.knobs import NETWORK, Knobs
from overlaptrace.predict.model import Model
from overlaptrace.predict.priors import Priors
from overlaptrace.predict.replay import replay
from overlaptrace.predict.sources import Measured
from overlaptrace.predict.tails import tails

MOST_REPLAYS = 6
# The fit stops once it is off by no more than this share of the run.
CLOSE_ENOUGH = 0.002
LARGEST_STEP = 3.0


@dataclass(frozen=True)
class Fitted:
    model: Model
    times: Times  # of its replay
    stall_ns: np.ndarray  # for each step: time off the CPU, kept as recorded


class _Attempt(NamedTuple):
    factors: np.ndarray
    paid_ns: np.ndarray  # for each knob


def _next_factors(wanted_ns: np.ndarray, last: _Attempt, before: _Attempt | None) -> np.ndarray:
    step = np.where((wanted_ns > 0) | (last.paid_ns > 0), wanted_ns / np.maximum(last.paid_ns, 1), 1)
    if before:
        # Part of the network's time may be hidden, so it is not in proportion to its factor: take a secant.
        rise, run = (last.paid_ns - before.paid_ns)[NETWORK], (last.factors - before.factors)[NETWORK]
        if rise * run > 0:
            step[NETWORK] = 1 + (wanted_ns - last.paid_ns)[NETWORK] * run / rise / last.factors[NETWORK]
    return last.factors * np.clip(step, 1 / LARGEST_STEP, LARGEST_STEP)


def fit(graph: Graph, measured: Measured, priors: Priors) -> Fitted:
    guess = first_guess(graph, measured, priors)
    knobs = Knobs(graph, guess)
    wanted_ns = knobs.total(guess.tails.paid_ns)
    tolerance_ns = CLOSE_ENOUGH * graph.length_ns(graph.recorded) * len(graph.first)
    factors, before = np.ones(knobs.count), None
    best, least_miss_ns = None, np.inf
    for _ in range(MOST_REPLAYS):
        model = knobs.turned(factors)
        times = replay(graph, model)
        last = _Attempt(factors, knobs.total(tails(graph, times, model.protocols, guess.stall_ns).paid_ns))
        if (miss_ns := np.abs(last.paid_ns - wanted_ns).sum()) < least_miss_ns:
            best, least_miss_ns = Fitted(model, times, guess.stall_ns), miss_ns
        if miss_ns <= tolerance_ns:
            break
        factors, before = _next_factors(wanted_ns, last, before), last
    assert best
    return best
