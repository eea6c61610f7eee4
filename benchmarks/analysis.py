"""How fast `load` and `report` are on one core, how much memory they take, and how both grow.

    python benchmarks/analysis.py [speed] [growth] [peers] [--rounds 5] [--keep DIR] [--pipit PYTHON]

Each reading is a fresh process on one core, and readings take turns. Figures are medians over the rounds.
docs/performance.md says what is counted.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from generate import Job, generate
from harness import HERE, mpis, print_header, print_row

import overlaptrace

TINY = Job(ranks=2, calls=300, ranks_per_host=1)
GENERATED = {
    "halo, 64 ranks": Job(ranks=64, calls=10_000_000),
    "halo, 2 ranks": Job(ranks=2, calls=4_000_000),
    "halo, 4,096 ranks": Job(ranks=4096, calls=4_000_000),
}
# Ranks and rounds of programs/small_messages.c.
RECORDED = {"small messages, 2 ranks": (2, 660_000), "small messages, 32 ranks": (32, 40_000)}
# Ranks and pending requests grow with the calls of a rank, and the steps, held the same.
_BASE, _BUSY = Job(ranks=64, calls=1_000_000), Job(ranks=16, calls=1_000_000, pending=4000)
TENFOLD = {
    "calls": (_BASE, replace(_BASE, calls=10_000_000)),
    "ranks": (_BASE, replace(_BASE, ranks=640, calls=10_000_000)),
    "pending requests": (_BUSY, replace(_BUSY, pending=40_000, calls=10_000_000)),
}
# Small, since Pipit and the OTF2 writer are slow.
FOR_PEERS = Job(ranks=16, calls=300_000)


class Reading(NamedTuple):
    seconds: float
    user_seconds: float = float("nan")
    bytes: float = float("nan")


class Traces:
    """Makes each trace once."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def _made(self, name: str, make: Callable[[Path], object]) -> Path:
        folder, unfinished = self._root / name, self._root / f"{name}.part"
        if not folder.exists():
            shutil.rmtree(unfinished, ignore_errors=True)
            make(unfinished)
            unfinished.rename(folder)
        return folder

    def generated(self, job: Job) -> Path:
        return self._made("-".join(map(str, vars(job).values())), partial(generate, job=job))

    def recorded(self, ranks: int, rounds: int) -> Path:
        def record(folder: Path) -> None:
            # Open MPI's ranks yield the core while they wait, so they may outnumber the cores.
            mpi = mpis.require("openmpi")
            program = mpi.build(HERE / "programs/small_messages.c")
            mpi.trace(folder, *program, rounds, ranks=ranks, timeout=900)

        return self._made(f"small-{ranks}-{rounds}", record)

    def exported(self, job: Job) -> Path:
        source = self.generated(job)
        export = partial(mpis.overlaptrace, "export", source, "--format", "otf2", "-o", timeout=900)
        return self._made(f"{source.name}.otf2", export)


def on_one_core(*command: object) -> str:
    core = {max(os.sched_getaffinity(0))}
    pin = partial(os.sched_setaffinity, 0, core)
    words = [str(word) for word in command]
    return subprocess.run(words, preexec_fn=pin, stdout=subprocess.PIPE, text=True, check=True).stdout


def read(tool: str, tiny: Path, large: Path, python: str = sys.executable) -> Reading:
    output = on_one_core(python, HERE / "programs/timed_reading.py", tool, tiny, large)
    return Reading(**json.loads(output.splitlines()[-1]))


def whole_process(*command: object) -> Reading:
    started = time.perf_counter()
    on_one_core(*command)
    return Reading(time.perf_counter() - started)


def medians(readers: Sequence[Callable[[], Reading]], rounds: int) -> list[Reading]:
    readings = [[reader() for reader in readers] for _ in range(rounds)]
    return [Reading(*map(statistics.median, zip(*own, strict=True))) for own in zip(*readings, strict=True)]


def calls_in(folder: Path) -> int:
    return len(overlaptrace.load(folder).calls)


def speed(traces: Traces, options: argparse.Namespace) -> None:
    tiny = traces.generated(TINY)
    folders = {f"Generated {name}": traces.generated(job) for name, job in GENERATED.items()}
    folders |= {f"Recorded {name}": traces.recorded(*size) for name, size in RECORDED.items()}
    print_header("Trace", "Calls", "`load`, calls/s", "Bytes a call", "`report`, calls/s", "Bytes a call")
    for name, folder in folders.items():
        calls = calls_in(folder)
        readings = medians([partial(read, tool, tiny, folder) for tool in ("load", "report")], options.rounds)
        cells = [(f"{calls / one.seconds / 1e6:.2f} M", f"{one.bytes / calls:.0f}") for one in readings]
        print_row([name, f"{calls / 1e6:.1f} M", *cells[0], *cells[1]])
    command = (sys.executable, "-m", "overlaptrace", "report", tiny, "--json")
    (start,) = medians([partial(whole_process, *command)], options.rounds)
    print(f"\nNot counted: starting `report` and reading a tiny trace takes {start.seconds:.2f} s.")


def growth(traces: Traces, options: argparse.Namespace) -> None:
    tiny = traces.generated(TINY)
    print_header("Ten times the", "From", "`load`, time", "User time", "`report`, time", "User time")
    for name, jobs in TENFOLD.items():
        folders = [traces.generated(job) for job in jobs]
        readers = [partial(read, tool, tiny, folder) for tool in ("load", "report") for folder in folders]
        readings = medians(readers, options.rounds)
        ratios = [
            ratio
            for small, large in (readings[:2], readings[2:])
            for ratio in (large.seconds / small.seconds, large.user_seconds / small.user_seconds)
        ]
        start = f"{jobs[0].ranks} ranks, {jobs[0].calls:,} calls, {2 * jobs[0].pending:,} pending"
        print_row([name, start, *(f"{ratio:.1f}x" for ratio in ratios)])


def peers(traces: Traces, options: argparse.Namespace) -> None:
    ours = [traces.generated(job) for job in (TINY, FOR_PEERS)]
    theirs = [traces.exported(job) for job in (TINY, FOR_PEERS)]

    def print_silently() -> Reading:
        tiny, large = (whole_process("otf2-print", "--silent", next(f.glob("*.otf2"))) for f in theirs)
        return Reading(large.seconds - tiny.seconds)

    readers = {f"`{tool}`": partial(read, tool, *ours) for tool in ("load", "report")}
    if shutil.which("otf2-print"):
        readers["`otf2-print --silent`"] = print_silently
    if options.pipit:
        readers["Pipit's `from_otf2`"] = partial(read, "pipit", *theirs, options.pipit)
    calls, readings = calls_in(ours[1]), medians(list(readers.values()), options.rounds)
    print_header("Reader", "Time, over that of `load`", "Bytes a call")
    for name, reading in zip(readers, readings, strict=True):
        memory = f"{reading.bytes / calls:,.0f}" if reading.bytes > 0 else ""
        print_row([name, f"{reading.seconds / readings[0].seconds:.2f}", memory])


def main() -> None:
    tables = {table.__name__: table for table in (speed, growth, peers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"{', '.join(tables)}; all by default")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep the traces here, and use them again")
    parser.add_argument("--pipit", metavar="PYTHON", help="an interpreter that has Pipit and otf2")
    options = parser.parse_args()
    if unknown := set(options.tables) - tables.keys():
        parser.error(f"there is no table {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as scratch:
        traces = Traces(options.keep or Path(scratch))
        for name in options.tables or tables:
            tables[name](traces, options)
            print()


if __name__ == "__main__":
    main()
