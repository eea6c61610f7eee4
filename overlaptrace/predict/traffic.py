"""The protocols of a replay: what happens from the post of an operation until it is done."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from overlaptrace.predict.flows import Clock, Connection, Rank, Resource, Transfer
from overlaptrace.predict.graph import COLLECTIVE, EVERYONE, PROBE, RECEIVE, SEND, Graph
from overlaptrace.predict.model import Model
from overlaptrace.trace import NONE


class Traffic:
    """Calls `finish` with each operation once it is done. A message goes by the row of its send."""

    def __init__(
        self, graph: Graph, model: Model, clock: Clock, ranks: dict[int, Rank], finish: Callable[[int], None]
    ) -> None:
        self._clock, self._finish, self._network = clock, finish, model.network
        rank, protocols = graph.evidence.column("rank"), model.protocols
        self._rank = [ranks[number] for number in rank.tolist()]
        self._host = model.host[rank].tolist()
        self._role, self._needs, self._bulk = graph.role.tolist(), graph.needs.tolist(), graph.bulk.tolist()
        self._size = np.maximum(graph.evidence.life.size, 1).tolist()
        latency = np.where(model.on_network, model.network.latency_ns, model.within_host.latency_ns)
        self._latency = (latency * model.rounds).tolist()
        self._on_network = model.on_network.tolist()
        self._wire_ns = (model.wire_bytes * model.on_network * model.network.ns_per_byte).tolist()
        # A small send that finds more than this ahead of it waits for room in the network's buffer.
        self._buffer_ns = model.network.buffer_bytes * (model.network.ns_per_byte or math.inf)
        self._burst_ns = model.network.burst_bytes * model.network.ns_per_byte
        self._copy_ns, self._off_core = model.copy_ns.tolist(), model.copy_off_core.tolist()
        self._eager = protocols.eager.tolist()
        gated = np.where(graph.role == SEND, protocols.needs_sender, ~protocols.unattended)
        self._gated = (gated & ~model.progresses).tolist()
        self._joins_later = (protocols.needs_attention & ~model.progresses).tolist()
        self._returns_early = protocols.returns_early.tolist()
        self._remote = graph.evidence.life.inter_node.tolist()

        self._collective = graph.evidence.column("collective").tolist()
        self._absent = Counter(graph.evidence.column("collective")[graph.role == COLLECTIVE].tolist())
        self._joined_at: dict[int, float] = {}
        self._happened: set[tuple[str, int]] = set()
        self._listeners: dict[tuple[str, int], list[tuple[Callable[[int], None], int]]] = defaultdict(list)
        self._outward: dict[int, Resource] = defaultdict(Resource)
        self._inward: dict[int, Resource] = defaultdict(Resource)
        self._part_of_link: dict[Rank, Resource] = defaultdict(Resource)  # for its small collectives
        self._spare: dict[Rank, Resource] = defaultdict(Resource)
        self._connections: dict[tuple[Rank, Rank], Connection] = defaultdict(lambda: Connection(clock))

    def post(self, operation: int) -> None:
        role, other = self._role[operation], self._needs[operation]
        if role == SEND:
            self._send(operation)
        elif role == RECEIVE:
            if self._eager[operation]:
                self._when(("arrived", other), self._take, operation)
            else:
                self._when(("announced", other), self._answer, operation)
        elif role == PROBE:
            self._when(("announced", other), self._finish, operation)
        elif self._joins_later[operation]:
            self._rank[operation].when_in_mpi(self._join, operation)
        else:
            self._join(operation)

    def _when(self, event: tuple[str, int], action: Callable[[int], None], operation: int) -> None:
        if event in self._happened:
            action(operation)
        else:
            self._listeners[event].append((action, operation))

    def _happen(self, event: tuple[str, int]) -> None:
        self._happened.add(event)
        for action, operation in self._listeners.pop(event, ()):
            action(operation)

    def _after_latency(self, operation: int, action: Callable[[Any], None], subject: Any) -> None:
        self._clock.at(self._clock.now + self._latency[operation], action, subject)

    def _in_mpi(self, operation: int, action: Callable[[int], None], subject: int) -> None:
        if self._gated[operation]:
            self._rank[operation].when_in_mpi(action, subject)
        else:
            action(subject)

    def _send(self, send: int) -> None:
        if self._eager[send] and not (self._bulk[send] and self._remote[send]):
            crossed = self._through_queues(send)
            self._clock.at(crossed + self._latency[send], self._arrive_whole, send)
            if crossed - self._buffer_ns > self._clock.now:
                self._clock.at(crossed - self._buffer_ns, self._finish, send)
            else:
                self._finish(send)
            return
        self._after_latency(send, self._happen, ("announced", send))
        if self._eager[send]:
            self._move(send)

    def _through_queues(self, send: int) -> float:
        """When its last byte has crossed both hosts' links."""
        if not self._wire_ns[send]:
            return self._clock.now
        return self._queue(send, self._outward[self._host[send]], self._inward[self._host[self._needs[send]]])

    def _queue(self, operation: int, *links: Resource) -> float:
        turn, wire_ns = self._clock.now, self._wire_ns[operation]
        for link in links:
            turn = max(turn, link.free_at)
            link.free_at = turn + wire_ns
        return max(turn + wire_ns - self._burst_ns, self._clock.now)

    def _arrive_whole(self, send: int) -> None:
        self._happen(("announced", send))
        self._happen(("arrived", send))

    def _take(self, receive: int) -> None:
        if self._bulk[receive] and not self._remote[receive]:
            # It lies in shared memory, and the receiver copies it out.
            connection = self._connections[self._rank[self._needs[receive]], self._rank[receive]]
            connection.add(self._transfer([receive], [], self._finish, receive))
        else:
            self._finish(receive)

    def _answer(self, receive: int) -> None:
        self._in_mpi(receive, self._clear, self._needs[receive])

    def _clear(self, send: int) -> None:
        self._after_latency(send, lambda _: self._in_mpi(send, self._move, send), None)

    def _move(self, send: int) -> None:
        if self._remote[send] and not self._bulk[send]:
            self._clock.at(self._through_queues(send), self._moved, send)
            return
        receive = self._needs[send]
        connection = self._connections[self._rank[send], self._rank[receive]]
        links = [self._outward[self._host[send]], self._inward[self._host[receive]]]
        connection.add(self._transfer([send, receive], links, self._moved, send))
        if self._returns_early[send]:
            connection.when_buffered(self._finish, send)

    def _moved(self, send: int) -> None:
        self._finish(send)
        if self._eager[send]:
            self._after_latency(send, self._happen, ("arrived", send))
        else:
            self._after_latency(send, self._finish, self._needs[send])

    def _transfer(
        self, ends: list[int], links: list[Resource], done: Callable[[int], None], subject: int
    ) -> Transfer:
        size = self._size[subject]
        uses = [(link, self._wire_ns[subject] / size) for link in links if self._wire_ns[subject]]
        charges = []
        for end in ends:
            if cost := self._copy_ns[end] / size:
                rank = self._rank[end]
                uses.append((self._spare[rank] if self._off_core[end] else rank.core, cost))
                charges += [(rank, cost)] * (not self._off_core[end])
        buffer_bytes = self._network.buffer_bytes if self._remote[subject] else 0.0
        gates = [self._rank[end] for end in ends if self._gated[end] and buffer_bytes < math.inf]
        return Transfer(size, uses, charges, list(dict.fromkeys(gates)), buffer_bytes, done, subject)

    def _join(self, member: int) -> None:
        number, needs = self._collective[member], self._needs[member]
        self._joined_at[member] = self._clock.now
        self._happen(("joined", member))
        self._absent[number] -= 1
        if not self._absent[number]:
            self._happen(("complete", number))
        if needs == NONE:
            self._exchange(member)
        elif needs == EVERYONE:
            self._when(("complete", number), self._meet, member)
        else:
            self._when(("joined", needs), self._hear_from_root, member)

    def _meet(self, member: int) -> None:
        self._after_latency(member, self._exchange, member)

    def _hear_from_root(self, member: int) -> None:
        """A rank that comes long after the root finds its message waiting."""
        arrival = self._joined_at[self._needs[member]] + self._latency[member]
        self._clock.at(max(arrival, self._clock.now), self._exchange, member)

    def _exchange(self, member: int) -> None:
        if self._bulk[member]:
            links = [self._outward[self._host[member]], self._inward[self._host[member]]]
            Connection(self._clock).add(self._transfer([member], links, self._finish, member))
        else:
            self._clock.at(self._queue(member, self._part_of_link[self._rank[member]]), self._finish, member)
