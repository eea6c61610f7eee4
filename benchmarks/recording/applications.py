"""The recorder's share of whole programs on two ranks, as their reports estimate it.

It is far below the difference between two runs, so timing the runs would show only noise.
"""

import re
import shutil
import sys
from pathlib import Path
from statistics import median

from harness import mpis, print_header, print_row

import overlaptrace
from overlaptrace.analysis.recorder_overhead import recorder_overhead
from overlaptrace.record.folder import rank_files
from recording.tracers import WHEEL_MPIS, require, scratch

MELT = Path("/usr/share/lammps/examples/melt/in.melt")
# The example's own length, and one at which learning its call stacks no longer counts.
LAMMPS_STEPS = (250, 5000)


def _launch(mpi: mpis.Mpi, program: list[object]) -> tuple[int, int, float, float]:
    with scratch() as folder:
        mpi.trace(folder, *program)
        trace = overlaptrace.load(folder)
        size = sum(path.stat().st_size for path in rank_files(folder))
    calls, share = trace.calls["count"].sum(), recorder_overhead(trace.ranks).share
    return calls, (trace.operations["watched_words"] > 0).sum(), size / calls, share


def _print(label: str, library: str, mpi: mpis.Mpi, program: list[object], launches: int) -> None:
    calls, watched, size, shares = zip(*(_launch(mpi, program) for _ in range(launches)), strict=True)
    share = f"{median(shares):.2%} ({min(shares):.2%} to {max(shares):.2%})"
    print_row(
        [label, library, f"{median(calls):,.0f}", f"{median(watched):,.0f}", f"{median(size):.1f}", share]
    )


def measure(launches: int) -> None:
    has_lammps = shutil.which("lmp") and MELT.exists()
    if not has_lammps:
        print("LAMMPS is left out; run `apt-get install lammps lammps-examples`.\n", file=sys.stderr)
    print_header("Program", "MPI", "Calls", "Watched receives", "Bytes a call", "Share of the run (range)")
    for steps in LAMMPS_STEPS if has_lammps else ():
        with scratch() as folder:
            (script := folder / "in.melt").write_text(
                re.sub(r"(?m)^run\s+\d+", f"run {steps}", MELT.read_text())
            )
            program = ["lmp", "-in", script, "-log", "none"]
            _print(f"LAMMPS melt, {steps:,} steps", "Open MPI", require("debian-openmpi"), program, launches)
    for name, library in WHEEL_MPIS.items():
        mpi = require(name)
        _print("`samples/halo.c`", library, mpi, mpi.build(mpis.SAMPLES / "halo.c", "-O2"), launches)
