"""overlaptrace report"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from overlaptrace.cli._selection import selection_options
from overlaptrace.errors import OverlaptraceError
from overlaptrace.machine import is_one_of_a_launch, prepare_process
from overlaptrace.record.launchers import launcher_place

if TYPE_CHECKING:
    from overlaptrace.analysis import Summary
    from overlaptrace.trace.selection import Selection

BREAKDOWNS = (
    "site",
    "size",
    "peer",
    "communicator",
    "region",
    "scope",
    "function",
    "caller",
    "rank",
    "phase",
)


def _summarise(
    folder: Path, selection: Selection, processes: int | None, mpi: bool | None, bar: bool
) -> Summary | None:
    # The analysis does no linear algebra, and a pool of threads in each process would only take memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    prepare_process()
    from overlaptrace import spread
    from overlaptrace.render.progress_bar import progress_bar
    from overlaptrace.team.mpi import run_launched

    place = launcher_place()
    with progress_bar(bar) as advance:
        if not (is_one_of_a_launch() if mpi is None else mpi):
            return spread.summarise_here(folder, processes, advance, selection)
        try:
            if processes:
                raise OverlaptraceError("the launcher sets the number of processes; leave out --processes")
            return run_launched(
                lambda launched: spread.summarise_together(folder, launched, advance, selection),
                may_be_alone=place is not None and place.rank == place.size == 0,
            )
        except OverlaptraceError:
            # A launcher ends all processes when one fails, so only the one that says why may fail.
            if place and place.rank:
                return None
            raise


@click.command()
@click.argument("folder", metavar="DIR", type=Path)
@click.option("--json", "as_json", is_flag=True, help="Print everything as JSON.")
@click.option(
    "--by", multiple=True, type=click.Choice(BREAKDOWNS, case_sensitive=False), help="Add a breakdown."
)
@click.option("--all", "everything", is_flag=True, help="Show every finding and row, not only one screen.")
@click.option(
    "-j",
    "--processes",
    type=click.IntRange(1),
    metavar="N",
    help="Use this many local processes.  [default: by cores, memory and the trace's size]",
)
@click.option("--mpi/--no-mpi", default=None, help="Share the work through MPI.  [default: under a launcher]")
@click.option("--bar/--no-bar", default=None, help="Show a progress bar.  [default: on a terminal]")
@selection_options()
def command(
    folder: Path,
    selection: Selection,
    as_json: bool,
    by: tuple[str, ...],
    everything: bool,
    processes: int | None,
    mpi: bool | None,
    bar: bool | None,
) -> None:
    """Say what communication costs, why, and on which line.

    It also reads the trace of a job that crashed, hangs or is still running.
    For a large trace: mpiexec -n K overlaptrace report DIR
    """
    summary = _summarise(folder, selection, processes, mpi, sys.stderr.isatty() if bar is None else bar)
    if summary is None:  # the first process prints it
        return
    from overlaptrace.analysis import analyse
    from overlaptrace.analysis.selection import select
    from overlaptrace.predict import by_gain, report_outlook
    from overlaptrace.read import load

    outlook = report_outlook(summary, lambda: analyse(select(load(folder, job=selection.job), selection)))
    summary, outlook = by_gain(summary, outlook)
    if as_json:
        from overlaptrace.render.report_json import report

        click.echo(json.dumps(report(summary, outlook), indent=1, allow_nan=False))
    else:
        from overlaptrace.render.terminal import print_report

        print_report(summary, everything=everything, by=by, outlook=outlook)
