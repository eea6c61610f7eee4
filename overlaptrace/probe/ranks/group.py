"""The ranks that take part in a timed cell, and how they keep in step."""

from __future__ import annotations

import functools
import time

import numpy as np
from mpi4py import MPI

from .channel import Channel

SENDER, RECEIVER = 0, 1
_AGREE_TAG, _IDLE_TAG, _GO_TAG = 900, 901, 902
_HEARTBEAT_SECONDS = 0.25
_IDLE_SLEEP_SECONDS = 0.02


@functools.cache
def _communicator(members: tuple[int, ...]) -> MPI.Intracomm:
    world = MPI.COMM_WORLD
    if members == tuple(range(world.size)):
        return world
    return world.Create_group(world.group.Incl(members))


class Group:
    """Keeps in step with point-to-point messages only, since the collectives are under test."""

    def __init__(self, members: tuple[int, ...], channel: Channel) -> None:
        self.comm = _communicator(members)
        self.rank, self.size = self.comm.rank, self.comm.size
        self._channel = channel
        self._idle = sorted(set(range(MPI.COMM_WORLD.size)) - set(members)) if self.rank == 0 else []
        self._last_heartbeat = time.monotonic()

    def largest(self, value: float) -> float:
        """The largest of all members' values. Also a barrier."""
        self._heartbeat()
        mine, theirs = np.array([float(value)]), np.empty(1)
        distance = 1
        while distance < self.size:
            ahead, behind = (self.rank + distance) % self.size, (self.rank - distance) % self.size
            self.comm.Sendrecv(mine, ahead, _AGREE_TAG, theirs, behind, _AGREE_TAG)
            mine[0] = max(mine[0], theirs[0])
            distance *= 2
        return float(mine[0])

    def meet(self) -> None:
        self.largest(0)

    def follow_receiver(self) -> None:
        """A barrier that the receiver leaves by sending, so that it cannot hear what others do next."""
        self.meet()
        if self.rank != RECEIVER:
            self.comm.Recv(np.empty(0), RECEIVER, _GO_TAG)
            return
        for rank in range(self.size):
            if rank != RECEIVER:
                self.comm.Send(np.empty(0), rank, _GO_TAG)

    def dismiss(self) -> None:
        self._tell_idle(finished=True)

    def _heartbeat(self) -> None:
        if time.monotonic() - self._last_heartbeat < _HEARTBEAT_SECONDS:
            return
        self._last_heartbeat = time.monotonic()
        self._channel.stay_alive()
        if self.rank == 0:
            self._channel.send("alive")
            self._tell_idle(finished=False)

    def _tell_idle(self, finished: bool) -> None:
        for rank in self._idle:
            MPI.COMM_WORLD.Send(np.array([finished]), rank, _IDLE_TAG)


def sit_out(leader: int, channel: Channel) -> None:
    """Sleep until the group is done. A blocking receive would spin on a core that the group may need."""
    finished = np.array([False])
    while not finished[0]:
        while not MPI.COMM_WORLD.Iprobe(leader, _IDLE_TAG):
            time.sleep(_IDLE_SLEEP_SECONDS)
        MPI.COMM_WORLD.Recv(finished, leader, _IDLE_TAG)
        channel.stay_alive()


def steps_within(seconds: float, step_seconds: float, fewest: int, most: int) -> int:
    return max(fewest, min(most, int(seconds / max(step_seconds, 1e-9))))
