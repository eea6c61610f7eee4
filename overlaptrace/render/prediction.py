"""A prediction, as text and as JSON. docs/predict.md lists the keys."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from overlaptrace.analysis.results import Finding
from overlaptrace.predict import Outlook, Prediction, Scenario
from overlaptrace.predict.prediction import LinkModel
from overlaptrace.render.outlook import gain_json, gain_text, outlook_json, outlook_rows
from overlaptrace.units import format_bandwidth, format_seconds

SCHEMA_VERSION = 1
PATH_LINES = 8
_SOURCES = {
    "calibration": "from --calibrate",
    "probe": "from the probe",
    "trace": "from the trace's own messages",
    "wire": "from how fast its bytes arrived",
    "given": "as given",
    "assumed": "assumed",
}


def scenario_text(scenario: Scenario) -> str:
    """Completes "with ..."."""
    parts = [
        "an ideal network" * scenario.ideal,
        f"{scenario.progress} progress" * (scenario.progress != "traced"),
        ""
        if scenario.latency_seconds is None
        else f"a latency of {format_seconds(scenario.latency_seconds)}",
        ""
        if scenario.bits_per_second is None
        else f"a bandwidth of {format_bandwidth(scenario.bits_per_second)}",
    ]
    return " and ".join(filter(None, parts)) or "nothing changed"


def headline(result: Prediction) -> str:
    low, high = format_seconds(result.low_seconds), format_seconds(result.high_seconds)
    within = f" ({low} to {high})" * (low != high)
    change = -result.gain_seconds / result.replayed_seconds
    verdict = (
        f": {abs(change):.0%} {'longer' if change > 0 else 'shorter'}"
        if abs(change) >= 0.005
        else ": the same"
    )
    takes = format_seconds(result.predicted_seconds) + (within + verdict) * (result.scenario != Scenario())
    return f"With {scenario_text(result.scenario)}, {result.selection or 'the run'} would take {takes}."


def _link_text(link: LinkModel) -> str:
    latency = f"latency {format_seconds(link.latency_seconds)}"
    if link.bits_per_second is None:
        return f"{link.scope}: {latency} {_SOURCES[link.latency_source]}; no limit to its rate shows"
    rate = f"{'copies at ' * (link.scope == 'intra-node')}{format_bandwidth(link.bits_per_second)}"
    if link.latency_source == link.bandwidth_source:
        return f"{link.scope}: {latency} and {rate}, {_SOURCES[link.latency_source]}"
    return (
        f"{link.scope}: {latency} {_SOURCES[link.latency_source]}; {rate} {_SOURCES[link.bandwidth_source]}"
    )


def _listed(heading: str, lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    yield from ((heading * (number == 0), line) for number, line in enumerate(lines))


def rows(result: Prediction) -> Iterator[tuple[str, str]]:
    error = result.replayed_seconds / result.measured_seconds - 1
    yield (
        "Measured",
        f"{format_seconds(result.measured_seconds)}; replayed with nothing changed, "
        f"{format_seconds(result.replayed_seconds)} ({error:+.1%})",
    )
    yield from _listed("Traced link", [_link_text(link) for link in result.traced_links])
    yield from _listed(
        "New link", [_link_text(link) for link in result.predicted_links if link not in result.traced_links]
    )
    yield from _listed("Assumes", result.assumptions)


def outlook_blocks(findings: Sequence[Finding], outlook: Outlook) -> Iterator[list[tuple[str, str]]]:
    yield list(outlook_rows(outlook, PATH_LINES))
    gains = [
        f"{finding.kind} at {finding.site} costs {format_seconds(finding.seconds)} over its ranks. "
        + (gain_text(gain) if (gain := outlook.gain(number)) else "Its gain is unknown.")
        for number, finding in enumerate(findings)
    ]
    yield [*_listed("Gains", gains), *_listed("Note", [outlook.note] * bool(outlook.note))]


def prediction_json(result: Prediction, findings: Sequence[Finding], outlook: Outlook) -> dict[str, Any]:
    return {
        "schema": SCHEMA_VERSION,
        **dataclasses.asdict(result),
        "gain_seconds": result.gain_seconds,
        **outlook_json(outlook),
        "findings": [
            {"kind": finding.kind, "site": finding.site, "seconds": finding.seconds}
            | gain_json(outlook.gain(number))
            for number, finding in enumerate(findings)
        ],
        "notes": [outlook.note] * bool(outlook.note),
    }
