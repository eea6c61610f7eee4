"""How much slower a loop of small messages is in mpi4py, with source lines."""

import contextlib
import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import numpy as np
from harness import mpis, print_header, print_row

from recording.tracers import HERE, WHEEL_MPIS, estimated_ns, prefix, require, scratch, warm_memory

# Short rounds pair up closely in time. Each still fills a 2 MiB window of the trace.
ROUNDS, CALLS = 21, 3 * 10_923
# Before each round, since the host takes free pages back within seconds.
WARMED_BYTES = 16 << 20


@contextlib.contextmanager
def _waiting_loop(mpi: mpis.Mpi, tracer: str, folder: Path) -> Iterator[Callable[[], float]]:
    """Gives a function that has the process run one round, and returns its nanoseconds a call."""
    one_core = ("taskset", "--cpu-list", max(os.sched_getaffinity(0)))
    program = (*one_core, *prefix(tracer, mpi, folder), mpi.python, HERE / "python_loop.py")
    command = ["timeout", "60", *mpi.command(*program, ranks=1)]
    environment = (
        os.environ | mpi.env | {"OPENBLAS_NUM_THREADS": "1"}
    )  # its threads spin for a while at first
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def one_round() -> float:
            warm_memory(WARMED_BYTES)
            print(CALLS, file=process.stdin, flush=True)
            return int(process.stdout.readline()) / CALLS

        process.stdout.readline()  # it has started
        yield one_round
        print(0, file=process.stdin, flush=True)


def _launch(mpi: mpis.Mpi) -> tuple[float, float, float, float]:
    """The two processes take turns on one core, so that both meet the same noise."""
    with scratch() as folder:
        with (
            _waiting_loop(mpi, "untraced", folder) as untraced_round,
            _waiting_loop(mpi, "overlaptrace", folder) as traced_round,
        ):
            untraced, traced = np.array([(untraced_round(), traced_round()) for _ in range(ROUNDS)]).T
        added = np.median(traced - untraced)
        estimate = estimated_ns(folder) / (ROUNDS * CALLS)
        return np.median(untraced), added, np.median(traced / untraced) - 1, estimate / added


def measure(launches: int) -> None:
    print_header("MPI", "Untraced", "overlaptrace adds", "Slower by (range)", "Estimate / measured")
    for name, library in WHEEL_MPIS.items():
        untraced, added, slower, estimate = zip(
            *(_launch(require(name)) for _ in range(launches)), strict=True
        )
        times = (f"{median(values):.0f} ns" for values in (untraced, added))
        share = f"{median(slower):.0%} ({min(slower):.0%} to {max(slower):.0%})"
        print_row([library, *times, share, f"{median(estimate):.2f}"])
