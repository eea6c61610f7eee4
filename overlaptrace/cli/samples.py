"""overlaptrace samples"""

from pathlib import Path

import click

from overlaptrace.demo import files as sample_files
from overlaptrace.resources import samples_folder
from overlaptrace.units import printable


@click.command()
@click.argument("name", required=False)
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="The folder or file to copy to.  [default: here]"
)
def command(name: str | None, output: Path | None) -> None:
    """List the sample programs, or copy one out."""
    samples = sample_files.samples_in(samples_folder())
    if name is not None:
        target = sample_files.copy_out(sample_files.find(samples, name), output or Path())
        click.echo(f"Wrote {printable(str(target))}. Its header says how to run it.")
        return
    if output:
        raise click.UsageError("name the sample to copy, as in `overlaptrace samples halo3d.py -o FOLDER`")
    width = max((len(sample.name) for sample in samples), default=0)
    for sample in samples:
        click.echo(printable(f"{sample.name:{width}}  {sample.summary}"))
    click.echo("\nCopy one here with `overlaptrace samples NAME`.")
