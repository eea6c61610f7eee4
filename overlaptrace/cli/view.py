"""overlaptrace view: write the timeline of a trace."""

import re
from pathlib import Path

import click

from overlaptrace.errors import OverlaptraceError
from overlaptrace.units import parse_seconds, printable

_RANK_RUN = re.compile(r"\s*(\d{1,7})\s*(?:-\s*(\d{1,7})\s*)?")


def _parse_ranks(text: str) -> list[int]:
    ranks: list[int] = []
    for part in text.split(","):
        run = _RANK_RUN.fullmatch(part)
        if not run or int(run[2] or run[1]) < int(run[1]):
            raise OverlaptraceError(f"cannot read {text!r}: expected ranks such as 0,5 or 0-3,8")
        ranks += range(int(run[1]), int(run[2] or run[1]) + 1)
    return ranks


def _parse_ns(text: str | None) -> int | None:
    if text is None:
        return None
    return 0 if text == "0" else round(parse_seconds(text) * 1e9)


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
@click.option("--from", "start", metavar="TIME", help="Draw from this time on the ruler, such as 1.5s.")
@click.option("--to", "end", metavar="TIME", help="Draw up to this time.")
def command(folder: Path, output: Path | None, ranks: str | None, start: str | None, end: str | None) -> None:
    """Write a trace's timeline as one HTML file that opens offline."""
    chosen = None if ranks is None else _parse_ranks(ranks)
    start_ns, end_ns = _parse_ns(start), _parse_ns(end)
    if output and not output.parent.is_dir():
        raise OverlaptraceError(f"cannot write {output}: there is no folder {output.parent}; create it first")

    from overlaptrace.analysis import analyse
    from overlaptrace.predict import report_outlook
    from overlaptrace.read import load
    from overlaptrace.render.timeline import write_timeline

    output = output or folder / "timeline.html"
    analysis = analyse(load(folder))
    outlook = report_outlook(analysis)
    write_timeline(analysis, output, ranks=chosen, start_ns=start_ns, end_ns=end_ns, outlook=outlook)
    click.echo(printable(str(output)))
