"""Gains, the critical path and the efficiencies, as words and as JSON, for `report` and `predict` alike."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from overlaptrace.analysis.results import Summary
from overlaptrace.analysis.thresholds import SMALLEST_FINDING
from overlaptrace.predict import Gain, Outlook
from overlaptrace.units import format_ranks, format_seconds

# A spare core is mentioned if it adds this share of the run to the gain.
NOTABLE_SHARE = 0.01
LONGEST_NAME = 60
_BEFORE_SITE = {
    "compute": "compute before",
    "idle": "sleep before",
    "kernel": "kernel",
    "gpu-launch": "gpu-launch of",
    "gpu-copy": "gpu-copy",
}


def _bound(gain: Gain) -> str:
    return "up to" if gain.is_ceiling else "at least"


def short_gain(gain: Gain) -> str:
    text = f"{_bound(gain)} {gain.share:.0%}" if round(gain.share, 2) else "under 1%"
    if needs_spare_core(gain):  # the remedies for a copy on the rank's own core take it off that core
        return f"{_bound(gain)} {gain.spare_core_share:.0%} with the copies off the rank's core, else {text}"
    return text


def needs_spare_core(gain: Gain) -> bool:
    return gain.spare_core_share is not None and gain.spare_core_share - gain.share >= NOTABLE_SHARE


def gain_text(gain: Gain) -> str:
    """A sentence."""
    if not round(gain.share, 2):
        text = f"The run would gain under 1% if {gain.assumes}"
    else:
        sooner = f"{_bound(gain)} {format_seconds(gain.seconds)} ({gain.share:.0%}) sooner"
        text = f"The run would end {sooner} if {gain.assumes}"
    if needs_spare_core(gain):
        text += f"; {gain.spare_core_share:.0%} with a spare core for the copies"
    return f"{text}."


def outlook_rows(outlook: Outlook, most_lines: int | None) -> Iterator[tuple[str, str]]:
    """(heading, text) for a grid."""
    if ratios := outlook.efficiency:
        yield (
            "Efficiency",
            f"{ratios.parallel:.0%} = load balance {ratios.load_balance:.0%} x serialisation "
            f"{ratios.serialisation:.0%} x transfer {ratios.transfer:.0%}",
        )
    if outlook.critical_path:
        lines = outlook.critical_path.lines
        for number, line in enumerate(lines[lines["share"] >= 0.005][:most_lines].itertuples()):
            what = f"{_BEFORE_SITE.get(line.cause, f'{line.cause} at')} {line.site[:LONGEST_NAME]}"
            text = (
                f"{line.share:.0%} {what} ({format_seconds(line.seconds)}, {format_ranks(list(line.ranks))})"
            )
            yield "Critical path" * (number == 0), text


def gain_json(gain: Gain | None) -> dict[str, Any]:
    """The keys that it adds to a finding."""
    return {
        "gain_seconds": gain and gain.seconds,
        "gain_share": gain and gain.share,
        "gain_spare_core_seconds": gain and gain.spare_core_seconds,
        "gain_assumes": gain and gain.assumes,
    }


def outlook_json(outlook: Outlook) -> dict[str, Any]:
    lines = outlook.critical_path.lines.to_dict("records") if outlook.critical_path else None
    return {
        "efficiency": outlook.efficiency and dataclasses.asdict(outlook.efficiency),
        "critical_path": lines and [line | {"ranks": list(line["ranks"])} for line in lines],
    }


def root_cause_texts(summary: Summary, everything: bool = False) -> list[str]:
    """Of them all, or of the largest if it costs as much as a finding."""
    causes = summary.root_causes
    if not everything:
        # A finding that the waiting follows from says more than the work before a line does.
        explained = sum(finding.seconds for finding in summary.findings if finding.follows)
        causes = causes[causes["seconds"] > 2 * explained]
        causes = causes[causes["seconds"] >= SMALLEST_FINDING * summary.run_seconds][:1]
    return [
        f"{format_seconds(seconds)} of waiting began with the time before {site[:LONGEST_NAME]} "
        f"on {format_ranks(list(ranks))}"
        for site, ranks, seconds in causes[["site", "ranks", "seconds"]].itertuples(index=False)
    ]
