"""A check as Markdown, for a pull request or a job's summary page."""

import re

from overlaptrace.check.results import PASSED, Check
from overlaptrace.render.check_text import details, summary
from overlaptrace.units import printable

# An underscore inside a word is not emphasis, and MPI's names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def table(rows: list[list[str]]) -> str:
    """The first row is the header. Cells are Markdown already."""
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def markdown(check: Check) -> str:
    rows = [["Result", "Rule", "Figure"]]
    sections = []
    for outcome in check.outcomes:
        status = outcome.status if outcome.status == PASSED else f"**{outcome.status}**"
        rows.append([status, escaped(outcome.rule), escaped(outcome.figure)])
        if lines := details(check, outcome):
            sections.append(f"#### {escaped(outcome.rule)}")
            sections.append("\n".join(f"- **{heading}:** {escaped(text)}" for heading, text in lines))
    parts = [f"### {escaped(summary(check))}", f"Trace: {escaped(str(check.folder))}", table(rows), *sections]
    return "\n\n".join(parts) + "\n"
