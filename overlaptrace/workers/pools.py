"""The two kinds of executor: a pool of processes on this machine, and the processes of a launcher."""

import ctypes
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from typing import cast

from overlaptrace.errors import LaunchError, OverlaptraceError
from overlaptrace.workers import OnProgress, Workers, machine

PR_SET_PDEATHSIG = 1
# What a worker takes for a window of the usual size, with some to spare.
WORKER_BYTES = 1 << 30


def _start_worker(parent: int) -> None:
    """The parent takes an interrupt for all, and no worker outlives it, however it ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        sys.exit()


@contextmanager
def local_workers(count: int | None = None, on_progress: OnProgress | None = None) -> Iterator[Workers]:
    """By default as many as the cores and the memory allow. They are forked when a phase has two tasks."""
    memory_bytes = None if count else machine.usable_memory_bytes()
    count = count or min(machine.usable_cores(), (memory_bytes or 0) // WORKER_BYTES)
    if count <= 1:
        yield Workers(on_progress=on_progress)
        return
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(count - 1, context, _start_worker, (os.getpid(),)) as executor:
        try:
            yield Workers(executor, count, on_progress, memory_bytes)
        except BrokenProcessPool as error:
            raise OverlaptraceError(
                f"one of the {count} processes was killed. "
                "If memory ran out, ask for fewer with --processes, or use a larger machine."
            ) from error
        except BaseException:
            for child in set(multiprocessing.active_children()) - others:
                child.kill()
            raise


@contextmanager
def launched_workers(may_be_alone: bool, on_progress: OnProgress | None = None) -> Iterator[Workers | None]:
    """On the launcher's first process. The others serve it, and get None when it is done."""
    try:
        from mpi4py import MPI
        from mpi4py.futures import MPICommExecutor
    except (ImportError, RuntimeError) as error:
        raise LaunchError(
            f"mpi4py cannot start MPI ({str(error).splitlines()[0]}). "
            "Install it and load your MPI's module, or run the report without a launcher."
        ) from error
    if MPI.COMM_WORLD.size > 1:
        with MPICommExecutor() as executor:
            yield Workers(cast(Executor, executor), MPI.COMM_WORLD.size, on_progress) if executor else None
    elif may_be_alone:
        yield Workers(on_progress=on_progress)
    else:
        raise LaunchError(
            "MPI sees only one process, so mpi4py does not use the launcher's MPI. "
            "Set MPI4PY_LIBMPI to that MPI's library, or run the report without a launcher."
        )
