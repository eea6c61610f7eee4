"""From the profiles of single runs to what may be expected of another run like them."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import fmean, median
from typing import TypeVar

from overlaptrace.compare.profile import TOTALS, Habits, Profile, Site
from overlaptrace.compare.statistics import ZERO, Measure, over_runs

Item = TypeVar("Item")


def _alike(runs: Iterable[Iterable[Item]], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for items in runs:
        for item in items:
            groups[key(item)].append(item)
    return list(groups.values())


def _habits(seen: list[Habits]) -> Habits:
    answers = {habits.test_blocks for habits in seen} - {None}
    return Habits(
        window_seconds=median(habits.window_seconds for habits in seen),
        polled=median(habits.polled for habits in seen),
        inter_node=any(habits.inter_node for habits in seen),
        test_blocks=answers.pop() if len(answers) == 1 else None,
    )


def merge(runs: Sequence[Profile]) -> Profile:
    """Lists come out in order of name and line, not of cost, so that a new baseline differs little."""

    def total(measures: list[Measure]) -> Measure:
        return over_runs(measures + [ZERO] * (len(runs) - len(measures)))

    def mean(name: str) -> float:
        return fmean(getattr(run, name) for run in runs)

    def bound(name: str) -> float | None:
        return None if any(getattr(run, name) is None for run in runs) else mean(name)

    def site(seen: list[Site]) -> Site:
        if not (habits := [one.habits for one in seen if one.habits]):
            return seen[0]
        exposed = total([one.exposed for one in seen if one.exposed])
        return dataclasses.replace(seen[0], exposed=exposed, habits=_habits(habits))

    findings = [
        dataclasses.replace(seen[0], seconds=total([cost.seconds for cost in seen]))
        for seen in _alike((run.findings for run in runs), lambda cost: (cost.kind, cost.site))
    ]
    collectives = [
        dataclasses.replace(
            seen[0],
            calls=sum(one.calls for one in seen) / len(runs),
            per_call=over_runs([one.per_call for one in seen]),
        )
        for seen in _alike(
            (run.collectives for run in runs), lambda one: (one.function, one.bytes, one.ranks)
        )
    ]
    sites = map(site, _alike((run.sites for run in runs), lambda one: one.label))
    return Profile(
        setup=runs[0].setup,
        runs=len(runs),
        compute_seconds=mean("compute_seconds"),
        imbalance_seconds=mean("imbalance_seconds"),
        operations=mean("operations"),
        bytes=mean("bytes"),
        starved_seconds=mean("starved_seconds"),
        hidden_low=bound("hidden_low"),
        hidden_high=bound("hidden_high"),
        totals={name: total([run.totals[name] for run in runs]) for name in TOTALS},
        findings=sorted(findings, key=lambda cost: (cost.kind, cost.site)),
        sites=sorted(sites, key=lambda one: (one.file, one.line, one.label)),
        regions={
            name: total([run.regions[name] for run in runs if name in run.regions])
            for name in sorted({name for run in runs for name in run.regions})
        },
        collectives=sorted(collectives, key=lambda one: (one.function, one.bytes, one.ranks)),
    )
