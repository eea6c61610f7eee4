"""The time that the wrapper adds to a rank's start, and that of `overlaptrace --help`."""

import os
import sys
import time
from collections.abc import Callable
from statistics import median

from harness import mpis, print_header, print_row
from support.processes import run

from recording.tracers import DEBIAN_MPIS, OVERLAPTRACE, build, prefix, require, scratch

ROUNDS_A_LAUNCH = 3


def _milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1e3


def _empty_job(mpi: mpis.Mpi, tracer: str) -> float:
    with scratch() as folder:
        command = [*prefix(tracer, mpi, folder), build(mpi, "footprint.c"), "exchange", 0]
        return _milliseconds(lambda: mpi.run(*command, ranks=1))


def _print(label: str, values: list[float]) -> None:
    print_row([label, f"{median(values):.0f} ms ({min(values):.0f} to {max(values):.0f})"])


def measure(launches: int) -> None:
    # pip compiles an installed package; a checkout has to do so at its first run.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    run([OVERLAPTRACE, "--help"])
    rounds = range(ROUNDS_A_LAUNCH * launches)
    print_header("Command", "Time (range)")
    for name, (library, _) in DEBIAN_MPIS.items():
        mpi = require(name)
        added = [_empty_job(mpi, "overlaptrace") - _empty_job(mpi, "untraced") for _ in rounds]
        _print(f"`overlaptrace run` inside {library}'s launcher adds", added)
    pairs = [
        (
            _milliseconds(lambda: run([OVERLAPTRACE, "--help"])),
            _milliseconds(lambda: run([sys.executable, "-c", ""])),
        )
        for _ in rounds
    ]
    _print("`overlaptrace --help`", [pair[0] for pair in pairs])
    _print("Python alone", [pair[1] for pair in pairs])
