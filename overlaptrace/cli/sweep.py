"""overlaptrace sweep"""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from overlaptrace.cli import _what_if
from overlaptrace.cli._reading import working
from overlaptrace.cli._selection import selection_options
from overlaptrace.errors import Inconclusive, OverlaptraceError
from overlaptrace.outputs import write_text
from overlaptrace.units import printable

if TYPE_CHECKING:
    from overlaptrace.trace.selection import Selection


def _names(folders: tuple[Path, ...]) -> list[str]:
    """The folders' own names, or their paths where two share one."""
    if len({folder.resolve() for folder in folders}) < max(len(folders), 2):
        raise OverlaptraceError(
            "a sweep compares two or more different traces; for one, use `predict --latency`"
        )
    names = [folder.resolve().name for folder in folders]
    return names if len(set(names)) == len(names) else [str(folder) for folder in folders]


@click.command()
@click.argument("folders", metavar="DIR DIR...", nargs=-1, required=True, type=Path)
@click.option(
    "--from",
    "lowest",
    metavar="TIME",
    default="100ns",
    show_default=True,
    help="The lowest latency.",
    callback=_what_if.latency,
)
@click.option(
    "--to",
    "highest",
    metavar="TIME",
    default="10ms",
    show_default=True,
    help="The highest latency.",
    callback=_what_if.latency,
)
@click.option(
    "-o",
    "--output",
    metavar="FILE.html",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Also write the plot, as a page that opens offline.",
)
@_what_if.what_if_options
@selection_options("--from-time", "--to-time")  # --from and --to are the latencies
def command(
    folders: tuple[Path, ...],
    selection: Selection,
    lowest: float,
    highest: float,
    output: Path | None,
    progress: str,
    bandwidth: float | None,
    probe_file: Path | None,
    as_json: bool,
) -> None:
    """Find the latency from which one program beats another."""
    names = _names(folders)
    if output and not output.parent.is_dir():
        raise OverlaptraceError(f"cannot write {output}: there is no folder {output.parent}; create it first")

    with working() as workers:
        from overlaptrace.analysis import open_run
        from overlaptrace.analysis.selection import EmptySelection
        from overlaptrace.predict import Scenario, baseline_of, sweep_latency
        from overlaptrace.probe import results
        from overlaptrace.render import plain, sweep

        scenario = Scenario(progress, bits_per_second=bandwidth)
        probe = results.load(probe_file) if probe_file else None
        traces = {}
        for name, folder in zip(names, folders, strict=True):
            try:
                _, traces[name] = baseline_of(open_run(folder, selection, workers), probe)
            except (EmptySelection, Inconclusive) as error:
                raise type(error)(f"{folder}: {error}") from error
        result = sweep_latency(traces, lowest, highest, scenario)
    if output:
        write_text(output, sweep.page(result))
    if as_json:
        click.echo(json.dumps(sweep.sweep_json(result), indent=1, allow_nan=False))
        return
    assumes = [("Assumes" * (number == 0), line) for number, line in enumerate(result.assumptions)]
    plain.show(
        "\n".join(map(printable, sweep.verdicts(result))),
        plain.aligned(sweep.table(result)),
        plain.labelled([assumes]),
        f"Plot: {printable(str(output))}" if output else "For the plot, add -o sweep.html.",
    )
