"""overlaptrace include"""

from pathlib import Path

import click

from overlaptrace.demo import files as sample_files
from overlaptrace.units import printable

FOLDER = Path(__file__).parent.with_name("include")
FILES = {"c": "overlaptrace.h", "c++": "overlaptrace.h", "fortran": "overlaptrace.F90"}


@click.command()
@click.argument("language", required=False, type=click.Choice(tuple(FILES), case_sensitive=False))
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="The folder or file to copy to.  [default: here]"
)
def command(language: str | None, output: Path | None) -> None:
    """Find the files that mark regions in C, C++ and Fortran.

    It prints their folder, as in: mpicc -I"$(overlaptrace include)" app.c

    With a language, it copies that one's file out. There is no library to link.
    """
    if language:
        source = sample_files.Sample(FILES[language], FOLDER / FILES[language], "")
        target = sample_files.copy_out(source, output or Path())
        click.echo(f"Wrote {printable(str(target))}. Its header says how to use it.")
    elif output:
        raise click.UsageError("name the language, as in `overlaptrace include c -o FOLDER`")
    else:
        click.echo(FOLDER)
