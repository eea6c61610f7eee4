"""Whether the first finding is the true cause, and its gain what the remedy measures. It prints a table.

    benchmarks/causes.py [--repeats N] [NAME | FILE.c=KIND]...

A NAME is one of tests/programs/causes.c and causes.py; by default, all. Any other program must print
`elapsed SECONDS`, and apply its remedy if its argument is `fixed`.
"""

import argparse
import re
import statistics
import tempfile
from pathlib import Path

from harness import mpis, print_header, print_row
from support.causes import CAUSES

from overlaptrace.analysis import open_run
from overlaptrace.predict import report_of

TOLERANCE = 0.1
# So that a program's own binding is the only one.
UNBOUND = {"PRTE_MCA_hwloc_default_binding_policy": "none"}


def elapsed(output: str) -> float:
    return float(re.findall(r"elapsed (\S+)", output)[0])


def measure(
    mpi: mpis.Mpi, command: list[str], ranks: int, repeats: int
) -> tuple[list[str], float, float, float]:
    """The first finding of each traced run; and medians of its gain, and of the two untraced times."""
    kinds, gains, written, fixed = [], [], [], []
    for _ in range(repeats):
        written.append(elapsed(mpi.run(*command, ranks=ranks, env=UNBOUND).stdout))
        fixed.append(elapsed(mpi.run(*command, "fixed", ranks=ranks, env=UNBOUND).stdout))
        with tempfile.TemporaryDirectory() as folder:
            mpi.trace(folder, *command, ranks=ranks, env=UNBOUND)
            report = report_of(open_run(Path(folder)))
        kinds.append(report.summary.findings[0].kind if report.summary.findings else "none")
        gains.append(gain.share if (gain := report.outlook.gain(0)) else 0.0)
    return kinds, statistics.median(gains), statistics.median(written), statistics.median(fixed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("programs", nargs="*", default=list(CAUSES))
    options = parser.parse_args()
    print_header("Program", "Cause", "MPI", "Leads in", "Seconds", "Fixed", "Measured gain", "Predicted")
    rows = right = close = slower = 0
    for program in options.programs:
        for mpi in map(mpis.require, ("mpich", "openmpi")):
            if cause := CAUSES.get(program):
                name, kind, ranks, command = program, cause.kind, cause.ranks, cause.command(mpi)
            else:
                source, _, kind = program.rpartition("=")
                name, ranks, command = (
                    Path(source).stem,
                    2,
                    mpi.build(Path(source).resolve(), "-O3", "-Wno-error"),
                )
            kinds, predicted, written, fixed = measure(mpi, command, ranks, options.repeats)
            gain, other = 1 - fixed / written, ", ".join(sorted(set(kinds) - {kind}))
            leads = f"{kinds.count(kind)} of {len(kinds)}" + f" (else {other})" * bool(other)
            print_row(
                [
                    name,
                    kind,
                    mpi.name,
                    leads,
                    f"{written:.2f}",
                    f"{fixed:.2f}",
                    f"{gain:.0%}",
                    f"{predicted:.0%}",
                ]
            )
            rows, right = rows + 1, right + (2 * kinds.count(kind) > len(kinds))
            close, slower = close + (abs(predicted - gain) <= TOLERANCE), slower + (gain < 0)
    print(
        f"\nOf {rows} rows, the cause mostly leads in {right}, and the gain is within 10 points in {close}."
    )
    print(f"The remedy made {slower} slower.")


if __name__ == "__main__":
    main()
