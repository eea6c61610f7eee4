"""overlaptrace doctor"""

import sys

import click

from overlaptrace.errors import OverlaptraceError
from overlaptrace.units import parse_seconds, printable

COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}
INDENT = " " * 18
LONGEST_TIMEOUT_SECONDS = 86400


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--timeout", metavar="TIME", default="60s", show_default=True, help="For each trial job.")
@click.argument("job", metavar="[-- LAUNCHER... PROGRAM...]", nargs=-1, type=click.UNPROCESSED)
def command(timeout: str, job: tuple[str, ...]) -> None:
    """Check that jobs can be traced here, and say what to do if not.

    \b
    overlaptrace doctor                         with the launcher on PATH
    overlaptrace doctor -- srun -N 2            with this launcher
    overlaptrace doctor -- mpiexec -n 2 ./app   and this program's MPI

    The program is inspected, not run. The exit code is 1 if there is a problem.
    """
    from overlaptrace.doctor import Status, examine

    if not 0 < (seconds := parse_seconds(timeout)) <= LONGEST_TIMEOUT_SECONDS:
        raise OverlaptraceError("--timeout must be above zero, and at most a day")
    problems = 0
    for check in examine(job, seconds):
        problems += check.status == Status.PROBLEM
        status = click.style(f"{check.status:8}", fg=COLOURS[check.status])
        click.echo(f"{status}{check.subject:10}{printable(check.finding)}")
        for line in check.quoted:
            click.echo(f"{INDENT}| {printable(line.expandtabs())}")
        if check.remedy:
            click.echo(f"{INDENT}{printable(check.remedy)}")
    click.echo(f"\n{problems} problem{'s' * (problems > 1)} found." if problems else "\nReady to trace.")
    sys.exit(bool(problems))
