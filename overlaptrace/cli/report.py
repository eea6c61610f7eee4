"""overlaptrace report"""

import json
from pathlib import Path

import click

BREAKDOWNS = ("site", "size", "peer", "communicator", "region", "scope")


@click.command()
@click.argument("folder", metavar="DIR", type=Path)
@click.option("--json", "as_json", is_flag=True, help="Print everything as JSON.")
@click.option(
    "--by", multiple=True, type=click.Choice(BREAKDOWNS, case_sensitive=False), help="Add a breakdown."
)
@click.option("--all", "everything", is_flag=True, help="Show every finding and row, not only one screen.")
def command(folder: Path, as_json: bool, by: tuple[str, ...], everything: bool) -> None:
    """Say what communication costs, why, and on which line.

    It also reads the trace of a job that crashed, hangs or is still running.
    """
    from overlaptrace.analysis import analyse
    from overlaptrace.read import load

    analysis = analyse(load(folder))
    if as_json:
        from overlaptrace.render.report_json import report

        click.echo(json.dumps(report(analysis), indent=1, allow_nan=False))
    else:
        from overlaptrace.render.terminal import print_report

        print_report(analysis, everything=everything, by=by)
