"""overlaptrace export: write a trace in another tool's format."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from overlaptrace.cli._reading import working
from overlaptrace.cli._selection import selection_options
from overlaptrace.units import printable

if TYPE_CHECKING:
    from overlaptrace.trace.selection import Selection


def _write_whole(folder: Path, selection: Selection, kind: str, output: Path) -> Path:
    """These formats number their rows and requests through the whole trace."""
    from overlaptrace.analysis import analyse
    from overlaptrace.analysis.selection import select
    from overlaptrace.read import load

    trace = select(load(folder, job=selection.job), selection)
    if kind == "otf2":
        from overlaptrace.export.otf2 import write_otf2

        return write_otf2(trace, output)
    from overlaptrace.export.parquet import write_parquet

    write_parquet(analyse(trace), output)
    return output


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--format", "kind", required=True, type=click.Choice(("perfetto", "otf2", "parquet")))
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    required=True,
    type=click.Path(path_type=Path),
    help="A file for perfetto; a folder for otf2 and parquet.",
)
@selection_options()
def command(folder: Path, selection: Selection, kind: str, output: Path) -> None:
    """Write a trace for Perfetto, for Vampir (OTF2) or as Parquet tables."""
    if kind == "perfetto":
        with working() as workers:
            from overlaptrace.analysis import open_run
            from overlaptrace.export.perfetto import write_perfetto

            write_perfetto(open_run(folder, selection, workers), output)
    else:
        output = _write_whole(folder, selection, kind, output)
    click.echo(printable(str(output)))
