"""Makes sure that a check that did not pass has a timeline to point to."""

import dataclasses

from overlaptrace.analysis.results import Analysis
from overlaptrace.analysis.selection import Selected
from overlaptrace.check.results import PASSED, Check
from overlaptrace.predict import by_gain, report_outlook
from overlaptrace.record.folder import SELECTION_TIMELINE, TIMELINE


def with_timeline(check: Check, analysis: Analysis) -> Check:
    if check.status == PASSED:
        return check
    # Links number the findings as `run` and `view` do.
    analysis, outlook = by_gain(analysis, report_outlook(analysis))
    check = dataclasses.replace(check, findings=analysis.findings)
    # The run's own page numbers the findings of the whole run.
    path = (SELECTION_TIMELINE if check.selection else TIMELINE).path_in(check.folder)
    if check.selection or not path.exists():
        from overlaptrace.render.timeline import write_timeline  # plotly is slow to import

        try:
            start_ns, end_ns = Selected(analysis.trace).span
            write_timeline(analysis, path, start_ns=start_ns, end_ns=end_ns, outlook=outlook)
        except OSError as error:
            warning = (
                f"{path} cannot be written ({error.strerror}); use `overlaptrace view DIR -o FILE.html`."
            )
            *others, last = check.outcomes
            last = dataclasses.replace(last, warnings=(*last.warnings, warning))
            return dataclasses.replace(check, outcomes=(*others, last))
    return dataclasses.replace(check, timeline=path)
