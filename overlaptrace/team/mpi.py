"""The processes that a launcher started, joined by mpi4py. Nothing else in the report starts MPI."""

import pickle
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from overlaptrace.errors import LaunchError, OverlaptraceError
from overlaptrace.team.processes import Processes

T = TypeVar("T")
# MPI spins while it waits, which would take the core from a process that still has work.
FIRST_NAP_SECONDS, LONGEST_NAP_SECONDS = 5e-5, 2e-3
# Counts are C ints in libraries before MPI 4.
LONGEST_MESSAGE_BYTES = 1 << 30


class _Launched(Processes):
    def __init__(self, mpi: Any) -> None:
        self._mpi, self._world = mpi, mpi.COMM_WORLD
        self.index, self.count = self._world.rank, self._world.size

    def _await_everyone(self) -> None:
        arrived, nap = self._world.Ibarrier(), FIRST_NAP_SECONDS
        while not arrived.Test():
            time.sleep(nap)
            nap = min(1.2 * nap, LONGEST_NAP_SECONDS)

    def gather(self, value: T) -> list[T]:
        self._await_everyone()
        return self._world.gather(value) or []

    def broadcast(self, value: T) -> T:
        self._await_everyone()
        return self._world.bcast(value)

    def all_to_all(self, values: list[T]) -> list[T]:
        """Empty values are not sent, since most blocks have only a few neighbours."""
        outgoing = [
            pickle.dumps(value, pickle.HIGHEST_PROTOCOL) if value and index != self.index else b""
            for index, value in enumerate(values)
        ]
        self._await_everyone()
        incoming = [bytearray(size) for size in self._world.alltoall(list(map(len, outgoing)))]
        sides: list[tuple[Callable, list]] = [(self._world.Irecv, incoming), (self._world.Isend, outgoing)]
        requests = [
            start(memoryview(data)[at : at + LONGEST_MESSAGE_BYTES], index)
            for start, buffers in sides
            for index, data in enumerate(buffers)
            for at in range(0, len(data), LONGEST_MESSAGE_BYTES)
        ]
        self._mpi.Request.Waitall(requests)
        del outgoing, sides, requests
        received = [pickle.loads(data) if data else type(values[0])() for data in incoming]
        received[self.index] = values[self.index]
        return received


def run_launched(work: Callable[[Processes], T]) -> T:
    """Runs `work` in each of the launcher's processes, between the start and the end of MPI.

    `work` may raise OverlaptraceError once the others have agreed to stop. Anything else aborts the job.
    """
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise LaunchError(
            f"mpi4py cannot start MPI ({str(error).splitlines()[0]}). "
            "Load your MPI's module, or run the report without a launcher."
        ) from error
    try:
        if MPI.COMM_WORLD.size == 1:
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
