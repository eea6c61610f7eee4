"""Clock bounds on two hosts, and blocking-test verdicts beside a CPU hog. Needs root for two hosts."""

import contextlib
import os
import tempfile
from pathlib import Path

from harness import cpu_hog, mpis, print_header, print_row
from support.two_hosts import CLOCK_STEP_SECONDS

import overlaptrace
from overlaptrace.analysis import analyse
from overlaptrace.render.report_json import report
from overlaptrace.units import format_seconds

CLOCK_RUNS, VERDICT_RUNS = 5, 20
HALO = ("--one-way", "--steps", "6", "--work-ms", "10", "--messages", "2")
FRAGMENTS = {"MPIR_CVAR_CH4_CMA_ENABLE": "0", "OMPI_MCA_smsc": "^cma"}


def traced(mpi: mpis.Mpi, *arguments: str, **options: object) -> overlaptrace.Trace:
    with tempfile.TemporaryDirectory() as folder:
        mpi.trace(Path(folder), *mpi.build(mpis.SAMPLES / "halo.c"), *arguments, **options)
        return overlaptrace.load(folder)


def clocks() -> None:
    print_header(
        "Two hosts", "Stated bound", "Largest true error", "Received before sent", "Longest Init + Finalize"
    )
    for flags in ([], ["--calibrate"]):
        traces = [
            traced(mpis.two_hosts("1gbit"), "--bytes", "65536", "--work-ms", "10", flags=flags)
            for _ in range(CLOCK_RUNS)
        ]
        summaries = [report(analyse(trace)) for trace in traces]
        bounds = sorted(summary["clock_error_seconds"] for summary in summaries)
        error = max(abs(trace.ranks["clock_offset_ns"][1] * 1e-9 - CLOCK_STEP_SECONDS) for trace in traces)
        ends = max(
            sum(s["calls"][name]["seconds"] for name in ("MPI_Init", "MPI_Finalize")) / 2 for s in summaries
        )
        early = sum(summary["messages"]["received_before_sent"] for summary in summaries)
        stated = f"{format_seconds(bounds[0])} to {format_seconds(bounds[-1])}"
        print_row(
            [
                f"`{flags[0]}`" if flags else "own traffic",
                stated,
                format_seconds(error),
                early,
                format_seconds(ends),
            ]
        )


def verdicts() -> None:
    print_header("Tests", "`blocking-test`, machine idle", "`blocking-test`, a hog on each core")
    for name, env in (("move fragments", FRAGMENTS), ("carry whole messages", {})):
        cells = []
        for load in (contextlib.nullcontext(), cpu_hog(os.cpu_count() or 1)):
            with load:
                both = [mpis.require("mpich"), mpis.require("openmpi")] * (VERDICT_RUNS // 4)
                traces = [traced(mpi, *HALO, env=env) for mpi in both]
            flagged = sum(any(f.kind == "blocking-test" for f in analyse(trace).findings) for trace in traces)
            cells.append(f"{flagged} of {len(traces)}")
        print_row([name, *cells])


if __name__ == "__main__":
    clocks()
    print()
    verdicts()
