"""The command line: one module a subcommand, and the one place that turns errors into exit codes."""

import importlib
import signal
import sys
from pathlib import Path

import click

from overlaptrace.errors import OverlaptraceError
from overlaptrace.units import printable

# Each public module here is a subcommand, with a click command named `command`; import_.py is `import`.
# `--help` imports them all, so they import pandas, plotly and rich inside their functions only.
COMMANDS = {path.stem.rstrip("_"): path.stem for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"overlaptrace.cli.{COMMANDS[cmd_name]}").command

    def invoke(self, ctx: click.Context) -> object:
        """Click would exit with 1 on an interrupt, which is the code of a failed check."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nAborted!", err=True)
            ctx.exit(128 + signal.SIGINT)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="overlaptrace")
def group() -> None:
    """Is my MPI communication really hidden behind my compute?"""


def print_error(error: Exception) -> None:
    lines = "\n".join(printable(line) for line in str(error).split("\n"))
    click.echo(f"overlaptrace: {lines}", err=True)


def main() -> None:
    try:
        group(prog_name="overlaptrace")
    except OverlaptraceError as error:
        print_error(error)
        sys.exit(error.exit_code)
    except MemoryError:
        print_error(OverlaptraceError("ran out of memory; raise the limit, or use a larger machine"))
        sys.exit(OverlaptraceError.exit_code)
    except OSError as error:
        print_error(error)
        sys.exit(OverlaptraceError.exit_code)
