"""Compares the hidden share from one traced run with the three-run experiment. Needs root for two hosts.

python benchmarks/accuracy.py [--only TEXT] [--keep DIR]
"""

import argparse
import json
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import HERE, mpis, print_header, print_row

import overlaptrace
from overlaptrace.analysis import Overlap, analyse
from overlaptrace.render.verdict import hidden_text
from overlaptrace.units import format_bytes

KIB, MIB = 1 << 10, 1 << 20
TWO_HOSTS = "two hosts"
EXPERIMENTS = 5
# The work outlasts the communication by this factor, and over TCP by this much more, since TCP paces itself
# after a pause.
WORK_OVER_COMMUNICATION, TCP_MARGIN_SECONDS = 1.5, 0.015
TOLERANCE = 0.10


@dataclass(frozen=True)
class Configuration:
    where: str
    style: str
    size: int

    def __str__(self) -> str:
        return f"{self.where}, {self.style}, {format_bytes(self.size)}"


CONFIGURATIONS = [
    *(
        Configuration(where, style, size)
        for where in ("mpich", "openmpi")
        for style in ("wait", "poll", "allreduce")
        for size in (64 * KIB, MIB, 16 * MIB)
    ),
    *(
        Configuration(TWO_HOSTS, style, size)
        for style in ("wait", "poll")
        for size in (256 * KIB, MIB, 8 * MIB)
    ),
    Configuration(TWO_HOSTS, "wait", 16 * MIB),
    Configuration(TWO_HOSTS, "allreduce", MIB),
    Configuration(TWO_HOSTS, "allreduce-poll", MIB),
    Configuration(TWO_HOSTS, "alltoall", MIB),
]


def measure(configuration: Configuration, folder: Path) -> None:
    """Leaves truth.json and the traces `plain` and `calibrated` in the folder."""
    remote = configuration.where == TWO_HOSTS
    mpi = mpis.two_hosts("1gbit") if remote else mpis.require(configuration.where)
    program = mpi.build(HERE / "three_runs.c")

    def arguments(mode: str, rounds: int, steps: int) -> list[object]:
        return [*program, mode, configuration.style, configuration.size, rounds, steps]

    def three_times(rounds: int, steps: int) -> list[float]:
        output = mpi.run(*arguments("blocks" if remote else "interleaved", rounds, steps)).stdout
        return [float(line) for line in output.split()]

    trial = 100_000
    alone, work, _ = three_times(trial, 3)
    rounds = round(trial * (WORK_OVER_COMMUNICATION * alone + TCP_MARGIN_SECONDS * remote) / work)
    steps = min(max(round(0.1 / alone), 5 if remote else 15), 15 if remote else 500)
    shares = []
    for _ in range(EXPERIMENTS):
        alone, work, both = three_times(rounds, steps)
        shares.append(min(max(1 - (both - work) / alone, 0), 1))
    for name, flags in (("plain", []), ("calibrated", ["--calibrate"])):
        mpi.trace(folder / name, *arguments("both", rounds, 4 * steps), flags=flags)
    (folder / "truth.json").write_text(json.dumps(shares))


def contains(overlap: Overlap, truth: float) -> bool:
    return overlap.hidden_low - TOLERANCE <= truth <= overlap.hidden_high + TOLERANCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the configurations whose name holds this text")
    parser.add_argument("--keep", type=Path, help="keep the measurements here, and use those already there")
    options = parser.parse_args()
    chosen = [configuration for configuration in CONFIGURATIONS if options.only in str(configuration)]
    close = contained = 0
    widths = []
    print_header("Configuration", "Experiment (range of five)", "`--calibrate`", "Off by", "Without")
    with tempfile.TemporaryDirectory() as scratch:
        for configuration in chosen:
            folder = Path(options.keep or scratch, str(configuration))
            if not (folder / "truth.json").exists():
                measure(configuration, folder)
            shares = json.loads((folder / "truth.json").read_text())
            truth = statistics.median(shares)
            plain, calibrated = (
                analyse(overlaptrace.load(folder / n)).overlap for n in ("plain", "calibrated")
            )
            error = None if calibrated.hidden is None else calibrated.hidden - truth
            close += error is not None and abs(error) <= TOLERANCE
            contained += contains(plain, truth)
            if configuration.where != TWO_HOSTS and configuration.size >= MIB:
                widths.append(plain.hidden_high - plain.hidden_low)
            experiment = f"{truth:.0%} ({min(shares) * 100:.0f}-{max(shares):.0%})"
            off_by = "no figure" if error is None else f"{error * 100:+.0f}"
            print_row([configuration, experiment, hidden_text(calibrated), off_by, hidden_text(plain)])
    print(f"\nWith --calibrate, within {TOLERANCE * 100:.0f} points: {close} of {len(chosen)}.")
    print(f"Without, the bounds hold the truth, give or take as much: {contained} of {len(chosen)}.")
    if widths:
        print(f"Widest bounds on one host from 1 MiB up: {max(widths) * 100:.0f} points.")


if __name__ == "__main__":
    main()
