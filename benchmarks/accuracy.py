"""Compares the hidden share from one traced run with the three-run experiment. Needs root for two hosts.

python benchmarks/accuracy.py [--only TEXT] [--keep DIR]
"""

import argparse
import json
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from accuracy_table import EXPERIMENTS, TRACINGS, Row, hidden_share, print_table
from harness import HERE, mpis

from overlaptrace.units import format_bytes

KIB, MIB = 1 << 10, 1 << 20
# `run --experiment` needs some blocks of steps.
TRACED_STEPS = {"default": 40, "calibrated": 40, "experiment": 100}


@dataclass(frozen=True)
class Configuration:
    mpi: str
    rate: str  # of the link between two hosts; "" for one host
    style: str
    size: int
    # The work's time over the communication's. Less than 1 leaves the rest exposed, however well MPI does.
    work: float = 2

    def __str__(self) -> str:
        return ", ".join(
            filter(None, (self.mpi, self.rate, self.style, format_bytes(self.size), f"{self.work:g}x"))
        )


def _of(mpi: str, rate: str, *rows: tuple) -> list[Configuration]:
    return [Configuration(mpi, rate, *row) for row in rows]


TABLES = {
    "Two hosts": [
        *_of(
            "mpich", "1gbit", ("wait", 256 * KIB), ("wait", MIB), ("wait", MIB, 0.5), ("wait", 8 * MIB, 1.2)
        ),
        *_of("mpich", "1gbit", ("wait-poll", MIB), ("wait-poll", MIB, 0.3), ("wait-poll", 4 * MIB, 0.7)),
        *_of("mpich", "1gbit", ("allreduce", MIB), ("allreduce-poll", MIB), ("partitioned", MIB)),
        *_of("mpich", "1gbit", ("varying", 2 * MIB), ("chunks", 2 * MIB)),
        *_of("openmpi", "1gbit", ("wait", MIB), ("wait-poll", MIB), ("wait-poll", MIB, 0.5)),
        *_of(
            "openmpi",
            "1gbit",
            ("persistent-poll", 512 * KIB),
            ("allreduce", MIB),
            ("alltoall-poll", MIB, 0.7),
        ),
        *_of("mpich", "250mbit", ("one-way", 512 * KIB)),
        *_of("mpich", "4gbit", ("wait", 2 * MIB)),
        *_of(
            "mpich", "500mbit", ("persistent", 768 * KIB), ("wait", MIB, 0.25), ("alltoall", 512 * KIB, 0.8)
        ),
        *_of("mpich", "500mbit", ("allreduce", 512 * KIB), ("varying-poll", MIB, 0.6)),
        *_of("mpich", "2gbit", ("wait", 3 * MIB), ("wait", 12 * MIB, 1.2), ("persistent-poll", 2 * MIB, 0.5)),
        *_of("mpich", "2gbit", ("allreduce-poll", 3 * MIB), ("one-way", 2 * MIB, 0.6)),
        *_of(
            "openmpi",
            "500mbit",
            ("persistent", MIB),
            ("wait-poll", 768 * KIB, 0.4),
            ("partitioned-poll", MIB),
        ),
        *_of("openmpi", "500mbit", ("allreduce-poll", 512 * KIB), ("one-way-poll", MIB, 0.75)),
        *_of("openmpi", "2gbit", ("wait-poll", 3 * MIB), ("alltoall", 2 * MIB), ("varying-poll", 4 * MIB)),
        *_of("openmpi", "2gbit", ("chunks", 4 * MIB), ("wait-poll", 2 * MIB, 0.2)),
    ],
    # Never tune on these. Once their results have led to a change, they move to the table above.
    "Two hosts, held out": [
        *_of("mpich", "750mbit", ("wait", 1536 * KIB), ("persistent", 2 * MIB, 0.35), ("alltoall-poll", MIB)),
        *_of("mpich", "750mbit", ("allreduce", 2 * MIB), ("varying", 3 * MIB, 1.5)),
        *_of("mpich", "1500mbit", ("wait-poll", 2 * MIB, 0.65), ("wait", 6 * MIB, 1.3), ("chunks", 3 * MIB)),
        *_of("mpich", "1500mbit", ("partitioned", 2 * MIB), ("one-way", 1536 * KIB)),
        *_of(
            "openmpi",
            "750mbit",
            ("wait", 2 * MIB),
            ("persistent-poll", 1536 * KIB, 0.3),
            ("alltoall-poll", MIB),
        ),
        *_of("openmpi", "750mbit", ("varying-poll", 2 * MIB), ("one-way-poll", 2 * MIB)),
        *_of(
            "openmpi",
            "1500mbit",
            ("wait-poll", 2 * MIB, 0.6),
            ("allreduce-poll", 2 * MIB),
            ("partitioned", 2 * MIB),
        ),
        *_of("openmpi", "1500mbit", ("allreduce", 3 * MIB), ("persistent-poll", 4 * MIB, 1.5)),
    ],
    "One host": [
        configuration
        for mpi in ("mpich", "openmpi")
        for configuration in _of(
            mpi, "", ("wait", MIB), ("wait-poll", 64 * KIB), ("wait-poll", 16 * MIB), ("allreduce", MIB)
        )
    ],
}


def measure(configuration: Configuration, folder: Path) -> None:
    """Leaves truth.json and a trace for each of TRACINGS in the folder, unless they are there."""
    remote = bool(configuration.rate)
    mpi = mpis.two_hosts(configuration.rate, configuration.mpi) if remote else mpis.require(configuration.mpi)
    program = mpi.build(HERE / "three_runs.c")

    def arguments(mode: str, rounds: int, steps: int) -> list[object]:
        return [*program, mode, configuration.style, configuration.size, rounds, steps]

    def three_times(rounds: int, steps: int) -> list[float]:
        output = mpi.run(*arguments("blocks" if remote else "interleaved", rounds, steps)).stdout
        return [float(line) for line in output.split()]

    if not (truth := folder / "truth.json").exists():
        trial = 100_000
        alone, work, _ = three_times(trial, 9)
        rounds = round(trial * configuration.work * alone / work)
        steps = min(max(round(0.15 / alone), 7 if remote else 15), 15 if remote else 500)
        times = [three_times(rounds, steps) for _ in range(EXPERIMENTS)]
        shares = [hidden_share(*own) for own in times]
        folder.mkdir(parents=True, exist_ok=True)
        step_seconds = statistics.median(both for _, _, both in times)
        truth.write_text(json.dumps({"shares": shares, "rounds": rounds, "step_seconds": step_seconds}))
    known = json.loads(truth.read_text())
    for name, flags in TRACINGS.items():
        if not (folder / name).exists():
            steps = max(TRACED_STEPS[name], round(0.3 / known["step_seconds"]))
            mpi.trace(folder / name, *arguments("both", known["rounds"], steps), flags=flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows with this text in 'TABLE: CONFIGURATION'")
    parser.add_argument("--keep", type=Path, help="keep the measurements here, and use those already there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:

        def row(configuration: Configuration) -> Row:
            measure(configuration, folder := Path(options.keep or scratch, str(configuration)))
            return Row.read(str(configuration), folder)

        for title, configurations in TABLES.items():
            if chosen := [own for own in configurations if options.only in f"{title}: {own}"]:
                print_table(title, map(row, chosen))


if __name__ == "__main__":
    main()
