"""overlaptrace import"""

from pathlib import Path

import click

from overlaptrace.cli._reading import working
from overlaptrace.units import counted, format_ranks, printable


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=Path)
@click.option("-o", "--output", required=True, type=Path, metavar="DIR", help="Where to put the trace.")
@click.option("--force", is_flag=True, help="Replace a trace that is already in DIR.")
def command(files: tuple[Path, ...], output: Path, force: bool) -> None:
    """Turn another profiler's files into a trace.

    \b
    Give the files of one run:
      Nsight Systems   .nsys-rep, or its SQLite export
      OTF2             the .otf2 file, from Score-P or EZTrace
      PyTorch profiler JSON, plain or gzip
      rocprofv3        JSON, plain or gzip
    """
    with working(processes=1) as workers:
        from overlaptrace.read.importers import import_into

        trace = import_into(output, files, force, workers.on_progress)
    kernels = int((trace.device_work["kind"] == "kernel").sum())
    click.echo(
        f"Imported {format_ranks(trace.ranks['rank'].tolist())} from {trace.imported_from}: "
        f"{counted(kernels, 'kernel')}, {counted(int(trace.calls['count'].sum()), 'MPI call')}."
    )
    for gap in trace.gaps:
        click.echo(printable(f"Partial: {gap}"))
    click.echo(printable(f"Next: overlaptrace report {output}"))
