"""overlaptrace import"""

from pathlib import Path

import click

from overlaptrace.units import format_ranks, printable


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=Path)
@click.option("-o", "--output", required=True, type=Path, metavar="DIR", help="Where to put the trace.")
@click.option("--force", is_flag=True, help="Replace a trace that is already in DIR.")
def command(files: tuple[Path, ...], output: Path, force: bool) -> None:
    """Turn a PyTorch or Nsight Systems profile into a trace.

    \b
    Give the files of one run:
      PyTorch profiler JSON, plain or gzip, of up to 1 GiB uncompressed
      Nsight Systems SQLite (nsys export --type sqlite), of up to 4 GiB
    """
    from overlaptrace.read.importers import import_into

    trace = import_into(output, list(dict.fromkeys(files)), force)
    kernels = int((trace.device_work["kind"] == "kernel").sum())
    click.echo(
        f"Imported {format_ranks(trace.ranks['rank'].tolist())} from {trace.imported_from}: "
        f"{kernels:,} kernels, {len(trace.calls):,} MPI calls."
    )
    click.echo(printable(f"Next: overlaptrace report {output}"))
