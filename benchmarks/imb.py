"""Compares the hidden share with the overlap that Intel's IMB-NBC prints in the same run."""

import re
import tempfile
from pathlib import Path

from harness import mpis, print_header, print_row

import overlaptrace
from overlaptrace.analysis import analyse
from overlaptrace.analysis.overlap import overlap_of
from overlaptrace.render.verdict import hidden_text
from overlaptrace.units import format_bytes

RANKS = 2
# Smaller sizes run too, as a warm-up: IMB takes a cold first loop for overlap.
SMALLEST_BYTES = 1 << 20
# Bytes, repetitions, then microseconds overlapped, pure and of CPU work, and the overlap in percent.
RESULT = re.compile(r"^\s*(\d+)\s+\d+\s+[\d.]+\s+[\d.]+\s+([\d.]+)\s+([\d.]+)\s*$", re.MULTILINE)


def compare(name: str, mpi: mpis.Mpi, benchmark: str, sizes: str, repeats: int, env: dict[str, str]) -> None:
    program = mpis.VENVS / "intel/bin/IMB-NBC"
    with tempfile.TemporaryDirectory() as folder:
        options = ["-msglog", sizes, "-iter", repeats, "-iter_policy", "off"]
        output = mpi.trace(Path(folder), program, benchmark, *options, flags=["--calibrate"], env=env).stdout
        analysis = analyse(overlaptrace.load(folder))
    operations, costs = analysis.trace.operations, analysis.costs
    for size, work_us, printed in ((int(a), float(b), float(c)) for a, b, c in RESULT.findall(output)):
        if size >= SMALLEST_BYTES:
            sent = size * (RANKS if benchmark == "Ialltoall" else 1)
            # IMB's overlapped phase is the one with work between the post and the wait.
            phase = (operations["function"] == f"MPI_{benchmark}") & (operations["bytes"] == sent)
            overlap = overlap_of(costs[phase & (costs["window_ns"] > work_us * 250)], complete=True)
            off_by = "no figure" if overlap.hidden is None else f"{overlap.hidden * 100 - printed:+.0f}"
            print_row([name, benchmark, format_bytes(size), f"{printed:.0f}%", hidden_text(overlap), off_by])


def main() -> None:
    print_header("MPI", "Collective", "Size", "IMB prints", "Hidden", "Off by")
    on_intel, on_mpich = ({"LD_LIBRARY_PATH": str(mpis.VENVS / name / "lib")} for name in ("intel", "mpich"))
    for benchmark in ("Iallreduce", "Ialltoall"):
        compare("Intel MPI, one host", mpis.require("intel"), benchmark, "18:24", 100, on_intel)
        compare("MPICH, two hosts", mpis.two_hosts("1gbit"), benchmark, "19:22", 30, on_mpich)


if __name__ == "__main__":
    main()
