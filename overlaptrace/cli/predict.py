"""overlaptrace predict"""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from overlaptrace.cli import _what_if
from overlaptrace.cli._reading import working
from overlaptrace.cli._selection import selection_options

if TYPE_CHECKING:
    from overlaptrace.trace.selection import Selection


@click.command()
@click.argument("folder", metavar="DIR", type=Path)
@click.option("--latency", metavar="TIME", callback=_what_if.latency, help="One way, such as 15us.")
@click.option("--ideal", is_flag=True, help="An ideal network: communication takes no time.")
@_what_if.what_if_options
@selection_options()
def command(
    folder: Path,
    selection: Selection,
    latency: float | None,
    ideal: bool,
    progress: str,
    bandwidth: float | None,
    probe_file: Path | None,
    as_json: bool,
) -> None:
    """Predict what a fix or another network would gain.

    With no change asked for, it gives the critical path, the efficiencies and the gain of each finding.
    """
    with working() as workers:
        from overlaptrace.analysis import Finding, open_run
        from overlaptrace.predict import Outlook, Scenario, baseline_of, by_gain, full_outlook, predict
        from overlaptrace.probe import results
        from overlaptrace.render import plain, prediction

        scenario = Scenario(progress, latency, bandwidth, ideal)
        probe = results.load(probe_file) if probe_file else None
        analysis, base = baseline_of(open_run(folder, selection, workers), probe)
        result = predict(base, scenario)
        findings: tuple[Finding, ...] = ()
        outlook = Outlook()
        if scenario == Scenario():
            analysis, outlook = by_gain(analysis, full_outlook(analysis, base))
            findings = analysis.findings
    if as_json:
        click.echo(
            json.dumps(prediction.prediction_json(result, findings, outlook), indent=1, allow_nan=False)
        )
    else:
        blocks = [*prediction.outlook_blocks(findings, outlook), list(prediction.rows(result))]
        plain.show(prediction.headline(result), plain.labelled(blocks))
