"""Compares the hidden share and the findings on an OpenCL device with the three-run experiment. Needs root.

python benchmarks/opencl_overlap.py [--only TEXT] [--repeats N] [--keep DIR]
"""

import argparse
import json
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from accuracy_table import hidden_share, points
from harness import HERE, mpis, print_header, print_row

from overlaptrace.analysis import open_run
from overlaptrace.units import format_bytes

MIB = 1 << 20
STEPS, TRACED_STEPS, TRIAL_ROUNDS = 9, 20, 3_000_000
ABOUT_OVERLAP = ("early-sync", "host-staging", "deferred-start", "stalled-transfer", "no-overlap-window")


@dataclass(frozen=True)
class Configuration:
    device: str
    style: str
    rate: str = "1gbit"  # of the link between two hosts; "" for one host
    size: int = 2 * MIB
    work: float = 2  # the work's time over the communication's
    workers: int = 2  # PoCL's threads. With one, the device does one thing at a time.

    def __str__(self) -> str:
        sizes = (self.rate or "one host", format_bytes(self.size), f"{self.work:g}x")
        return ", ".join((self.device, self.style, *sizes, *["1 worker"] * (self.workers == 1)))


CONFIGURATIONS = [
    Configuration("sleeps", "wait"),
    Configuration("sleeps", "wait", work=0.5),
    Configuration("sleeps", "deferred", size=8 * MIB, work=1.2),
    Configuration("sleeps", "early-sync"),
    Configuration("sleeps", "wait", "", 32 * MIB),
    Configuration("sleeps", "staged", "", 32 * MIB),
    Configuration("sleeps", "read-beside", "", 32 * MIB),
    Configuration("sleeps", "read-beside", "", 32 * MIB, workers=1),
    Configuration("computes", "nap"),
    Configuration("computes", "wait"),
    Configuration("computes", "wait", "", 32 * MIB),
]


def measure(configuration: Configuration, folder: Path, repeats: int) -> None:
    """Leaves truth.json and a trace for each repeat in the folder, unless they are there."""
    if (truth := folder / "truth.json").exists():
        return
    mpi = mpis.two_hosts(configuration.rate) if configuration.rate else mpis.require("mpich")
    program = mpi.build(HERE / "three_runs_opencl.c", "-lOpenCL")
    variables = {"POCL_MAX_PTHREAD_COUNT": str(configuration.workers)}

    def arguments(mode: str, rounds: int, steps: int) -> list[object]:
        return [*program, mode, configuration.device, configuration.style, configuration.size, rounds, steps]

    def three_times(rounds: int) -> list[float]:
        return [
            float(line) for line in mpi.run(*arguments("blocks", rounds, STEPS), env=variables).stdout.split()
        ]

    alone, work, _ = three_times(TRIAL_ROUNDS)
    rounds, shares = round(TRIAL_ROUNDS * configuration.work * alone / work), []
    # In turn, so that both see the same load.
    for repeat in range(repeats):
        shares.append(hidden_share(*three_times(rounds)))
        traced = arguments("both", rounds, TRACED_STEPS)
        mpi.trace(folder / str(repeat), *traced, env=variables, flags=["--force"])
    truth.write_text(json.dumps(shares))


def scatter(shares: list[float]) -> str:
    return (
        f"{points(statistics.median(shares))} ({points(min(shares))}-{points(max(shares))})"
        if shares
        else "none"
    )


def row(configuration: Configuration, folder: Path) -> list[str]:
    """The bounds are the medians of the traces', and the findings those of most."""
    shares = json.loads((folder / "truth.json").read_text())
    summaries = [open_run(folder / str(repeat)).summarise()[0] for repeat in range(len(shares))]
    overlaps = [summary.overlap for summary in summaries]
    low, high = (
        points(statistics.median(getattr(overlap, bound) for overlap in overlaps))
        for bound in ("hidden_low", "hidden_high")
    )
    kinds = [kind for summary in summaries for kind in {finding.kind for finding in summary.findings}]
    return [
        str(configuration),
        scatter(shares),
        scatter([overlap.hidden for overlap in overlaps if overlap.hidden is not None]),
        f"{low}-{high}",
        f"{points(statistics.median(own.seconds()['off_cpu'] / own.run_seconds for own in summaries))}",
        ", ".join(kind for kind in ABOUT_OVERLAP if 2 * kinds.count(kind) > len(summaries)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows with this text")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="keep the measurements here, and use those already there")
    options = parser.parse_args()
    print_header("Kernel, style, link, message, work", "Three runs", "Traced", "Bounds", "No CPU", "Findings")
    with tempfile.TemporaryDirectory() as scratch:
        for configuration in (own for own in CONFIGURATIONS if options.only in str(own)):
            measure(
                configuration, folder := Path(options.keep or scratch, str(configuration)), options.repeats
            )
            print_row(row(configuration, folder))


if __name__ == "__main__":
    main()
