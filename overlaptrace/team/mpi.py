"""The processes that a launcher started, joined by mpi4py. Nothing else in the report starts MPI."""

import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from overlaptrace.errors import LaunchError, OverlaptraceError
from overlaptrace.team.processes import Processes

T = TypeVar("T")
# MPI spins while it waits, which would take the core from a process that still has work.
FIRST_NAP_SECONDS, LONGEST_NAP_SECONDS = 5e-5, 2e-3
# Counts are C ints in libraries before MPI 4.
LONGEST_MESSAGE_BYTES = 1 << 30


def _pickled(value: Any) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def _pieces(data: Any) -> list[memoryview]:
    starts = range(0, len(data), LONGEST_MESSAGE_BYTES)
    return [memoryview(data)[start : start + LONGEST_MESSAGE_BYTES] for start in starts]


class _Launched(Processes):
    def __init__(self, mpi: Any) -> None:
        self._mpi, self._world = mpi, mpi.COMM_WORLD
        self.index, self.count = self._world.rank, self._world.size

    def _await_everyone(self) -> None:
        arrived, nap = self._world.Ibarrier(), FIRST_NAP_SECONDS
        while not arrived.Test():
            time.sleep(nap)
            nap = min(1.2 * nap, LONGEST_NAP_SECONDS)

    def _finish(self, *requests: Any) -> None:
        """Once everyone is there. Bytes may move only inside these calls, so it does not sleep."""
        while not self._mpi.Request.Testall(requests):
            os.sched_yield()

    def _swap(self, outgoing: dict[int, bytes], sizes: np.ndarray) -> dict[int, Any]:
        incoming = {int(source): bytearray(sizes[source]) for source in np.flatnonzero(sizes)}
        self._finish(
            *(
                self._world.Irecv(piece, source)
                for source, data in incoming.items()
                for piece in _pieces(data)
            ),
            *(
                self._world.Isend(piece, target)
                for target, data in outgoing.items()
                for piece in _pieces(data)
            ),
        )
        outgoing.clear()
        return {source: pickle.loads(incoming.pop(source)) for source in list(incoming)}

    def gather(self, value: T) -> list[T]:
        outgoing = {0: _pickled(value)} if self.index else {}
        size, sizes = np.array([len(outgoing.get(0, b""))]), np.zeros(0 if self.index else self.count, int)
        self._await_everyone()
        self._finish(self._world.Igather(size, None if self.index else sizes))
        received = self._swap(outgoing, sizes)
        return [] if self.index else [value, *received.values()]

    def broadcast(self, value: T) -> T:
        data: bytes | bytearray = b"" if self.index else _pickled(value)
        size = np.array([len(data)])
        self._await_everyone()
        self._finish(self._world.Ibcast(size))
        data = bytearray(size[0]) if self.index else data
        self._finish(*map(self._world.Ibcast, _pieces(data)))
        return pickle.loads(data) if self.index else value

    def all_to_all(self, values: list[list[T]]) -> list[list[T]]:
        """Empty lists are not sent, since most blocks have only a few neighbours."""
        outgoing = {
            index: _pickled(value) for index, value in enumerate(values) if value and index != self.index
        }
        sent, sizes = (
            np.array([len(outgoing.get(index, b"")) for index in range(self.count)]),
            np.zeros(self.count, int),
        )
        self._await_everyone()
        self._finish(self._world.Ialltoall(sent, sizes))
        received = self._swap(outgoing, sizes) | {self.index: values[self.index]}
        return [received.get(index, []) for index in range(self.count)]


def run_launched(work: Callable[[Processes], T], may_be_alone: bool = False) -> T:
    """Runs `work` in each of the launcher's processes, between the start and the end of MPI.

    `work` may raise OverlaptraceError once the others have agreed to stop. Anything else aborts the job.
    """
    try:
        import mpi4py

        mpi4py.rc.thread_level = "funneled"
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise LaunchError(
            f"mpi4py cannot start MPI ({str(error).splitlines()[0]}). "
            "Install it and load your MPI's module, or run the report without a launcher."
        ) from error
    try:
        if MPI.COMM_WORLD.size == 1 and not may_be_alone:
            raise LaunchError(
                "MPI sees only one process, so mpi4py does not use the launcher's MPI. "
                "Set MPI4PY_LIBMPI to that MPI's library, or run the report without a launcher."
            )
        result = work(_Launched(MPI))
    except OverlaptraceError:
        MPI.Finalize()
        raise
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
        MPI.COMM_WORLD.Abort(OverlaptraceError.exit_code)
    MPI.Finalize()
    return result
