"""The page of a trace folder of any size. Of a large one it reads the events of only some stretches."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from overlaptrace.analysis import Run
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.run import Tallier
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.arrays.sums import Tally
from overlaptrace.figures.report import all_figures, bytes_sent
from overlaptrace.predict import Report
from overlaptrace.read import sizes
from overlaptrace.read.recording import Load
from overlaptrace.render.timeline.detail import Cut, cut_of
from overlaptrace.render.timeline.opening import extent, leading_rank, opening_window, typical_step
from overlaptrace.render.timeline.overview import summed_shares, window_bins
from overlaptrace.render.timeline.page import MOST_EVENTS, page_text, render_timeline
from overlaptrace.render.timeline.views import Views
from overlaptrace.trace.window import FOREVER

# In windows of the usual size: a cut is read whole up to the first, and else stretches of the second in all.
# A page takes about 400 bytes a record to make, on top of what the report holds.
_WHOLE_WINDOWS, _DETAIL_WINDOWS = 1, 0.5
# Each stretch takes some blocks of every rank however short it is, and together these fill about a window.
_MOST_STRETCHES = 9
# With thousands of ranks they hold more events than this, and the page is quicker to make without some ranks.
_MOST_STRETCH_EVENTS = 1_000_000
# Records of each rank that are read on either side of a stretch, for what crosses its edges.
_MARGIN_RANK_RECORDS = 32


def _fits(load: Load, start_ns: int, end_ns: int) -> bool:
    return load.records_between(start_ns, end_ns) <= _WHOLE_WINDOWS * sizes.WINDOW_RECORDS


def _tally(cut: Cut, evidence: Evidence) -> Tally:
    return {"overview": window_bins(cut, evidence), "bytes sent": bytes_sent(evidence)}


def _round(load: Load, start_ns: int, end_ns: int, records: float, most_records: float) -> tuple[int, int]:
    """A stretch with at least `records` round these times. If they hold too many, it keeps their end."""
    before, through = load.records_before(start_ns), load.records_before(end_ns)
    if through - before > most_records:
        return min(load.time_after(through - most_records), end_ns - 1), end_ns + 1
    spare = max(records - (through - before), 0) / 2
    return min(load.time_after(before - spare), start_ns), max(load.time_after(through + spare), end_ns + 1)


def _typical(report: Report, load: Load, cut: Cut) -> tuple[int, int]:
    """A step, with room before it for the opening view. If there is none, the middle of the calls."""
    leader = leading_rank(report.summary, cut.ranks)
    if step := typical_step(report.summary, leader, cut.span, report.sample):
        return max(step[0] - (step[1] - step[0]) // 2, cut.start_ns), step[1]
    middle = load.time_after(load.records_before(cut.start_ns) + load.records_between(*cut.span) / 2)
    if sample := report.sample:
        middles = (sample.starts + sample.ends) // 2
        middle = middles[np.abs(middles - middle).argmin()]
    middle = int(np.clip(middle, cut.start_ns, cut.end_ns - 1))
    return middle, middle


def _stretches(report: Report, load: Load, cut: Cut) -> tuple[Intervals, tuple[int, int]]:
    """Round a typical step, an untimely end and the findings' worst instances; and the part to open in."""
    first, last = _typical(report, load, cut)
    worst = [(f.start_ns, f.end_ns) for f in report.summary.findings if f.worst_rank in cut.ranks]
    worst = [(start, end) for start, end in worst if end >= cut.start_ns and start <= cut.end_ns]
    ending = [(cut.end_ns - 1, cut.end_ns)] * (not report.run.trace.complete)
    wanted = list(dict.fromkeys([(first, last), *ending, *worst]))[:_MOST_STRETCHES]
    records = _DETAIL_WINDOWS * sizes.WINDOW_RECORDS / len(wanted)
    most_records = sizes.window_records(len(report.run.trace.ranks)) / max(len(wanted), 2)
    edges = np.array([_round(load, *times, records, most_records) for times in wanted]).clip(*cut.span)
    if ending and report.summary.postmortem.last_calls:
        return Intervals.union(*edges.T), (int(edges[wanted.index(ending[0]), 0]), cut.end_ns)
    start, end = edges[0].tolist()
    return Intervals.union(*edges.T), (max(start, first), last) if first < last else (start, end)


@dataclass(frozen=True, eq=False)
class RunTimeline:
    """Give `talliers` to `report_of`, and its report to `render`."""

    cut: Cut
    # Both are None if the run's own tables are all that it takes.
    load: Load | None = None
    views: Views | None = None

    @staticmethod
    def of(
        run: Run, ranks: Iterable[int] | None = None, start_ns: int | None = None, end_ns: int | None = None
    ) -> "RunTimeline":
        if not run.load or not run.recording or (run.is_held and _fits(run.load, -FOREVER, FOREVER)):
            return RunTimeline(cut_of(run.trace, ranks, start_ns, end_ns))
        first, last = extent(run.trace)
        bounds = min(first, int(run.load.instants[0])), max(last, run.recording.timebase.end_ns)
        cut = cut_of(run.trace, ranks, start_ns, end_ns, bounds)
        return RunTimeline(cut, run.load, Views.of(run.context, cut))

    @property
    def talliers(self) -> list[Tallier]:
        return [partial(_tally, self.cut), self.views] if self.views else []

    def render(self, report: Report, *, one_of_two: bool = False) -> str:
        """A page that shares a file with another has no charts, and half of the events."""
        run, outlook, cut, load = report.run, report.outlook, self.cut, self.load
        most_events = MOST_EVENTS // (1 + one_of_two)
        if not load or not self.views:
            analysis = (
                report.replayed if report.replayed and not report.sample else run.analysis(report.summary)
            )
            return render_timeline(
                analysis,
                ranks=cut.ranks,
                start_ns=cut.start_ns,
                end_ns=cut.end_ns,
                outlook=outlook,
                charts=not one_of_two,
                most_events=most_events,
            )
        within, shares = cut.span, None
        if not _fits(load, *cut.span):
            read, within = _stretches(report, load, cut)
            cut, most_events = replace(cut, read=read), _MOST_STRETCH_EVENTS
            shares = summed_shares(cut, report.tables["overview"])
        margin = _MARGIN_RANK_RECORDS * len(run.trace.ranks)
        # Only a span with no end takes in the requests that never completed.
        ends = np.where(cut.read.end < extent(run.trace)[1], cut.read.end + 1, FOREVER)
        edges = zip(cut.read.start.tolist(), ends.tolist(), strict=True)
        analysis = run.analysis(report.summary, [load.span(*own, margin) for own in edges], lasting=True)
        figures = []
        if not one_of_two:
            sampled, sent = report.sampled(), report.tables["bytes sent"]
            is_sample = bool(report.sample) if sampled else shares is not None
            figures = all_figures(sampled or analysis, outlook.critical_path, sent=sent, is_sample=is_sample)
        leader = leading_rank(analysis, cut.ranks)
        opening = opening_window(analysis, rank=leader, within=within, sample=report.sample)
        views = self.views.describe(report.summary, run.trace, run.context, report.tables)
        return page_text(analysis, outlook, cut, opening, figures, views, shares, most_events)
