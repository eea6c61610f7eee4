"""Corrects the costs of bytes until like messages take as long in a replay as they did in the run.

Only their transfer time is compared. Waiting, and the length of the run, are never fitted.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from overlaptrace.predict import sources
from overlaptrace.predict.first_guess import Guess, first_guess, with_senders_copies
from overlaptrace.predict.graph import COLLECTIVE, RECEIVE, Graph, Times
from overlaptrace.predict.model import Defaults, Model
from overlaptrace.predict.replay import replay
from overlaptrace.predict.sources import Measured
from overlaptrace.predict.waits import TransferTime, Waits, waits
from overlaptrace.trace import NONE

# The fit stops once it is off by no more than this share of the run, or after this many replays.
CLOSE_ENOUGH, MOST_REPLAYS = 0.002, 6
# A time that hardly depends on its parameter would otherwise send that off without limit.
LARGEST_STEP = 3.0
# Its place among the parameters.
NETWORK = -1


@dataclass(frozen=True)
class Fitted:
    model: Model
    times: Times  # of its replay
    # These two are of the recorded times; see waits.py.
    waited: Waits
    lost_ns: np.ndarray


class _Parameters:
    """A factor for each group of like operations, and one for the network. A larger one means more time."""

    def __init__(self, graph: Graph, guess: Guess) -> None:
        self._graph, self._model, model = graph, guess.model, guess.model
        self._link_bound = guess.link_bound
        takes = graph.takes_bulk & ~model.protocols.in_posts
        messages = takes & model.on_network & (graph.role == RECEIVE)
        self._rate_known = model.network.bandwidth_source in sources.MEASURED_RATES
        # With no other measure of the link, its collectives give one, as if they used the best algorithm.
        shows_network = messages if self._rate_known or messages.any() else takes & model.on_network
        self._of_network = np.flatnonzero(graph.at_either_end(shows_network))
        ran_ahead = messages & model.protocols.eager & graph.over_tcp & graph.evidence.movement.has_window
        self._buffer_shows = self._rate_known and 2 * ran_ahead.sum() > messages.sum()

        self.count = int(guess.group.max(initial=0)) + 2
        self._number = number = np.where(shows_network, self.count + NETWORK, guess.group)
        # Polls take no longer in a replay than in the run, so what they paid is already the best measure.
        polled = np.bincount(number[takes & (graph.deadline_step != NONE)], minlength=self.count)
        self._fitted = np.flatnonzero(
            takes & (2 * polled <= np.bincount(number[takes], minlength=self.count))[number]
        )
        # A collective that the link holds up moves more bytes; anything else takes longer to copy.
        own, on_wire = (
            takes & ~shows_network,
            model.on_network & (graph.role == COLLECTIVE) & guess.link_bound,
        )
        self._on_wire, self._copied = np.flatnonzero(own & on_wire), np.flatnonzero(own & ~on_wire)

    def total(self, transfer_ns: np.ndarray) -> np.ndarray:
        """For each parameter, of its operations."""
        return np.bincount(self._number[self._fitted], transfer_ns[self._fitted], self.count)

    def scaled(self, factors: np.ndarray) -> Model:
        model, network, factor = self._model, self._model.network, float(factors[NETWORK])
        wire_bytes, copy_ns = model.wire_bytes.copy(), model.copy_ns.copy()
        wire_bytes[self._on_wire] *= factors[self._number[self._on_wire]]
        copy_ns[self._copied] *= factors[self._number[self._copied]]
        # The network's factor goes to whichever of its figures is the least well known.
        if not self._link_bound:
            copy_ns[self._of_network] *= factor
        elif self._buffer_shows:
            network = replace(network, buffer_bytes=network.buffer_bytes / factor)
        elif self._rate_known:
            # The program's messages may not reach the rate that was measured, say for their packing.
            wire_bytes[self._of_network] *= factor
        else:
            network = replace(network, ns_per_byte=network.ns_per_byte * factor)
        copy_ns = with_senders_copies(self._graph, model.protocols, copy_ns)
        return replace(model, network=network, wire_bytes=wire_bytes, copy_ns=copy_ns)


class _Attempt(NamedTuple):
    factors: np.ndarray
    transfer_ns: np.ndarray  # for each parameter


def _next_factors(wanted_ns: np.ndarray, last: _Attempt, before: _Attempt | None) -> np.ndarray:
    step = np.where((wanted_ns > 0) | (last.transfer_ns > 0), wanted_ns / np.maximum(last.transfer_ns, 1), 1)
    if before:
        # Part of the network's time may be hidden, so it is not in proportion to its factor: take a secant.
        rise, run = (last.transfer_ns - before.transfer_ns)[NETWORK], (last.factors - before.factors)[NETWORK]
        if rise * run > 0:
            step[NETWORK] = 1 + (wanted_ns - last.transfer_ns)[NETWORK] * run / rise / last.factors[NETWORK]
    return last.factors * np.clip(step, 1 / LARGEST_STEP, LARGEST_STEP)


def fit(graph: Graph, measured: Measured, defaults: Defaults) -> Fitted:
    guess = first_guess(graph, measured, defaults)
    parameters, how = _Parameters(graph, guess), guess.model.protocols
    wanted_ns = parameters.total(guess.transfer_ns)
    tolerance_ns = CLOSE_ENOUGH * graph.evidence.activity.run.total
    factors, before = np.ones(parameters.count), None
    best, least_miss_ns = None, np.inf
    for _ in range(MOST_REPLAYS):
        model = parameters.scaled(factors)
        times = replay(graph, model)
        transfers = TransferTime(graph, times, how, waits(graph, times, how), guess.lost_ns)
        last = _Attempt(factors, parameters.total(transfers.of_operations()))
        if (miss_ns := np.abs(last.transfer_ns - wanted_ns).sum()) < least_miss_ns:
            best, least_miss_ns = Fitted(model, times, guess.waited, guess.lost_ns), miss_ns
        if miss_ns <= tolerance_ns:
            break
        factors, before = _next_factors(wanted_ns, last, before), last
    assert best
    return best
