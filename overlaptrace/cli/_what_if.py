"""The options that `predict` and `sweep` share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from overlaptrace.units import parse_bandwidth, parse_seconds

_OPTIONS = (
    click.option(
        "--progress",
        type=click.Choice(("traced", "perfect", "offloaded"), case_sensitive=False),
        default="traced",
        help="perfect: messages move during compute, copied by the rank's core. offloaded: by a spare one.",
    ),
    click.option(
        "--bandwidth",
        metavar="RATE",
        callback=lambda _context, _option, text: None if text is None else parse_bandwidth(text),
        help="The link's rate each way, such as 1gbit or 12.5GB/s.",
    ),
    click.option(
        "--probe",
        "probe_file",
        metavar="FILE.json",
        type=click.Path(path_type=Path),
        help="Take the traced machine's links from a saved probe.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print everything as JSON."),
)


def what_if_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def latency(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    return 0.0 if text.strip() == "0" else parse_seconds(text)
