"""One side's timeline, for the diff's page."""

from typing import NamedTuple

from overlaptrace.analysis import Summary, open_run
from overlaptrace.analysis.selection import Selected
from overlaptrace.diff.sides import Side
from overlaptrace.predict import Outlook, Report
from overlaptrace.render.timeline import RunTimeline
from overlaptrace.workers import Workers


class Drawing(NamedTuple):
    page: str
    summary: Summary


def drawing(side: Side, workers: Workers) -> Drawing | None:
    """None for a baseline file. A large run takes one more pass, to sum up what is not embedded."""
    if not side.typical:
        return None
    folder, summary = side.typical
    run = open_run(folder, side.profile.selection, workers)
    timeline = RunTimeline.of(run, None, *Selected(run.trace).span)
    tables = run.summarise(*timeline.talliers)[1] if timeline.talliers else {}
    report = Report(run, summary, Outlook(), tables, sample=None, replayed=None)
    return Drawing(timeline.render(report, one_of_two=True), summary)
