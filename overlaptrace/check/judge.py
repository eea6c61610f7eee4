"""Applies rules to a run."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from overlaptrace.analysis import Analysis, analyse
from overlaptrace.analysis.selection import EmptySelection, select
from overlaptrace.check import limits
from overlaptrace.check.regression import against_baseline
from overlaptrace.check.results import INCONCLUSIVE, Check, Outcome
from overlaptrace.check.rules import Baseline, Forbid, MaxExposed, MinHidden, Rule
from overlaptrace.check.scope import NoMatchError, in_scope
from overlaptrace.diff.operations import Operations, unfit
from overlaptrace.diff.profile import Profile
from overlaptrace.diff.sides import read_side
from overlaptrace.read import load
from overlaptrace.trace.selection import WHOLE_RUN, Selection


def _limit(rule: MinHidden | MaxExposed | Forbid, operations: Operations) -> Outcome:
    try:
        scoped = in_scope(operations, rule.scope)
    except NoMatchError as error:
        return Outcome(str(rule), INCONCLUSIVE, f"The rule matches nothing: {error}")
    if not isinstance(rule, Forbid) and not scoped.rows.any():
        return Outcome(str(rule), INCONCLUSIVE, "The rule matches nothing: there are only file operations.")
    if isinstance(rule, MinHidden):
        return limits.min_hidden(rule, operations, scoped)
    if isinstance(rule, MaxExposed):
        return limits.max_exposed(rule, operations, scoped)
    return limits.forbid(rule, operations, scoped)


def _latest(analysis: Analysis) -> tuple[Analysis, tuple[str, ...]]:
    """The start of a long run is mostly set-up, and would weigh far more in what is kept than it did."""
    trace = analysis.trace
    if trace.selection or not trace.left_out:
        return analysis, ()
    resumed_ns = int(trace.ranks["start_ns"].max()) + trace.left_out.end_ns
    with contextlib.suppress(EmptySelection):
        latest = analyse(select(trace, Selection(start_ns=resumed_ns)))
        return latest, (f"The run outgrew --max-size, so this is of {latest.trace.selection}.",)
    return analysis, ("The run outgrew --max-size, so this is of its start.",)


def _baseline(
    rule: Baseline, before: Profile, analysis: Analysis, selection: Selection, folder: Path
) -> list[Outcome]:
    """The run is compared in the job and the part that the baseline remembers."""
    trace, job = analysis.trace, selection.job or before.selection.job
    if trace.jobs and job not in (None, trace.job):
        trace = load(folder, job=job)
    if before.selection != selection or trace is not analysis.trace:
        try:
            analysis = analyse(select(trace, before.selection))
            reason = unfit(analysis)
        except EmptySelection as error:
            reason = f"{error}".removesuffix(".") + "."
        if reason:
            return [Outcome(f"{rule}, of {before.selection}", INCONCLUSIVE, f"No verdict: {reason}")]
    return against_baseline(rule, before, analysis)


def judge(analysis: Analysis, rules: Sequence[Rule], folder: Path, selection: Selection = WHOLE_RUN) -> Check:
    """`folder` is where the analysed trace lies, and `selection` the part of it that the analysis covers."""
    baselines = {
        rule: read_side([rule.path], selection).profile for rule in rules if isinstance(rule, Baseline)
    }
    if reason := unfit(analysis):
        outcomes = [Outcome(str(rule), INCONCLUSIVE, f"No verdict: {reason}") for rule in rules]
        return Check(folder, tuple(outcomes), (), selection=analysis.trace.selection)
    latest, warnings = _latest(analysis)
    operations = Operations(latest)
    outcomes = []
    for rule in dict.fromkeys(rules):
        if isinstance(rule, Baseline):
            outcomes += _baseline(rule, baselines[rule], analysis, selection, folder)
        else:
            outcome = _limit(rule, operations)
            outcomes.append(replace(outcome, warnings=(*outcome.warnings, *warnings)))
    return Check(folder, tuple(outcomes), analysis.findings, selection=analysis.trace.selection)
