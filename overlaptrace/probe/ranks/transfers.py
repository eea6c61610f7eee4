"""Each timed operation behind one interface: new data, start, test, and whether the data has arrived.

Data flows from the group's SENDER, or from everyone, to its RECEIVER.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI

from . import catalog
from .group import RECEIVER, SENDER, Group

PARTITIONS = 8

# Makes a posting call. A partial has no frame, so the call's site in a trace is the Caller's own line.
Caller = Callable[[Callable[[], Any]], Any]


def _call(post: Callable[[], Any]) -> Any:
    return post()


class Transfer:
    def __init__(self, group: Group, outgoing: np.ndarray, incoming: np.ndarray) -> None:
        self.group = group
        self._outgoing, self._incoming = outgoing, incoming
        self._stamp = 0.0
        self._terms = 1
        self._sends = True

    def renew(self) -> None:
        """The recorder sees a word land only if its value changes."""
        self._stamp += 1
        if self._sends:
            self._outgoing.fill(self._stamp)

    def arrived(self) -> bool:
        """For the receiver."""
        return bool((self._incoming == self._stamp * self._terms).all())

    def start(self, call: Caller = _call) -> list[Any]:
        raise NotImplementedError

    def test(self, requests: list[Any]) -> bool:
        """One call of the Test family. True once all of `requests` are done."""
        return MPI.Request.Testall(requests)

    def free(self) -> None:
        pass


class Messages(Transfer):
    def __init__(self, group: Group, operation: str, size: int, messages: int) -> None:
        count = size // 8 // PARTITIONS * PARTITIONS
        buffers = np.zeros((messages, count))
        super().__init__(group, buffers, buffers)
        self._operation = operation
        self._sends = group.rank == SENDER
        self._peer = RECEIVER if self._sends else SENDER
        self._buffers = list(enumerate(buffers))
        self._requests = [] if operation == "isend" else [self._make(*pair) for pair in self._buffers]

    def _make(self, tag: int, buffer: np.ndarray) -> Any:
        comm = self.group.comm
        if self._operation == "persistent":
            return (comm.Send_init if self._sends else comm.Recv_init)(buffer, self._peer, tag)
        request = (comm.Psend_init if self._sends else comm.Precv_init)(buffer, PARTITIONS, self._peer, tag)
        # Open MPI 5.0 can hang when several partitioned requests are first started together.
        request.Start()
        if self._sends:
            request.Pready_range(0, PARTITIONS - 1)
        request.Wait()
        return request

    def start(self, call: Caller = _call) -> list[Any]:
        if self._operation == "isend":
            post = self.group.comm.Isend if self._sends else self.group.comm.Irecv
            return [call(partial(post, buffer, self._peer, tag)) for tag, buffer in self._buffers]
        call(partial(MPI.Prequest.Startall, self._requests))
        if self._operation == "partitioned" and self._sends:
            for request in self._requests:
                request.Pready_range(0, PARTITIONS - 1)
        return list(self._requests)

    def test(self, requests: list[Any]) -> bool:
        if self._operation != "partitioned":
            return MPI.Request.Testall(requests)
        # MPICH 5.0 and Intel MPI answer a Testall of partitioned requests with MPI_ERR_IN_STATUS.
        if requests[0].Test():
            del requests[0]
        return not requests

    def free(self) -> None:
        for request in self._requests:
            request.Free()


class Collective(Transfer):
    """`size` is that of the result buffer. A blocking collective is over when `start` returns."""

    def __init__(self, group: Group, operation: str, size: int) -> None:
        self._blocking = operation in catalog.BLOCKING_COLLECTIVES
        name = operation if self._blocking else operation[1:]
        in_blocks = name in ("allgather", "alltoall")
        block = math.ceil(size / 8 / group.size) if in_blocks else size // 8
        count = block * group.size if in_blocks else block
        incoming = np.zeros(count)
        outgoing = incoming if name == "bcast" else np.zeros(block if name == "allgather" else count)
        super().__init__(group, outgoing, incoming)
        self._call = getattr(group.comm, operation.capitalize())
        self._arguments: tuple[Any, ...] = (outgoing, incoming)
        if name == "bcast":
            self._arguments = (incoming, SENDER)
            self._sends = group.rank == SENDER
        elif name == "reduce":
            self._arguments = (outgoing, incoming, MPI.SUM, RECEIVER)
        if name in ("reduce", "allreduce"):
            self._terms = group.size

    def start(self, call: Caller = _call) -> list[Any]:
        request = call(partial(self._call, *self._arguments))
        return [] if self._blocking else [request]


def prepare(group: Group, operation: str, size: int, messages: int = 1) -> Transfer:
    if operation in catalog.POINT_TO_POINT:
        return Messages(group, operation, size, messages)
    return Collective(group, operation, size)
