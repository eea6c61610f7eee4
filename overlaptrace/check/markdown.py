"""A check as Markdown, for a pull request or a job's summary page."""

from overlaptrace.check.results import PASSED, Check
from overlaptrace.check.text import details, summary
from overlaptrace.render.markdown import escaped, table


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
