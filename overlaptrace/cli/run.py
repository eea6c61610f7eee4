"""overlaptrace run"""

import os
import sys
import time
from pathlib import Path

import click

from overlaptrace.cli import print_error
from overlaptrace.cli._reading import working
from overlaptrace.errors import OverlaptraceError
from overlaptrace.outputs import write_text
from overlaptrace.record import folder as trace_folder
from overlaptrace.record.job import become_rank, default_folder, run_around
from overlaptrace.record.launchers import rank_context
from overlaptrace.record.settings import DEFAULT_MAX_BYTES, SAMPLING_MODES, WATCH_MODES, Settings
from overlaptrace.units import format_bytes, parse_bytes, parse_seconds, printable

# Launchers end all ranks when the first one fails, so the others give rank 0 time to say why.
GRACE_FOR_RANK_0_SECONDS = 3


def report_and_draw(folder: Path, to_stderr: bool = True) -> None:
    """Prints the verdict, and writes the timeline into the trace folder."""
    with working() as workers:
        from overlaptrace.analysis import open_run
        from overlaptrace.predict import report_of
        from overlaptrace.render.terminal import print_report
        from overlaptrace.render.timeline import RunTimeline

        timeline = RunTimeline.of(run := open_run(folder, workers=workers))
        report = report_of(run, *timeline.talliers)
    # The verdict comes first, so that it stands even if the page cannot be written.
    print_report(report.summary, stderr=to_stderr, outlook=report.outlook)
    write_text(page := trace_folder.TIMELINE.path_in(folder), timeline.render(report))
    click.echo(f"Timeline: {printable(str(page))}", err=to_stderr)


def _report_after_job(folder: Path, code: int) -> None:
    if not trace_folder.was_run_into(folder) and not os.access(folder, os.W_OK):
        return  # the recorder has said so
    try:
        if code and not trace_folder.rank_files(folder):
            raise OverlaptraceError(
                f"the job exited with code {code} before it started MPI; no MPI calls seen"
            )
        report_and_draw(folder)
    except (OverlaptraceError, OSError) as error:
        print_error(error)
    except Exception as error:  # whatever happens here, the exit code is the job's
        print_error(OverlaptraceError(f"the report failed ({error!r}); the trace is in {folder}"))


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "-o", "--output", type=Path, metavar="DIR", help="Where to put the trace.  [default: overlaptrace-…]"
)
@click.option(
    "--watch",
    type=click.Choice(WATCH_MODES, case_sensitive=False),
    help="How to see bytes land: read a few words of each large receive, mark them first, or neither.  "
    "[default: read; off with --experiment]",
)
@click.option("--watch-every", metavar="TIME", help="Also look this often, from a thread: 100us, say.")
@click.option("--calibrate", is_flag=True, help="Time the links and clocks, in up to 2 s. Trace every rank.")
@click.option(
    "--experiment",
    is_flag=True,
    help="Measure what overlap saves, by holding every other block of steps. It slows those steps.",
)
@click.option(
    "--sampling",
    type=click.Choice(SAMPLING_MODES, case_sensitive=False),
    default="auto",
    show_default=True,
    help="Have the kernel sample each thread. auto does not ask it under a seccomp filter.",
)
@click.option("--python-stacks", is_flag=True, help="Sample Python stacks with pyinstrument.")
@click.option(
    "--max-size",
    metavar="SIZE",
    default=format_bytes(DEFAULT_MAX_BYTES),
    show_default=True,
    help="Room for each rank. A longer run keeps its start, its latest steps and exact totals.",
)
@click.option("--force", is_flag=True, help="Replace a trace in DIR, once the job has started MPI.")
@click.option("--no-report", is_flag=True, help="Print no verdict and write no timeline.")
@click.argument("job", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    output: Path | None,
    watch: str | None,
    watch_every: str | None,
    calibrate: bool,
    experiment: bool,
    sampling: str,
    python_stacks: bool,
    max_size: str,
    force: bool,
    no_report: bool,
    job: tuple[str, ...],
) -> None:
    """Trace an MPI job, and say whether its communication overlaps.

    \b
    overlaptrace run -- mpiexec -n 4 ./app            around the launcher
    mpiexec -n 4 overlaptrace run -o DIR -- ./app     or inside it

    The exit code is the job's.
    """
    context = rank_context(job)
    # Looks would slow only an experiment's steps as written.
    watch = watch or ("off" if experiment and not watch_every else "read")
    folder = output or default_folder(context)
    try:
        interval = None if watch_every is None else parse_seconds(watch_every)
        settings = Settings(
            watch, interval, calibrate, python_stacks, parse_bytes(max_size), sampling, experiment
        )
        if context:
            if context.rank == 0 and not output:
                click.echo(f"overlaptrace: tracing into {folder}", err=True)
            become_rank(job, folder, settings, force, context)
    except OverlaptraceError as error:
        if not context or context.rank == 0:
            raise
        time.sleep(GRACE_FOR_RANK_0_SECONDS)
        sys.exit(error.exit_code)
    code, kept_older_trace = run_around(job, folder, settings, force)
    if kept_older_trace:
        print_error(OverlaptraceError(f"no MPI calls seen; {folder} still holds the earlier trace"))
    elif not no_report:
        _report_after_job(folder, code)
    sys.exit(code)
