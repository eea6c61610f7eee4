"""overlaptrace report"""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from overlaptrace.cli._reading import working
from overlaptrace.cli._selection import selection_options
from overlaptrace.errors import OverlaptraceError
from overlaptrace.record.launchers import launcher_place
from overlaptrace.workers.machine import is_one_of_a_launch

if TYPE_CHECKING:
    from overlaptrace.predict import Report
    from overlaptrace.trace.selection import Selection
    from overlaptrace.workers import Workers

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


def _report(folder: Path, selection: Selection, workers: Workers) -> Report:
    from overlaptrace.analysis import open_run
    from overlaptrace.predict import report_of

    return report_of(open_run(folder, selection, workers))


def _report_together(
    folder: Path, selection: Selection, processes: int | None, alone: Workers
) -> Report | None:
    """On the launcher's first process, and None on the others."""
    from overlaptrace.workers.pools import launched_workers

    place = launcher_place()
    try:
        if processes:
            raise OverlaptraceError("the launcher sets the number of processes; leave out --processes")
        with launched_workers(
            place is not None and place.rank == place.size == 0, alone.on_progress
        ) as workers:
            return _report(folder, selection, workers) if workers else None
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
    help="Use this many local processes.  [default: by cores and memory]",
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
    is_launched = is_one_of_a_launch() if mpi is None else mpi
    with working(1 if is_launched else processes, bar) as workers:
        found = (
            _report_together(folder, selection, processes, workers)
            if is_launched
            else _report(folder, selection, workers)
        )
    if found is None:  # the first process prints it
        return
    summary, outlook = found.summary, found.outlook
    if as_json:
        from overlaptrace.render.report_json import report

        click.echo(json.dumps(report(summary, outlook), indent=1, allow_nan=False))
    else:
        from overlaptrace.render.terminal import print_report

        print_report(summary, everything=everything, by=by, outlook=outlook)
