"""Puts findings in the order of what fixing them gains, with consequences under their causes."""

from dataclasses import replace
from typing import TypeVar

from overlaptrace.analysis.findings import RULE_OF
from overlaptrace.analysis.results import Finding, Summary
from overlaptrace.predict.consequences import MOST, may_cause
from overlaptrace.predict.outlook import Outlook

SomeSummary = TypeVar("SomeSummary", bound=Summary)
# A gain is the difference of two replays, each good to about 1%. So one that shows as fewer percent may
# as well be none.
FEWEST_PERCENT = 2


def _folded(findings: tuple[Finding, ...], outlook: Outlook) -> list[Finding]:
    """A group of waiting whose first finding follows from a cause joins that one's group."""
    with_cause, joins = {finding.group for finding in findings if may_cause(finding)}, {}
    for waiting, cause, share in outlook.consequences:
        group = findings[waiting].group
        if share > MOST and group not in with_cause and (not waiting or findings[waiting - 1].group != group):
            joins[group] = findings[cause].group
    seconds = {finding.group: finding.group_seconds for finding in findings}
    for group, target in joins.items():
        seconds[target] += seconds[group]
    moved = (
        replace(own, group=joins.get(own.group, own.group), follows=own.group in joins) for own in findings
    )
    return [replace(finding, group_seconds=seconds[finding.group]) for finding in moved]


def _placed(finding: Finding, group: int, lead: Finding) -> Finding:
    if not finding.follows:
        return replace(finding, group=group)
    remedy = f"This follows from {lead.kind} at {lead.leading_site}. Mend that first."
    return replace(finding, group=group, remedy=remedy, example=None)


def by_gain(summary: SomeSummary, outlook: Outlook) -> tuple[SomeSummary, Outlook]:
    """A group stays together, and goes by its best finding. Gains of the same whole percent go by cost.

    Where a gain is unknown, the finding's share of all ranks' time stands in for it. A consequence has none.
    """
    if not any(outlook.gains):
        return summary, outlook
    findings = _folded(summary.findings, outlook)
    gains = [None if finding.follows else gain for finding, gain in zip(findings, outlook.gains, strict=True)]
    percent = [
        round(100 * (gain.share if gain else finding.seconds / summary.run_seconds))
        for finding, gain in zip(findings, gains, strict=True)
    ]
    percent = [own * (own >= FEWEST_PERCENT) for own in percent]
    # The sorts are stable, and the findings come in order of precedence.
    groups: dict[int, list[int]] = {}
    for number in sorted(range(len(findings)), key=lambda number: findings[number].follows):
        groups.setdefault(findings[number].group, []).append(number)
    for members in groups.values():
        deepest = RULE_OF[findings[members[0]].kind].weight
        weighted = {n: percent[n] * min(RULE_OF[findings[n].kind].weight, deepest) for n in members}
        members.sort(key=lambda number: (findings[number].follows, -weighted[number]))
    best = {
        group: max(percent[n] for n in members if not findings[n].follows)
        for group, members in groups.items()
    }
    order = {group: (-percent, True) for group, percent in best.items()}
    for waiting, cause, _ in outlook.consequences:
        if (group := findings[cause].group) != findings[waiting].group:
            order[group] = min(order[group], (-best[findings[waiting].group], False))
    ranked = [groups[group] for group in sorted(groups, key=order.__getitem__)]
    ordered = tuple(
        _placed(findings[n], place, findings[members[0]])
        for place, members in enumerate(ranked)
        for n in members
    )
    gains = [gains[number] for members in ranked for number in members]
    return replace(summary, findings=ordered), replace(outlook, gains=tuple(gains), consequences=())
