"""overlaptrace diff"""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from overlaptrace.cli._reading import working
from overlaptrace.cli._selection import selection_options
from overlaptrace.outputs import write_text

if TYPE_CHECKING:
    from overlaptrace.trace.selection import Selection

_OUTPUT = click.Path(path_type=Path, dir_okay=False)


@click.command()
@click.argument("before")
@click.argument("after")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
@click.option("-o", "--html", metavar="FILE", type=_OUTPUT, help="Also write a page with both timelines.")
@click.option("--markdown", metavar="FILE", type=_OUTPUT, help="Also write Markdown, for a pull request.")
@selection_options()
def command(
    before: str, after: str, selection: Selection, as_json: bool, html: Path | None, markdown: Path | None
) -> None:
    """Say what changed, by step, finding, line and collective, and whether it is more than noise.

    Each side is a trace, a folder of traces, several joined by commas, a quoted pattern such as
    'old/run*', or a baseline file. A change is no error: to fail on one, use `check --baseline`.
    """
    with working() as workers:
        from overlaptrace.diff import text as diff_text
        from overlaptrace.diff.comparison import diff
        from overlaptrace.diff.sides import read_sides

        sides, names = read_sides(before, after, selection, workers), (before, after)
    found = diff(sides[0].profile, sides[1].profile)
    if as_json:
        click.echo(json.dumps(diff_text.as_json(found, names), indent=1, allow_nan=False))
    else:
        click.echo(diff_text.text(found, names))
    for path in filter(None, (html, markdown)):
        path.parent.mkdir(parents=True, exist_ok=True)
    if markdown:
        write_text(markdown, diff_text.markdown(found, names))
    if html:
        from overlaptrace.diff.drawing import drawing
        from overlaptrace.diff.html import page

        with working() as workers:
            old, new = (drawing(side, workers) for side in sides)
        write_text(html, page(found, names, (old, new)))
