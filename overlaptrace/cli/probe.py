"""overlaptrace probe"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from overlaptrace.cli._signals import exiting_on_signals
from overlaptrace.errors import OverlaptraceError
from overlaptrace.probe.ranks import catalog
from overlaptrace.units import parse_bytes, parse_timeout

if TYPE_CHECKING:
    from overlaptrace.probe.results import Probe

_SMALLEST_BYTES, _LARGEST_BYTES = 2**10, 2**30
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--json", "form", flag_value=".json", help="Print JSON.")
@click.option("--markdown", "form", flag_value=".md", help="Print Markdown for a bug report.")
@click.option("--exports", "form", flag_value=".sh", help="Print the support matrix as shell exports.")
@click.option("-o", "--output", multiple=True, type=_FILE, help="Also write a .json, .html, .md or .sh file.")
@click.option("--load", type=_FILE, help="Show a saved .json instead of running.")
@click.option("--only", type=click.Choice(["progress", "support"]), help="Run one half of the probe.")
@click.option("--operations", metavar="NAME,...", help="Such as isend,iallreduce.  [default: all]")
@click.option("--memory", metavar="KIND,...", help=f"Of {', '.join(catalog.MEMORY_KINDS)}.  [default: all]")
@click.option(
    "--gpu", type=click.Choice(catalog.GPU_VENDORS), help="Whose memory.  [default: the first with a GPU]"
)
@click.option("--sizes", metavar="SIZE,...", help="For the progress cells.  [default: 256KiB,1MiB,8MiB]")
@click.option(
    "--try", "tries", multiple=True, metavar="NAME=VALUE,...", help="Rank each value of a variable."
)
@click.option("--try-known", is_flag=True, help="Rank the built-in settings for this MPI.")
@click.option("--repeats", type=click.IntRange(min=1), help="Runs of each setting.  [default: 3]")
@click.option("--timeout", metavar="TIME", help="Silence that counts as a hang.  [default: 10s]")
@click.option("--start-timeout", metavar="TIME", help="Time for a job to start.  [default: 60s]")
@click.option(
    "--python", metavar="PATH", help="The ranks' Python, with mpi4py and NumPy.  [default: this one]"
)
@click.argument("launcher", nargs=-1, type=click.UNPROCESSED)
def command(
    form: str | None, output: tuple[Path, ...], load: Path | None, launcher: tuple[str, ...], **options: Any
) -> None:
    """Measure what this MPI really does.

    Does Test block, does Start begin the transfer, how much can be hidden, and which operations work on
    which memory? For example:

    \b
        overlaptrace probe -- mpiexec -n 2
    """
    from overlaptrace.probe import results
    from overlaptrace.probe.output import files as probe_files
    from overlaptrace.probe.output import terminal as probe_terminal

    if load and (launcher or any(options.values())):
        raise click.UsageError("--load shows a saved probe, so it takes no launcher and no options for a run")
    if not load and not launcher:
        raise click.UsageError("give a launcher, as in `overlaptrace probe -- mpiexec -n 2`")
    for path in output:
        probe_files.check_writable(path)
    probe = results.load(load) if load else _run(launcher, options)
    try:
        for path in output:
            probe_files.write(probe, path)
    finally:
        if form:
            click.echo(probe_files.FORMS[form](probe), nl=False)
        else:
            probe_terminal.print_probe(probe)


def _run(launcher: tuple[str, ...], options: dict[str, Any]) -> "Probe":
    from overlaptrace.probe import job, run, settings, survey
    from overlaptrace.probe.output.terminal import ProgressBar

    tries = [setting for text in options["tries"] for setting in settings.parse_try(text)]
    if options["only"] == "support" and (tries or options["try_known"]):
        raise click.UsageError("settings are ranked by their timings, which --only support leaves out")
    selection = survey.Selection(
        operations=_chosen(options["operations"], catalog.OPERATIONS, "operation"),
        memory=_chosen(options["memory"], catalog.MEMORY_KINDS, "memory kind"),
        sizes=_sizes(options["sizes"]) if options["sizes"] else survey.DEFAULT_SIZES,
        support=options["only"] != "progress",
        progress=options["only"] != "support",
    )
    timeouts: dict[str, Any] = {
        name: parse_timeout(options[name], 1) for name in ("timeout", "start_timeout") if options[name]
    }
    environment = {catalog.GPU_VARIABLE: options["gpu"]} if options["gpu"] else {}
    launch = job.Launch(launcher, options["python"] or sys.executable, environment, **timeouts)
    with exiting_on_signals(), ProgressBar() as bar:
        return run.run_probe(
            launch,
            selection,
            bar,
            tries=tries,
            try_known=options["try_known"],
            repeats=options["repeats"] or 3,
            options=_as_typed(options),
        )


def _chosen(text: str | None, known: tuple[str, ...], what: str) -> tuple[str, ...]:
    names = {name.strip().lower() for name in text.split(",")} if text else set(known)
    if unknown := sorted(names - set(known)):
        raise OverlaptraceError(f"no {what} is called {unknown[0]!r}; choose from {', '.join(known)}")
    return tuple(name for name in known if name in names)


def _sizes(text: str) -> tuple[int, ...]:
    sizes = sorted({parse_bytes(size) for size in text.split(",")})
    if sizes[0] < _SMALLEST_BYTES or sizes[-1] > _LARGEST_BYTES:
        raise OverlaptraceError(f"cannot probe --sizes {text}: each must be from 1KiB to 1GiB")
    return tuple(sizes)


def _as_typed(options: dict[str, Any]) -> list[str]:
    """The options that shape the run, for the command that reproduces it."""
    words = []
    for parameter in command.params:
        if value := options.get(parameter.name or ""):
            for one in value if isinstance(value, tuple) else [value]:
                words += [parameter.opts[0]] if one is True else [parameter.opts[0], str(one)]
    return words
