"""overlaptrace view: write the timeline of a trace."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from overlaptrace.cli._reading import working
from overlaptrace.cli._selection import selection_options
from overlaptrace.errors import OverlaptraceError
from overlaptrace.outputs import write_text
from overlaptrace.record.folder import TIMELINE
from overlaptrace.units import printable

if TYPE_CHECKING:
    from overlaptrace.trace.selection import Selection

_RANK_RUN = re.compile(r"\s*(\d{1,7})\s*(?:-\s*(\d{1,7})\s*)?")


def _parse_ranks(text: str) -> list[int]:
    ranks: list[int] = []
    for part in text.split(","):
        run = _RANK_RUN.fullmatch(part)
        if not run or int(run[2] or run[1]) < int(run[1]):
            raise OverlaptraceError(f"cannot read {text!r}: expected ranks such as 0,5 or 0-3,8")
        ranks += range(int(run[1]), int(run[2] or run[1]) + 1)
    return ranks


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    metavar="FILE.html",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Where to write the page.  [default: DIR/timeline.html]",
)
@click.option("--ranks", metavar="LIST", help="Draw only these ranks, such as 0-3,8.")
@selection_options()
def command(folder: Path, selection: Selection, output: Path | None, ranks: str | None) -> None:
    """Write a trace's timeline as one HTML file that opens offline."""
    chosen = None if ranks is None else _parse_ranks(ranks)
    if output and not output.parent.is_dir():
        raise OverlaptraceError(f"cannot write {output}: there is no folder {output.parent}; create it first")

    with working() as workers:
        from overlaptrace.analysis import open_run
        from overlaptrace.analysis.selection import EmptySelection, Selected
        from overlaptrace.predict import report_of
        from overlaptrace.render.timeline import RunTimeline

        is_by_time = not selection.has_steps and not selection.region
        try:
            run = open_run(folder, selection, workers)
        except EmptySelection:
            if not is_by_time:
                raise
            # A window within MPI_Init or a pause has no verdict of its own, but there is something to draw.
            run = open_run(folder, replace(selection, start_ns=None, end_ns=None), workers)
        span = (selection.start_ns, selection.end_ns) if is_by_time else Selected(run.trace).span
        timeline = RunTimeline.of(run, chosen, *span)
        report = report_of(run, *timeline.talliers)
        workers.announce("Drawing the timeline")
        write_text(output := output or TIMELINE.path_in(folder), timeline.render(report))
    click.echo(printable(str(output)))
