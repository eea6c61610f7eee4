"""The processes that share the work: one, or several forked on this machine. See mpi.py for a launcher's."""

import multiprocessing
import os
import pickle
import signal
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

import numpy as np

from overlaptrace.errors import OverlaptraceError
from overlaptrace.team.scratch import using_scratch, write_at

T = TypeVar("T")


class Processes:
    """One process. All of a larger set make the same calls in the same order."""

    index = 0
    count = 1

    def gather(self, value: T) -> list[T]:
        """Everyone's value on the first process; nothing on the others."""
        return [value]

    def broadcast(self, value: T) -> T:
        """The first process's value."""
        return value

    def all_to_all(self, values: list[list[T]]) -> list[list[T]]:
        """Takes a list for each process, and returns one from each."""
        return values


class _Forked(Processes):
    """Pipes join the first process to each other one. Bulk data goes through a scratch file for each."""

    def __init__(self, index: int, pipes: list[Connection], outboxes: list[int]) -> None:
        self.index, self.count, self._pipes, self._outboxes = index, len(outboxes), pipes, outboxes

    def gather(self, value: T) -> list[T]:
        if self.index:
            self._pipes[0].send(value)
            return []
        return [value, *(pipe.recv() for pipe in self._pipes)]

    def broadcast(self, value: T) -> T:
        if self.index:
            return self._pipes[0].recv()
        for pipe in self._pipes:
            pipe.send(value)
        return value

    def _post(self, values: list[Any]) -> np.ndarray | OverlaptraceError:
        edges = [0]
        try:
            with using_scratch():
                for index, value in enumerate(values):
                    data = pickle.dumps(None if index == self.index else value, pickle.HIGHEST_PROTOCOL)
                    write_at(self._outboxes[self.index], memoryview(data), edges[-1])
                    edges.append(edges[-1] + len(data))
        except OverlaptraceError as error:
            return error
        return np.array(edges)

    def all_to_all(self, values: list[list[T]]) -> list[list[T]]:
        received = []
        for index, edges in enumerate(self.broadcast(self.gather(self._post(values)))):
            if isinstance(edges, OverlaptraceError):
                raise edges
            data, end = bytearray(), edges[self.index + 1]
            while (at := edges[self.index] + len(data)) < end:
                data += os.pread(self._outboxes[index], end - at, at)
            received.append(values[index] if index == self.index else pickle.loads(data))
        self.broadcast(self.gather(None))  # no outbox is reused before all have read it
        return received


def _follow(work: Callable[[Processes], Any], processes: Processes, unused: list[Connection]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for pipe in unused:  # held open here, they would hide the end of the first process
        pipe.close()
    try:
        work(processes)
    except (EOFError, ConnectionError, OverlaptraceError):
        return  # the first process has ended, or says why


def _why_lost(children: list[BaseProcess]) -> str:
    multiprocessing.connection.wait([child.sentinel for child in children], timeout=5)
    for child in children:
        child.join(0.1)
        if (code := child.exitcode) and code < 0:
            return f"was killed by {signal.Signals(-code).name}"
    return "failed"


def run_forked(count: int, work: Callable[[Processes], T]) -> T:
    """Runs `work` in this process and in `count - 1` copies of it. Call it before starting any thread."""
    if count == 1:
        return work(Processes())
    context = multiprocessing.get_context("fork")
    pipes: list[Connection] = []
    children: list[BaseProcess] = []
    with ExitStack() as stack:
        with using_scratch():
            outboxes = [stack.enter_context(tempfile.TemporaryFile()).fileno() for _ in range(count)]
        for index in range(1, count):
            ours, theirs = context.Pipe()
            pipes.append(stack.enter_context(ours))
            with theirs:
                child = context.Process(
                    target=_follow, args=(work, _Forked(index, [theirs], outboxes), pipes)
                )
                child.start()
            children.append(child)
            stack.callback(child.join)
            stack.callback(child.kill)
        try:
            return work(_Forked(0, pipes, outboxes))
        except (EOFError, ConnectionError) as error:
            raise OverlaptraceError(
                f"one of the report's {count} processes {_why_lost(children)}. "
                "If memory ran out, ask for fewer with --processes."
            ) from error
