"""Applies rules to a run."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from overlaptrace.analysis.selection import EmptySelection
from overlaptrace.check import limits
from overlaptrace.check.regression import against_baseline
from overlaptrace.check.results import INCONCLUSIVE, Check, Outcome
from overlaptrace.check.rules import Baseline, Forbid, MaxExposed, MinHidden, Rule
from overlaptrace.check.scope import NoMatchError, Scopes
from overlaptrace.diff.profile import Profile
from overlaptrace.diff.reading import Reading
from overlaptrace.diff.sides import read_side
from overlaptrace.trace.selection import Selection

Limit = MinHidden | MaxExposed | Forbid


def _limit(rule: Limit, scopes: Scopes) -> Outcome:
    try:
        scoped = scopes[rule.scope]
    except NoMatchError as error:
        return Outcome(str(rule), INCONCLUSIVE, f"The rule matches nothing: {error}")
    if not isinstance(rule, Forbid) and not scoped.counts["count"]:
        return Outcome(str(rule), INCONCLUSIVE, "The rule matches nothing: there are only file operations.")
    if isinstance(rule, MinHidden):
        return limits.min_hidden(rule, scopes.reading, scoped)
    if isinstance(rule, MaxExposed):
        return limits.max_exposed(rule, scopes.reading, scoped)
    return limits.forbid(rule, scopes.reading, scoped)


def _latest(reading: Reading) -> tuple[Reading, tuple[str, ...]]:
    """The start of a long run is mostly set-up, and would weigh far more in what is kept than it did."""
    trace = reading.trace
    if trace.selection or not trace.left_out:
        return reading, ()
    resumed_ns = int(trace.ranks["start_ns"].max()) + trace.left_out.end_ns
    with contextlib.suppress(EmptySelection):
        latest = Reading(
            reading.folder, Selection(start_ns=resumed_ns, job=reading.selection.job), reading.workers
        )
        return latest, (f"The run outgrew --max-size, so this is of {latest.trace.selection}.",)
    return reading, ("The run outgrew --max-size, so this is of its start.",)


def _limits(rules: Sequence[Limit], reading: Reading) -> dict[Rule, list[Outcome]]:
    if not rules:
        return {}
    latest, warnings = _latest(reading)
    scopes = Scopes(latest, [rule.scope for rule in rules])
    outcomes = {rule: _limit(rule, scopes) for rule in rules}
    return {rule: [replace(own, warnings=(*own.warnings, *warnings))] for rule, own in outcomes.items()}


def _baseline(rule: Baseline, before: Profile, reading: Reading) -> list[Outcome]:
    """The run is compared in the job and the part that the baseline remembers."""
    trace = reading.trace
    job = (reading.selection.job or before.selection.job) if trace.jobs else None
    if before.selection != reading.selection or job not in (None, trace.job):
        try:
            reading = Reading(reading.folder, replace(before.selection, job=job), reading.workers)
            reason = reading.unfit
        except EmptySelection as error:
            reason = f"{error}".removesuffix(".") + "."
        if reason:
            return [Outcome(f"{rule}, of {before.selection}", INCONCLUSIVE, f"No verdict: {reason}")]
    return against_baseline(rule, before, reading)


def judge(reading: Reading, rules: Sequence[Rule]) -> Check:
    baselines = {
        rule: read_side([rule.path], reading.selection, reading.workers).profile
        for rule in rules
        if isinstance(rule, Baseline)
    }
    if reason := reading.unfit:
        outcomes = tuple(Outcome(str(rule), INCONCLUSIVE, f"No verdict: {reason}") for rule in rules)
        return Check(reading.folder, outcomes, (), selection=reading.trace.selection)
    found = _limits([rule for rule in rules if not isinstance(rule, Baseline)], reading)
    found |= {rule: _baseline(rule, before, reading) for rule, before in baselines.items()}
    outcomes = tuple(outcome for rule in dict.fromkeys(rules) for outcome in found[rule])
    return Check(reading.folder, outcomes, reading.summary.findings, selection=reading.trace.selection)
