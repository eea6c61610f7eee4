"""overlaptrace baseline"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from overlaptrace.cli._reading import working
from overlaptrace.cli._selection import selection_options
from overlaptrace.units import printable

if TYPE_CHECKING:
    from overlaptrace.trace.selection import Selection

NOTABLE_STARVATION = 0.1


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Where to write it.  [default: standard output]",
)
@selection_options()
def command(folders: tuple[str, ...], selection: Selection, output: Path | None) -> None:
    """Sum up good runs in a small JSON file, for `check --baseline`.

    Give three or more runs of one job if you can: the file then knows how much they vary. It remembers
    a selection, which `check` and `diff` then apply to the other side.
    """
    with working() as workers:
        from overlaptrace.diff.baseline import to_json, write_baseline
        from overlaptrace.diff.sides import read_side

        profile = read_side(folders, selection, workers).profile
    if output:
        write_baseline(profile, output)
        part = f"{profile.selection} of " * bool(profile.selection)
        click.echo(printable(f"Wrote {output}, from {part}{profile.runs} run{'s' * (profile.runs != 1)}."))
    else:
        click.echo(to_json(profile), nl=False)
    if (share := profile.starved_seconds / profile.totals["run"].mean) >= NOTABLE_STARVATION:
        click.echo(
            f"overlaptrace: ranks were kept off their CPUs for up to {min(share, 1):.0%} of the time. "
            "A baseline from a quiet machine catches more.",
            err=True,
        )
