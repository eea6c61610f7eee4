"""The two kinds of executor: a pool of processes on this machine, and the processes of a launcher."""

from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from typing import cast

from overlaptrace.errors import LaunchError, OverlaptraceError
from overlaptrace.workers import OnProgress, Workers, machine
from overlaptrace.workers.forked import ForkedPool

# What a worker takes for a window of the usual size, with some to spare.
WORKER_BYTES = 1 << 30


@contextmanager
def local_workers(count: int | None = None, on_progress: OnProgress | None = None) -> Iterator[Workers]:
    """By default as many as the cores and the memory allow. They are forked when a phase has two tasks."""
    memory_bytes = None if count else machine.usable_memory_bytes()
    count = count or min(machine.usable_cores(), (memory_bytes or 0) // WORKER_BYTES)
    if count <= 1:
        yield Workers(on_progress=on_progress)
        return
    with ForkedPool(count - 1) as executor:
        try:
            yield Workers(executor, count, on_progress, memory_bytes)
        except BrokenExecutor as error:
            raise OverlaptraceError(
                f"one of the {count} processes was killed. If memory ran out, use a larger machine, or fewer "
                "cores: `taskset -c 0 overlaptrace ...` takes one."
            ) from error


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
