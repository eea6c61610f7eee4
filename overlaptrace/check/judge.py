"""Applies rules to a run."""

from collections.abc import Sequence
from pathlib import Path

from overlaptrace.analysis.results import Analysis
from overlaptrace.check import limits
from overlaptrace.check.regression import against_baseline
from overlaptrace.check.results import INCONCLUSIVE, Check, Outcome
from overlaptrace.check.rules import Baseline, Forbid, MaxExposed, MinHidden, Rule
from overlaptrace.check.scope import NoMatchError, select
from overlaptrace.compare.operations import Operations, unfit
from overlaptrace.compare.sides import read_side


def _limit(rule: MinHidden | MaxExposed | Forbid, operations: Operations) -> Outcome:
    try:
        selection = select(operations, rule.scope)
    except NoMatchError as error:
        return Outcome(str(rule), INCONCLUSIVE, f"The rule matches nothing: {error}")
    if isinstance(rule, MinHidden):
        return limits.min_hidden(rule, operations, selection)
    if isinstance(rule, MaxExposed):
        return limits.max_exposed(rule, operations, selection)
    return limits.forbid(rule, operations, selection)


def judge(analysis: Analysis, rules: Sequence[Rule], folder: Path) -> Check:
    """`folder` is where the analysed trace lies."""
    baselines = {rule: read_side([rule.path]).profile for rule in rules if isinstance(rule, Baseline)}
    if reason := unfit(analysis):
        return Check(folder, tuple(Outcome(str(r), INCONCLUSIVE, f"No verdict: {reason}") for r in rules), ())
    operations = Operations(analysis)
    outcomes = []
    for rule in dict.fromkeys(rules):
        if isinstance(rule, Baseline):
            outcomes += against_baseline(rule, baselines[rule], analysis)
        else:
            outcomes.append(_limit(rule, operations))
    return Check(folder, tuple(outcomes), analysis.findings)
