"""One side's timeline, for the diff's page."""

from itertools import repeat
from typing import Any, NamedTuple

from overlaptrace.analysis import Summary, open_run
from overlaptrace.analysis.selection import Selected
from overlaptrace.arrays.sums import add_up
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
    tables: dict[str, Any] = {}
    for tallier in timeline.talliers:
        tables |= add_up(run.map("Drawing the timeline", repeat(tallier)))
    report = Report(run, summary, Outlook(), tables, sample=None, replayed=None)
    return Drawing(timeline.render(report, one_of_two=True), summary)
