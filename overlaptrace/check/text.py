"""A check as plain text and as JSON, and the wording that its other forms share."""

from collections import Counter
from typing import Any

from overlaptrace.check.results import EXIT_CODES, FAILED, INCONCLUSIVE, PASSED, Check, Outcome
from overlaptrace.diff.profile import place
from overlaptrace.units import printable

SCHEMA_VERSION = 1


def summary(check: Check) -> str:
    counts = Counter(outcome.status for outcome in check.outcomes)
    tally = ", ".join(
        f"{counts[status]} {status}" for status in (FAILED, INCONCLUSIVE, PASSED) if counts[status]
    )
    part = f" of {check.selection}" * bool(check.selection)
    return f"Overlap check{part} {check.status}: {tally}"


def details(check: Check, outcome: Outcome) -> list[tuple[str, str]]:
    """What to read after the figure, each with its heading."""
    lines = [("Line", outcome.site and place(outcome.site, outcome.user_site))]
    if cause := outcome.cause:
        lines += [("Cause", f"{cause.kind}. {cause.summary} {cause.evidence}"), ("Fix", cause.remedy)]
    lines += [("Timeline", check.link(outcome)), *(("Warning", warning) for warning in outcome.warnings)]
    return [(heading, text) for heading, text in lines if text]


def outcome_lines(check: Check, outcome: Outcome) -> list[str]:
    lines = [outcome.figure, *(f"{heading}: {text}" for heading, text in details(check, outcome))]
    return [printable(line) for line in lines]


def block(check: Check, outcome: Outcome) -> list[str]:
    status = outcome.status if outcome.status == PASSED else outcome.status.upper()
    return [
        f"{status}  {printable(outcome.rule)}",
        *(f"    {line}" for line in outcome_lines(check, outcome)),
    ]


def text(check: Check) -> str:
    lines = [line for outcome in check.outcomes for line in block(check, outcome)]
    return "\n".join([*lines, "", printable(f"{summary(check)}.")])


def as_json(check: Check) -> dict[str, Any]:
    return {
        "schema": SCHEMA_VERSION,
        "trace": str(check.folder),
        "selection": check.selection or None,
        "status": check.status,
        "exit_code": EXIT_CODES[check.status],
        "rules": [
            {
                "rule": outcome.rule,
                "status": outcome.status,
                "figure": outcome.figure,
                "site": outcome.site,
                "user_site": outcome.user_site,
                "cause": outcome.cause.kind if outcome.cause else None,
                "timeline": check.link(outcome),
                "warnings": list(outcome.warnings),
            }
            for outcome in check.outcomes
        ],
    }
