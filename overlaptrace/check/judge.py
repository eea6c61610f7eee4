"""Applies rules to a run."""

from collections.abc import Sequence
from pathlib import Path

from overlaptrace.analysis import Analysis, analyse
from overlaptrace.analysis.selection import EmptySelection, select
from overlaptrace.check import limits
from overlaptrace.check.regression import against_baseline
from overlaptrace.check.results import INCONCLUSIVE, Check, Outcome
from overlaptrace.check.rules import Baseline, Forbid, MaxExposed, MinHidden, Rule
from overlaptrace.check.scope import NoMatchError, in_scope
from overlaptrace.compare.operations import Operations, unfit
from overlaptrace.compare.profile import Profile
from overlaptrace.compare.sides import read_side
from overlaptrace.selection import WHOLE_RUN, Selection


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


def _baseline(rule: Baseline, before: Profile, analysis: Analysis, selection: Selection) -> list[Outcome]:
    """The run is compared in the part that the baseline remembers."""
    if before.selection != selection:
        try:
            analysis = analyse(select(analysis.trace, before.selection))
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
    operations = Operations(analysis)
    outcomes = []
    for rule in dict.fromkeys(rules):
        if isinstance(rule, Baseline):
            outcomes += _baseline(rule, baselines[rule], analysis, selection)
        else:
            outcomes.append(_limit(rule, operations))
    return Check(folder, tuple(outcomes), analysis.findings, selection=analysis.trace.selection)
