"""Bytes in motion: connections that share links and cores, and ranks that must be in MPI to move them."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

# Rounding leaves less than this of a finished message.
CRUMB_BYTES = 1e-3
# New shares for every user at every start and end would take quadratic time in an all-to-all. So beyond a few
# users, a small change in their number waits for others, for at most a small part of a transfer's time.
FEW_USERS, SMALL_CHANGE, LONGEST_DELAY = 8, 1 / 4, 1 / 32


class Clock:
    def __init__(self, now: float) -> None:
        self.now = now
        self._events: list[tuple[float, int, Callable[[Any], None], Any]] = []
        self._order = itertools.count()

    def at(self, time: float, action: Callable[[Any], None], subject: Any = None) -> None:
        heapq.heappush(self._events, (time, next(self._order), action, subject))

    def skip_to(self, time: float) -> bool:
        """Goes straight there, if nothing else is due by then."""
        if self._events and self._events[0][0] <= time:
            return False
        self.now = time
        return True

    def run(self) -> None:
        while self._events:
            self.now, _, action, subject = heapq.heappop(self._events)
            action(subject)


class Resource:
    """A core, or one direction of a link. The connections that are moving get equal parts of its time."""

    __slots__ = ("_due", "_shared_among", "free_at", "users")

    def __init__(self) -> None:
        self.users: dict[Connection, None] = {}  # a set that keeps its order
        self.free_at = -math.inf  # of the small messages, which queue apart
        self._shared_among, self._due = 0, math.inf

    def users_changed(self, clock: Clock, transfer_ns: float) -> None:
        """`transfer_ns` is how long the transfer that came or went would take of it alone."""
        count = len(self.users)
        if count <= FEW_USERS or abs(count - self._shared_among) > SMALL_CHANGE * self._shared_among:
            self._share_out(self._due)
        elif clock.now + 2 * (delay := LONGEST_DELAY * transfer_ns * count) < self._due:
            self._due = clock.now + delay
            clock.at(self._due, self._share_out, self._due)

    def _share_out(self, due: float) -> None:
        if due == self._due:
            self._shared_among, self._due = len(self.users), math.inf
            for connection in self.users:
                connection.take_share()


class Rank:
    """Copies that run while it computes are owed: its core makes up for them in its next call."""

    __slots__ = ("_clock", "_idle", "_load", "_on_call", "_owed", "_since", "attending", "core", "gated")

    def __init__(self, clock: Clock) -> None:
        self._clock, self.core = clock, Resource()
        self.attending = 0  # how many of its threads give MPI progress
        self.gated: dict[Connection, None] = {}  # those with bytes queued that need it
        self._on_call: deque[tuple[Callable[[Any], None], Any]] = deque()
        self._idle, self._load, self._owed, self._since = 0, 0.0, 0.0, clock.now

    def change(self, load: float = 0.0, idle: int = 0) -> None:
        """`load` is the share of its core that copies take, and `idle` counts its threads that only wait."""
        now = self._clock.now
        self._owed = max(self._owed + (self._load - (self._idle > 0)) * (now - self._since), 0.0)
        self._since, self._load, self._idle = now, self._load + load, self._idle + idle

    def pay(self) -> float:
        if self._load or self._owed:
            self.change()
        owed, self._owed = self._owed, 0.0
        return owed

    def enter(self) -> None:
        self.attending += 1
        if self.attending == 1:
            for connection in list(self.gated):
                connection.attend(self, True)
            while self._on_call:
                action, subject = self._on_call.popleft()
                action(subject)

    def leave(self) -> None:
        self.attending -= 1
        if not self.attending:
            for connection in list(self.gated):
                connection.attend(self, False)

    def when_in_mpi(self, action: Callable[[Any], None], subject: Any) -> None:
        if self.attending:
            action(subject)
        else:
            self._on_call.append((action, subject))

    def copy_left_ns(self) -> float:
        """Until the first of the messages that only its core holds up is copied, or 0."""
        return min((c.left_ns() for c in self.core.users if not c.queue[0].buffer_bytes), default=0.0)


class Transfer(NamedTuple):
    size: float
    uses: list[tuple[Resource, float]]  # with the nanoseconds that a byte takes of each
    charges: list[tuple[Rank, float]]  # likewise, of the cores that would otherwise compute
    gates: list[Rank]  # it stops `buffer_bytes` after any of these has left MPI
    buffer_bytes: float
    done: Callable[[Any], None]
    subject: Any


class Connection:
    """Moves its transfers one after another."""

    __slots__ = (
        "_added",
        "_allowed",
        "_clock",
        "_left",
        "_marks",
        "_moved",
        "_rate",
        "_since",
        "_version",
        "queue",
    )

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.queue: deque[Transfer] = deque()
        # Bytes: ever queued, ever moved, and still to move of the first transfer.
        self._added = self._moved = self._left = 0.0
        self._rate = self._since = 0.0
        self._version = 0  # an event that was planned under an older one is void
        self._allowed: dict[Rank, float] = {}  # for each gate, the value of _moved at which it closes
        self._marks: deque[tuple[float, Callable[[Any], None], Any]] = deque()

    def add(self, transfer: Transfer) -> None:
        self._advance()
        self.queue.append(transfer)
        self._added += transfer.size
        if len(self.queue) == 1:
            self._left = transfer.size
            self._gate(transfer)
        self._refresh()

    def when_buffered(self, action: Callable[[Any], None], subject: Any) -> None:
        """Acts once all that is queued now fits into the buffer."""
        self._advance()
        if not self.queue or self._added - self._moved <= self.queue[-1].buffer_bytes:
            action(subject)
        else:
            self._marks.append((self._added - self.queue[-1].buffer_bytes, action, subject))
            self._schedule()

    def attend(self, rank: Rank, attending: bool) -> None:
        if rank in self._allowed:
            self._advance()
            self._allowed[rank] = math.inf if attending else self._moved + self.queue[0].buffer_bytes
            self._refresh()

    def left_ns(self) -> float:
        self._advance()
        return self._left / self._rate if self._rate else 0.0

    def _gate(self, transfer: Transfer | None) -> None:
        before, self._allowed = self._allowed, {}
        for rank in before:
            del rank.gated[self]
        for rank in transfer.gates if transfer else ():
            assert transfer
            rank.gated[self] = None
            closes = math.inf if rank.attending else self._moved + transfer.buffer_bytes
            self._allowed[rank] = before.get(rank, closes)

    def _advance(self) -> None:
        now = self._clock.now
        if self._rate:
            moved = min(self._rate * (now - self._since), self._left)
            self._moved += moved
            self._left -= moved
        self._since = now

    def _room(self) -> float:
        return min(self._allowed.values(), default=math.inf) - self._moved

    def _set_rate(self, rate: float) -> None:
        for rank, ns_per_byte in self.queue[0].charges:
            rank.change(load=(rate - self._rate) * ns_per_byte)
        self._rate = rate

    def take_share(self) -> None:
        rate = 1 / max([cost * len(resource.users) for resource, cost in self.queue[0].uses])
        if rate != self._rate:
            self._advance()
            self._set_rate(rate)
            self._schedule()

    def _set_moving(self, moving: bool) -> None:
        uses = self.queue[0].uses
        for resource, _ in uses:
            if moving:
                resource.users[self] = None
            else:
                resource.users.pop(self, None)
        if moving:
            self.take_share()
        else:
            self._set_rate(0.0)
            self._version += 1
        for resource, cost in uses:
            resource.users_changed(self._clock, cost * self.queue[0].size)

    def _refresh(self) -> None:
        while self._marks and self._marks[0][0] <= self._moved + CRUMB_BYTES:
            self._clock.at(self._clock.now, *self._marks.popleft()[1:])
        while self.queue and (self._left <= CRUMB_BYTES or not self.queue[0].uses):
            if self._rate:
                self._set_moving(False)
            finished = self.queue.popleft()
            self._moved += self._left
            self._clock.at(self._clock.now, finished.done, finished.subject)
            self._left = self.queue[0].size if self.queue else 0.0
            self._gate(self.queue[0] if self.queue else None)
        if not self.queue:
            while self._marks:
                self._clock.at(self._clock.now, *self._marks.popleft()[1:])
        elif (moving := self._room() > CRUMB_BYTES) != bool(self._rate):
            self._set_moving(moving)
        else:
            self._schedule()

    def _schedule(self) -> None:
        self._version += 1
        if self._rate:
            distance = min(
                self._left, self._room(), self._marks[0][0] - self._moved if self._marks else math.inf
            )
            distance = max(distance, 0.0)
            self._clock.at(
                self._since + distance / self._rate, self._reach, (self._version, self._moved + distance)
            )

    def _reach(self, plan: tuple[int, float]) -> None:
        """Takes the planned position, since a time late in a long run is too coarse to give it back."""
        version, position = plan
        if version == self._version:
            self._left -= position - self._moved
            self._moved, self._since = position, self._clock.now
            self._refresh()
