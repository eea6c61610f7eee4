"""overlaptrace view: write the timeline of a trace."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from overlaptrace.cli._selection import selection_options
from overlaptrace.errors import OverlaptraceError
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

    from overlaptrace.analysis import analyse
    from overlaptrace.analysis.selection import EmptySelection, Selected, select
    from overlaptrace.predict import by_gain, report_outlook
    from overlaptrace.read import load
    from overlaptrace.render.timeline import write_timeline

    output = output or TIMELINE.path_in(folder)
    trace, start_ns, end_ns = load(folder, job=selection.job), selection.start_ns, selection.end_ns
    if selection.has_steps or selection.region:
        trace = select(trace, selection)
        start_ns, end_ns = Selected(trace).span
    else:
        # A window within MPI_Init or a pause has no verdict of its own, but there is something to draw.
        with contextlib.suppress(EmptySelection):
            trace = select(trace, selection)
    analysis = analyse(trace)
    analysis, outlook = by_gain(analysis, report_outlook(analysis))
    write_timeline(analysis, output, ranks=chosen, start_ns=start_ns, end_ns=end_ns, outlook=outlook)
    click.echo(printable(str(output)))
