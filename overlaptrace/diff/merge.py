"""From the profiles of single runs to what may be expected of another run like them."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import fmean, median
from typing import TypeVar

from overlaptrace.diff.profile import TOTALS, Habits, Profile, Site, Step
from overlaptrace.diff.statistics import ERROR_BETWEEN_RUNS, ERROR_BETWEEN_RUNS_OF_COMPUTE, ZERO, over_runs
from overlaptrace.uncertainty import Measure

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


def _step(runs: Sequence[Profile]) -> Step | None:
    steps = [run.step for run in runs if run.step]
    if len(steps) < len(runs) or not all(step.is_like(steps[0]) for step in steps):
        return None
    exposed = fmean(step.exposed_seconds for step in steps)
    share = min(exposed / fmean(step.seconds.mean for step in steps), 1)
    error_between = share * ERROR_BETWEEN_RUNS + (1 - share) * ERROR_BETWEEN_RUNS_OF_COMPUTE
    return Step(
        count=fmean(step.count for step in steps),
        operations=fmean(step.operations for step in steps),
        seconds=over_runs([step.seconds for step in steps], error_between),
        exposed_seconds=exposed,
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
        for seen in _alike((run.findings for run in runs), lambda cost: cost.name)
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
    user_sites = {one.label: one for run in runs for one in run.user_sites}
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
        findings=sorted(findings, key=lambda cost: (cost.kind, cost.site, cost.user_site or "")),
        sites=sorted(sites, key=lambda one: (one.file, one.line, one.label)),
        regions={
            name: total([run.regions[name] for run in runs if name in run.regions])
            for name in sorted({name for run in runs for name in run.regions})
        },
        collectives=sorted(collectives, key=lambda one: (one.function, one.bytes, one.ranks)),
        step=_step(runs),
        user_sites=sorted(user_sites.values(), key=lambda one: (one.file, one.line, one.label)),
        selection=runs[0].selection,
        kept_share=min(run.kept_share for run in runs),
    )
