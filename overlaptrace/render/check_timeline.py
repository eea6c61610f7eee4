"""Makes sure that a check that did not pass has a timeline to point to."""

import dataclasses

from overlaptrace.analysis.results import Analysis
from overlaptrace.check.results import PASSED, Check
from overlaptrace.record.folder import TIMELINE


def with_timeline(check: Check, analysis: Analysis) -> Check:
    if check.status == PASSED:
        return check
    path = check.folder / TIMELINE
    if not path.exists():
        from overlaptrace.render.timeline import write_timeline  # plotly is slow to import

        try:
            write_timeline(analysis, path)
        except OSError as error:
            warning = (
                f"{path} cannot be written ({error.strerror}); use `overlaptrace view DIR -o FILE.html`."
            )
            *others, last = check.outcomes
            last = dataclasses.replace(last, warnings=(*last.warnings, warning))
            return dataclasses.replace(check, outcomes=(*others, last))
    return dataclasses.replace(check, timeline=path)
