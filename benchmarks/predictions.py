"""`predict` against runs that were really made. Prints results/predictions.md.

    python benchmarks/predictions.py [unchanged] [links] [polling] [sweep] [--repeats N]

Each comparison takes its runs in turn, several times, and reports medians. `links` needs root.
"""

import argparse
import itertools
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import HERE, mpis, print_header, print_row
from support import allreduces

import overlaptrace
from overlaptrace.predict import Baseline, Scenario, predict, prepare, sweep_latency
from overlaptrace.units import format_seconds

MIB = 1 << 20
MELT = "/usr/share/lammps/examples/melt/in.melt"
VARIANTS = {
    "halo3d.py": ("chain", "post-wait", "persistent", "test-after-start", "polling"),
    "reductions.py": ("wait", "polling", "thread"),
    "allreduce.py": ("reduce-bcast", "recursive-doubling", "allgather-fixed", "allgather-rotated"),
}
PLAIN_SAMPLES = ("halo.c", "halo.py", "search_exchange.py", "two_level_bcast.py")


def traced(mpi: mpis.Mpi, program: Sequence[object], *flags: str) -> Baseline:
    with tempfile.TemporaryDirectory() as folder:
        mpi.trace(Path(folder), *map(str, program), flags=flags, timeout=180)
        return prepare(overlaptrace.load(folder))


def share_in_mpi(base: Baseline) -> float:
    times = base.graph.recorded
    return (times.end - times.start).sum() / len(base.graph.first) / base.measured_ns


def sample_runs(mpi: mpis.Mpi, source: str) -> Iterator[list[object]]:
    program = mpi.build(mpis.SAMPLES / source)
    yield from (
        ([*program, "--variant", name] for name in VARIANTS[source]) if source in VARIANTS else [program]
    )


def unchanged(repeats: int) -> None:
    print_header("Program", "Runs", "In MPI", "Median error", "Worst error")
    both = [mpis.require("mpich"), mpis.require("openmpi")]
    programs = {
        source: [(mpi, command) for mpi in both for command in sample_runs(mpi, source)]
        for source in (*PLAIN_SAMPLES, *VARIANTS)
    }
    programs["LAMMPS melt"] = [(mpis.require("debian-openmpi"), ["lmp", "-in", MELT, "-log", "none"])]
    hosts = mpis.two_hosts("1gbit")
    programs["halo3d.py, two hosts"] = [(hosts, command) for command in sample_runs(hosts, "halo3d.py")]
    for name, runs in programs.items():
        bases = [traced(mpi, command) for mpi, command in runs * max(repeats // len(runs), 1)]
        errors = [base.error for base in bases]
        in_mpi = [share_in_mpi(base) for base in bases]
        shares = (statistics.median(errors), max(errors, key=abs))
        print_row([name, len(bases), f"{statistics.median(in_mpi):.0%}", *(f"{e:+.1%}" for e in shares)])


def exchange(mpi: mpis.Mpi, style: str, size: int, rounds: int, steps: int) -> list[object]:
    return [*mpi.build(HERE / "three_runs.c"), "both", style, size, rounds, steps]


def links(repeats: int) -> None:
    print_header("Messages", "Link from", "Change", "Predicted", "Range", "Really run", "Error")
    rates = {"500mbit": 5e8, "2gbit": 2e9}
    home = mpis.two_hosts("1gbit")
    for size, rounds, steps in ((8 * MIB, 30_000_000, 12), (MIB, 4_500_000, 80)):
        waiting = exchange(home, "wait", size, rounds, steps)
        changes = {
            rate: (Scenario(bits_per_second=bits), mpis.two_hosts(rate), waiting)
            for rate, bits in rates.items()
        }
        changes["perfect progress"] = Scenario("perfect"), home, exchange(home, "poll", size, rounds, steps)
        sources = {"`--calibrate`": ["--calibrate"], "own messages": []}
        bases: dict[str, list[Baseline]] = {name: [] for name in sources}
        real: dict[str, list[float]] = {name: [] for name in changes}
        for _ in range(repeats):
            for name, flags in sources.items():
                bases[name].append(traced(home, waiting, *flags))
            for name, (_, mpi, program) in changes.items():
                real[name].append(traced(mpi, program).measured_ns * 1e-9)
        for source, change in itertools.product(sources, changes):
            results = [predict(base, changes[change][0]) for base in bases[source]]
            middle = sorted(results, key=lambda result: result.predicted_seconds)[repeats // 2]
            actual = statistics.median(real[change])
            times = (middle.predicted_seconds, middle.low_seconds, middle.high_seconds, actual)
            predicted, low, high, run = map(format_seconds, times)
            error = f"{middle.predicted_seconds / actual - 1:+.1%}"
            print_row([f"{size // MIB} MiB", source, change, predicted, f"{low} to {high}", run, error])


def polling(repeats: int) -> None:
    print_header("Program", "MPI", "In MPI", "Gain promised", "Real gain")
    for name, source in itertools.product(("mpich", "openmpi"), ("three_runs.c", "halo3d.py")):
        mpi = mpis.require(name)
        if source == "halo3d.py":
            stencil = [*mpi.build(mpis.SAMPLES / source), "--shape", 4, 512, 512, "--steps", 100, "--variant"]
            waiting, polled = [*stencil, "post-wait"], [*stencil, "polling"]
        else:
            waiting, polled = (exchange(mpi, style, 8 * MIB, 600_000, 150) for style in ("wait", "poll"))
        pairs = [(traced(mpi, waiting), traced(mpi, polled)) for _ in range(2 * repeats + 1)]
        promised = [
            predict(base, Scenario("perfect")).gain_seconds * 1e9 / base.replayed_ns for base, _ in pairs
        ]
        real = [1 - after.measured_ns / before.measured_ns for before, after in pairs]
        in_mpi = [share_in_mpi(base) for base, _ in pairs]
        print_row(
            [source, name, *(f"{statistics.median(shares):.0%}" for shares in (in_mpi, promised, real))]
        )


def sweep(_repeats: int) -> None:
    print_header("Ranks", "Largest difference from the formulas", "Crossover", "By hand")
    by_hand = {
        allreduces.reduce_bcast: allreduces.reduce_bcast_time,
        allreduces.allgather: allreduces.allgather_time,
    }
    for size in (4, 32):
        with tempfile.TemporaryDirectory() as folder:
            folders = {build.__name__: build(Path(folder, build.__name__), size) for build in by_hand}
            traces = {name: prepare(overlaptrace.load(path)) for name, path in folders.items()}
        result = sweep_latency(traces, 1e-7, 1e-2, Scenario())
        difference = max(
            abs(seconds - formula(size, latency * 1e6) * 1e-6)
            for build, formula in by_hand.items()
            for latency, seconds in result.seconds[build.__name__].items()
        )
        crossovers = (result.crossovers[0].latency_seconds, allreduces.crossover(size) * 1e-6)
        print_row([size, f"{difference * 1e9:.3f} ns", *map(format_seconds, crossovers)])


def main() -> None:
    tables = {table.__name__: table for table in (unchanged, links, polling, sweep)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", help=", ".join(tables))
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    for name in arguments.tables or tables:
        tables[name](arguments.repeats)
        print()


if __name__ == "__main__":
    main()
