"""What a fit may turn: one factor for each group of like bulk operations, and one for the network."""

from dataclasses import replace

import numpy as np

from overlaptrace.predict import sources
from overlaptrace.predict.costs import with_senders_copies
from overlaptrace.predict.first_guess import Guess
from overlaptrace.predict.graph import COLLECTIVE, RECEIVE, Graph
from overlaptrace.predict.model import Model
from overlaptrace.predict.tails import takes_bulk
from overlaptrace.trace import NONE

# Its place among the factors.
NETWORK = -1


class Knobs:
    """A larger factor always means more time."""

    def __init__(self, graph: Graph, guess: Guess) -> None:
        self._graph, self._model, self._link_bound = graph, guess.model, guess.link_bound
        model, moved = guess.model, graph.evidence.movement
        takes = takes_bulk(graph) & ~model.protocols.in_posts
        messages = takes & model.on_network & (graph.role == RECEIVE)
        self._rate_known = model.network.bandwidth_source in (sources.CALIBRATION, sources.PROBE)
        # With no other measure of the link, its collectives give one, as if they used the best algorithm.
        self._shows_network = messages if self._rate_known or messages.any() else takes & model.on_network
        ran_ahead = messages & model.protocols.eager & moved.through_kernel & moved.has_window
        self._buffer_shows = self._rate_known and 2 * ran_ahead.sum() > messages.sum()

        self.count = int(guess.group.max(initial=0)) + 2
        self._knob = np.where(self._shows_network, self.count + NETWORK, guess.group)
        # Polls take no longer in a replay than in the run, so what they paid is already the best measure.
        polled = np.bincount(self._knob, takes & (graph.deadline_step != NONE), self.count)
        self._fitted = takes & (2 * polled <= np.bincount(self._knob, takes, self.count))[self._knob]

    def total(self, paid_ns: np.ndarray) -> np.ndarray:
        """For each knob, of its operations."""
        return np.bincount(self._knob, paid_ns * self._fitted, self.count)

    def turned(self, factors: np.ndarray) -> Model:
        model = self._with_network(self._with_groups(factors), float(factors[NETWORK]))
        return replace(model, copy_ns=with_senders_copies(self._graph, model.protocols, model.copy_ns))

    def _with_groups(self, factors: np.ndarray) -> Model:
        """A collective that the link holds up moves more bytes; anything else takes longer to copy."""
        model, own = self._model, np.where(self._shows_network, 1.0, factors[self._knob])
        on_wire = model.on_network & (self._graph.role == COLLECTIVE) & self._link_bound
        return replace(
            model,
            wire_bytes=model.wire_bytes * np.where(on_wire, own, 1),
            copy_ns=model.copy_ns * np.where(on_wire, 1, own),
        )

    def _with_network(self, model: Model, factor: float) -> Model:
        """The factor goes to whichever figure of the network is the least well known."""
        network, life = model.network, self._graph.evidence.life
        each = np.where(self._shows_network | life.of_partner(self._shows_network, False), factor, 1)
        if not self._link_bound:
            return replace(model, copy_ns=model.copy_ns * each)
        if self._buffer_shows:
            return replace(model, network=replace(network, buffer_bytes=network.buffer_bytes / factor))
        if self._rate_known:
            # The program's messages may not reach the rate that was measured, say for their packing.
            return replace(model, wire_bytes=model.wire_bytes * each)
        return replace(model, network=replace(network, ns_per_byte=network.ns_per_byte * factor))
