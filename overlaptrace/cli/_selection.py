"""The options that select a part of a run, which every command that reads a trace takes."""

import functools
import re
from collections.abc import Callable
from typing import Any

import click

from overlaptrace.errors import OverlaptraceError
from overlaptrace.units import parse_seconds
from overlaptrace.workers.machine import prepare_process

Command = Callable[..., Any]
_STEPS = re.compile(r"\s*(\d{1,18})?\s*(?:(:)\s*(\d{1,18})?\s*)?")


def _parse_ns(text: str | None) -> int | None:
    if text is None:
        return None
    return 0 if text.strip() == "0" else round(parse_seconds(text) * 1e9)


def _parse_steps(text: str | None) -> tuple[int | None, int | None]:
    if text is None:
        return None, None
    found = _STEPS.fullmatch(text)
    if not found or not text.strip():
        raise OverlaptraceError(f"cannot read {text!r}: expected steps such as 3:10, 5: or 7")
    last = found[3] if found[2] else found[1]
    return int(found[1] or 1), int(last) if last else None


def _one_region(names: tuple[str, ...]) -> str | None:
    if len(names) > 1:
        raise click.BadParameter("it is given twice; name one region", param_hint="--region")
    if names and not names[0].strip():
        raise OverlaptraceError("the region's name is empty")
    return names[0] if names else None


def selection_options(start_flag: str = "--from", end_flag: str = "--to") -> Callable[[Command], Command]:
    """Gives a command the argument `selection`."""
    options = (
        click.option(
            start_flag, "start", metavar="TIME", help="Only from this time on the ruler, such as 1.5s."
        ),
        click.option(end_flag, "end", metavar="TIME", help="Only up to this time."),
        click.option("--steps", metavar="FIRST:LAST", help="Only these steps, from 1: 3:10, 5: or 7."),
        click.option("--region", metavar="NAME", multiple=True, help="Only this marked region."),
        click.option(
            "--job",
            type=click.IntRange(1),
            metavar="N",
            help="Of several launches in the folder, this one.  [default: the longest]",
        ),
    )

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def selecting(
            start: str | None,
            end: str | None,
            steps: str | None,
            region: tuple[str, ...],
            job: int | None,
            **others: Any,
        ) -> Any:
            prepare_process()
            from overlaptrace.trace.selection import Selection

            selection = Selection(
                _parse_ns(start), _parse_ns(end), *_parse_steps(steps), _one_region(region), job
            )
            return command(selection=selection, **others)

        return functools.reduce(lambda decorated, option: option(decorated), reversed(options), selecting)

    return decorate
