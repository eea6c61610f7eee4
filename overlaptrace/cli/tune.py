"""overlaptrace tune"""

import contextlib
import json
import signal
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from overlaptrace.cli._reading import working
from overlaptrace.cli._signals import exiting_on_signals
from overlaptrace.errors import Inconclusive, LaunchError
from overlaptrace.mpi_settings import Setting, assignment
from overlaptrace.record.folder import rank_files
from overlaptrace.record.launchers import rank_context
from overlaptrace.tune.runs import Job, Outcome
from overlaptrace.units import counted, format_seconds, parse_timeout, printable
from overlaptrace.workers.machine import release_memory

if TYPE_CHECKING:
    from overlaptrace.analysis import Summary
    from overlaptrace.tune.trials import Tuning


def _say(*lines: str) -> None:
    click.echo("\n".join(map(printable, lines)), err=True)


def _diagnose(job: Job, output: Path | None, timeout: float | None) -> tuple["Summary", Outcome]:
    from overlaptrace.analysis import open_run
    from overlaptrace.predict import report_of
    from overlaptrace.tune.output import last_lines

    with contextlib.ExitStack() as stack:
        try:
            # Not in TMPDIR, which the other hosts of an allocation seldom share.
            folder = output or Path(
                stack.enter_context(tempfile.TemporaryDirectory("", "overlaptrace-tune-", "."))
            )
        except OSError as error:
            raise LaunchError(
                f"cannot trace into this folder ({error.strerror}); name another with -o"
            ) from error
        if (traced := job.trace(folder, timeout)).failure:
            raise LaunchError("\n".join([f"the job itself failed ({traced.failure})", *last_lines(traced)]))
        if not rank_files(folder):
            raise LaunchError(
                "the job made no MPI calls; `overlaptrace doctor` checks whether it can be traced"
            )
        with working() as workers:
            return report_of(open_run(folder, workers=workers)).summary, traced


def _measure(job: Job, tuning: "Tuning", traced: Outcome, timeout: float | None) -> int:
    """Returns the exit code of an interrupt, or 0."""
    from overlaptrace.tune.output import last_lines, name_of

    try:
        for number, (trial, outcome) in enumerate(tuning.run(job.run, traced.seconds, timeout), start=1):
            result = f"failed ({outcome.failure})" if outcome.failure else format_seconds(outcome.seconds)
            _say(f"[{number}/{tuning.most_runs}] {name_of(trial)}: {result}", *last_lines(outcome))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except SystemExit as ending:
        return int(ending.code or 0)
    return 0


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--try", "tries", multiple=True, metavar="NAME=VALUE", help="Also try this variable.")
@click.option(
    "--repeats", type=click.IntRange(2, 1000), default=5, show_default=True, help="Runs of each setting."
)
@click.option(
    "--timeout", metavar="TIME", help="End a run after this long.  [default: 5 times the plain job]"
)
@click.option("-o", "--output", type=Path, metavar="DIR", help="Keep the trace there.")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    as_json: bool,
    tries: tuple[str, ...],
    repeats: int,
    timeout: str | None,
    output: Path | None,
    words: tuple[str, ...],
) -> None:
    """Try the MPI settings that a job's findings suggest, and measure each.

    \b
        overlaptrace tune -- mpiexec -n 4 ./app

    It runs the job many times, so give it a short input.
    """
    own = [Setting(dict([pair]), "--try") for pair in dict.fromkeys(map(assignment, tries))]
    limit = None if timeout is None else parse_timeout(timeout, 0.001)
    if rank_context(words):
        raise LaunchError(
            "tune starts the job itself, so put it before the launcher: tune -- mpiexec -n 4 ./app"
        )
    if output and output.is_dir() and any(output.iterdir()):
        raise LaunchError(f"{output} is not empty; choose another folder with -o")
    job = Job(words)

    from overlaptrace.tune import output as printed
    from overlaptrace.tune.suggestions import MOST_SUGGESTIONS, suggestions
    from overlaptrace.tune.trials import Tuning

    most = len(own) + MOST_SUGGESTIONS
    _say(
        f"This runs the job at most {1 + repeats * (most + 1):,} times: once traced, and then in "
        f"{repeats} rounds, as it is and with up to {most} settings."
    )
    with exiting_on_signals():
        summary, traced = _diagnose(job, output, limit)
        kinds = dict.fromkeys(finding.kind for finding in summary.findings if not finding.follows)
        _say(
            f"The traced run took {format_seconds(traced.seconds)}. Findings: {', '.join(kinds) or 'none'}.",
            *summary.trace.gaps,
        )
        suggested = [
            new for new in suggestions(summary, words) if all(new.variables != old.variables for old in own)
        ]
        tuning = Tuning([*suggested, *own], repeats)
        if tuning.trials:
            length = format_seconds(tuning.most_runs * traced.seconds)
            _say(
                f"{counted(tuning.most_runs, 'more run')} will take about {length}, for:",
                *(f"    {printed.name_of(trial)} ({trial.setting.purpose})" for trial in tuning.trials),
            )
        release_memory()  # what the analysis took is the job's again
        code = _measure(job, tuning, traced, limit)
    if as_json:
        click.echo(json.dumps(printed.as_json(tuning, words, bool(code)), indent=2))
    else:
        click.echo(printed.as_text(tuning, words, bool(code)))
    if tuning.plain_job_fails:
        raise Inconclusive("the job failed twice with no setting changed, so tuning stopped early")
    sys.exit(code)
