"""Puts findings in the order of what fixing them gains."""

from dataclasses import replace
from typing import TypeVar

from overlaptrace.analysis.results import Summary
from overlaptrace.predict.outlook import Outlook

SomeSummary = TypeVar("SomeSummary", bound=Summary)


def by_gain(summary: SomeSummary, outlook: Outlook) -> tuple[SomeSummary, Outlook]:
    """A group stays together, and goes by its best finding. Gains of the same whole percent go by cost.

    Where a gain is unknown, the finding's share of all ranks' time stands in for it.
    """
    if not any(outlook.gains):
        return summary, outlook
    findings = summary.findings
    percent = [
        round(100 * (gain.share if gain else finding.seconds / summary.run_seconds))
        for finding, gain in zip(findings, outlook.gains, strict=True)
    ]
    best: dict[int, int] = {}
    for finding, own in zip(findings, percent, strict=True):
        best[finding.group] = max(best.get(finding.group, 0), own)
    # The sorts are stable, and the findings come in order of cost.
    place = {group: number for number, group in enumerate(sorted(best, key=lambda group: -best[group]))}
    order = sorted(range(len(findings)), key=lambda n: (place[findings[n].group], -percent[n]))
    ordered = tuple(replace(findings[n], group=place[findings[n].group]) for n in order)
    return replace(summary, findings=ordered), replace(outlook, gains=tuple(outlook.gains[n] for n in order))
