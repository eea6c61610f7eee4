"""Corrects the costs of bytes until like messages take as long in a replay as they did in the run.

Only the time after the peers were ready is compared. Waiting, and the length of the run, are never fitted.
"""

from dataclasses import dataclass, replace

import numpy as np

from overlaptrace.predict import sources
from overlaptrace.predict.first_guess import Guess, Priors, first_guess, with_senders_copies
from overlaptrace.predict.graph import COLLECTIVE, RECEIVE, Graph, Times
from overlaptrace.predict.model import Model
from overlaptrace.predict.replay import replay
from overlaptrace.predict.sources import Measured
from overlaptrace.predict.tails import tails, takes_bulk
from overlaptrace.trace import NONE

MOST_REPLAYS = 6
# The fit stops once it is off by no more than this share of the run.
CLOSE_ENOUGH = 0.002
LARGEST_STEP = 3.0


@dataclass(frozen=True)
class Fitted:
    model: Model
    times: Times  # of its replay
    stall_ns: float  # over all ranks


class _Knobs:
    """One factor for each group of like operations, and a last one for the network."""

    def __init__(self, graph: Graph, guess: Guess) -> None:
        self._graph, self._model = graph, guess.model
        model, group = guess.model, guess.group
        takes, remote = takes_bulk(graph) & ~model.protocols.in_posts, model.on_network
        messages = takes & remote & (graph.role == RECEIVE)
        self._rate_known = model.network.bandwidth_source in (sources.CALIBRATION, sources.PROBE)
        # With no other measure of the link, its collectives give one, as if they used the best algorithm.
        self._shared = messages if self._rate_known or messages.any() else takes & remote
        self._link_bound = guess.link_bound
        moved = graph.evidence.movement
        ran_ahead = messages & model.protocols.eager & moved.through_kernel & moved.has_window
        self._buffer_shows = self._rate_known and 2 * ran_ahead.sum() > messages.sum()

        self.count = int(group.max(initial=0)) + 2
        self.knob = np.where(self._shared, self.count - 1, group)
        # Polls take no longer in a replay than in the run, so what they paid is already the best measure.
        polled = np.bincount(self.knob, takes & (graph.deadline_step != NONE), self.count)
        self.fitted = takes & (2 * polled <= np.bincount(self.knob, takes, self.count))[self.knob]

    def total(self, paid_ns: np.ndarray) -> np.ndarray:
        return np.bincount(self.knob, paid_ns * self.fitted, self.count)

    def turned(self, factors: np.ndarray) -> Model:
        """A larger factor always means more time."""
        graph, model, shared = self._graph, self._model, float(factors[-1])
        network, own = model.network, np.where(self._shared, 1.0, factors[self.knob])
        on_wire = model.on_network & (graph.role == COLLECTIVE) & self._link_bound
        wire_bytes, copy_ns = (
            model.wire_bytes * np.where(on_wire, own, 1),
            model.copy_ns * np.where(on_wire, 1, own),
        )
        both_ends = self._shared | graph.evidence.life.of_partner(self._shared, False)
        if not self._link_bound:
            copy_ns = copy_ns * np.where(both_ends, shared, 1)
        elif self._buffer_shows:
            network = replace(network, buffer_bytes=network.buffer_bytes / shared)
        elif self._rate_known:
            # The program's messages may not reach the rate that was measured, say for their packing.
            wire_bytes = wire_bytes * np.where(both_ends, shared, 1)
        else:
            network = replace(network, ns_per_byte=network.ns_per_byte * shared)
        copy_ns = with_senders_copies(graph, model.protocols, copy_ns)
        return replace(model, network=network, wire_bytes=wire_bytes, copy_ns=copy_ns)


def fit(graph: Graph, measured: Measured, priors: Priors) -> Fitted:
    guess = first_guess(graph, measured, priors)
    knobs = _Knobs(graph, guess)
    wanted = knobs.total(guess.tails.paid_ns)
    tolerance = CLOSE_ENOUGH * graph.length_ns(graph.recorded) * len(graph.first)
    factors, before, tried = np.ones(knobs.count), None, []
    for _ in range(MOST_REPLAYS):
        model = knobs.turned(factors)
        times = replay(graph, model)
        got = knobs.total(tails(graph, times, model.protocols, guess.stall_ns).paid_ns)
        tried.append((np.abs(got - wanted).sum(), Fitted(model, times, float(guess.stall_ns.sum()))))
        if tried[-1][0] <= tolerance:
            break
        step = np.where((wanted > 0) | (got > 0), wanted / np.maximum(got, 1), 1)
        # The network's time is not in proportion to its factor, since part of it may be hidden.
        if before and (got[-1] - before[1]) * (factors[-1] - before[0]) > 0:
            slope = (got[-1] - before[1]) / (factors[-1] - before[0])
            step[-1] = 1 + (wanted[-1] - got[-1]) / slope / factors[-1]
        before = factors[-1], got[-1]
        factors = factors * np.clip(step, 1 / LARGEST_STEP, LARGEST_STEP)
    return min(tried, key=lambda attempt: attempt[0])[1]
