"""Makes sure that a check that did not pass has a timeline to point to."""

import dataclasses
from pathlib import Path

from overlaptrace.analysis import Run, Summary
from overlaptrace.check.excerpt import excerpt
from overlaptrace.check.results import PASSED, Check
from overlaptrace.diff.reading import Reading
from overlaptrace.predict import Outlook
from overlaptrace.predict.report import report_from
from overlaptrace.record.folder import SELECTION_TIMELINE, TIMELINE


def write_findings(run: Run, summary: Summary, path: Path, outlook: Outlook | None = None) -> None:
    """A timeline that has the worst instance of each."""
    from overlaptrace.render.timeline import write_timeline  # plotly is slow to import

    shown = excerpt(run, summary, [finding.end_ns for finding in summary.findings])
    write_timeline(shown.analysis, path, start_ns=shown.start_ns, end_ns=shown.end_ns, outlook=outlook)


def with_timeline(check: Check, reading: Reading) -> Check:
    if check.status == PASSED:
        return check
    # Links number the findings as `run` and `view` do.
    report = report_from(reading.run, reading.summary, reading.tables)
    check = dataclasses.replace(check, findings=report.summary.findings)
    # The run's own page numbers the findings of the whole run.
    path = (SELECTION_TIMELINE if check.selection else TIMELINE).path_in(check.folder)
    if check.selection or not path.exists():
        try:
            write_findings(report.run, report.summary, path, report.outlook)
        except OSError as error:
            warning = (
                f"{path} cannot be written ({error.strerror}); use `overlaptrace view DIR -o FILE.html`."
            )
            *others, last = check.outcomes
            last = dataclasses.replace(last, warnings=(*last.warnings, warning))
            return dataclasses.replace(check, outcomes=(*others, last))
    return dataclasses.replace(check, timeline=path)
