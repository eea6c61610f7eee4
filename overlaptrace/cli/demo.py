"""overlaptrace demo"""

from pathlib import Path

import click

from overlaptrace.cli.run import report_and_draw
from overlaptrace.record.job import default_folder


@click.command()
@click.option(
    "-o", "--output", type=Path, metavar="DIR", help="Where to put the two traces.  [default: overlaptrace-…]"
)
@click.option("--force", is_flag=True, help="Replace traces that are already in DIR.")
def command(output: Path | None, force: bool) -> None:
    """Trace the halo reproducer twice: as it fails to overlap, and as it does better."""
    from overlaptrace.demo import trace_demo

    for number, (run, folder) in enumerate(trace_demo(output or default_folder(None), force), start=1):
        if number > 1:
            click.echo()
        click.secho(f"=== Run {number} of 2: {run.title}", bold=True)
        click.echo(f"$ {run.shown}\n")
        report_and_draw(folder, to_stderr=False)
