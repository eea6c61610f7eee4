"""What a check concludes: the one thing that it hands to the renderers."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from overlaptrace.analysis.results import Finding
from overlaptrace.diff.measure import user_site_of

PASSED, FAILED, INCONCLUSIVE = "passed", "failed", "inconclusive"
EXIT_CODES = {PASSED: 0, FAILED: 1, INCONCLUSIVE: 3}


class Blame(NamedTuple):
    """The fields of an Outcome that follow its figure."""

    site: str | None = None
    cause: Finding | None = None
    user_site: str | None = None

    @staticmethod
    def on(cause: Finding) -> "Blame":
        return Blame(cause.site, cause, user_site_of(cause))


@dataclass(frozen=True)
class Outcome:
    rule: str
    status: str
    figure: str  # what was measured, in a sentence or a few
    site: str | None = None  # the line to look at
    cause: Finding | None = None
    user_site: str | None = None  # the user's own line, where a library made the call at `site`
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Check:
    folder: Path
    outcomes: tuple[Outcome, ...]
    findings: tuple[Finding, ...]  # all of the run's, in the timeline's order
    timeline: Path | None = None
    selection: str = ""  # as in Trace

    @property
    def status(self) -> str:
        found = {outcome.status for outcome in self.outcomes}
        return FAILED if FAILED in found else PASSED if found == {PASSED} else INCONCLUSIVE

    def link(self, outcome: Outcome) -> str | None:
        """The timeline, opened at the worst instance of the outcome's cause."""
        if self.timeline is None or outcome.status == PASSED:
            return None
        if (cause := outcome.cause) is None:
            return str(self.timeline)
        margin = max((cause.end_ns - cause.start_ns) // 4, 1)
        view = f"{cause.start_ns - margin}~{cause.end_ns + margin}"
        for number, finding in enumerate(self.findings, start=1):
            if (finding.kind, finding.site, finding.user_site) == (cause.kind, cause.site, cause.user_site):
                return f"{self.timeline}#finding={number}&view={view}"
        return f"{self.timeline}#view={view}"  # it shows only in a baseline's own selection
