"""A trace, selected and cut into windows of time. A window holds all ranks, so it is analysed by itself."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise, repeat
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.analysis import experiment, summary
from overlaptrace.analysis.devices import device_spans, with_device
from overlaptrace.analysis.evidence import Context, Evidence, T, gather, owning_ns
from overlaptrace.analysis.holds import as_written
from overlaptrace.analysis.in_full import Analysis
from overlaptrace.analysis.loops import Steps, find_steps, recorded_steps
from overlaptrace.analysis.loops.own import Search, own_steps
from overlaptrace.analysis.postmortem import postmortem, unfinished_ranks
from overlaptrace.analysis.results import Postmortem, Summary
from overlaptrace.analysis.selection import Selected, select
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.arrays.sums import Tally, add_up
from overlaptrace.read import is_imported, load, open_recording, sizes
from overlaptrace.read.pieces import Piece
from overlaptrace.read.recording import Load, Recording, Span
from overlaptrace.trace import Trace
from overlaptrace.trace.selection import WHOLE_RUN, Selection
from overlaptrace.trace.window import FOREVER, Window
from overlaptrace.workers import ALONE, Workers

# Gives small tables of a command's own for a window, which are added up like the analysis's.
Tallier = Callable[[Evidence], Tally]


@dataclass(frozen=True)
class _Task:
    piece: Piece
    unselected: pd.DataFrame
    selection: str
    context: Context

    def evidence(self) -> Evidence:
        window = self.piece.window()
        trace = dataclasses.replace(window.trace, unselected=self.unselected, selection=self.selection)
        return gather(dataclasses.replace(window, trace=trace), self.context)


def _tables(talliers: Sequence[Tallier], evidence: Evidence) -> Tally:
    return {name: table for tallier in talliers for name, table in tallier(evidence).items()}


def _work(work: tuple[_Task, Callable[[Evidence], T]]) -> T:
    task, function = work
    return function(task.evidence())


def _touching(rows: pd.DataFrame, times: Intervals) -> pd.DataFrame:
    return rows[times.within(rows["start_ns"].to_numpy() - 1, rows["end_ns"].to_numpy() + 1) > 0]


@dataclass(frozen=True, eq=False)
class Run:
    """A trace that fits in one window is held whole."""

    trace: Trace  # else with no events but its pauses and marked regions
    context: Context
    recording: Recording | None = None
    load: Load | None = None
    spans: Sequence[Span] = (Span(),)  # of the windows
    workers: Workers = field(default=ALONE, repr=False)
    # Windows outside a selection, for the operations that reach into it and are owned there.
    outer_spans: Sequence[Span] = ()
    # Of an experiment: the same run with its held steps selected too.
    with_holds: "Run | None" = None

    @property
    def windows(self) -> list[Span]:
        return sorted([*self.spans, *self.outer_spans], key=lambda span: span.start_ns)

    @property
    def is_held(self) -> bool:
        return len(self.spans) == 1 and self.spans[0] == Span()

    def _task(self, spans: Sequence[Span], lasting: bool = False) -> _Task:
        assert self.recording
        piece = self.recording.piece(spans, lasting=lasting)
        loaded = Intervals(np.array([spans[0].first_ns]), np.array([spans[-1].last_ns]))
        steps = _touching(self.context.steps.table, loaded)
        context = dataclasses.replace(
            self.context,
            steps=dataclasses.replace(self.context.steps, table=steps),
            windows=max(self.context.windows, len(spans)),
        )
        return _Task(piece, _touching(self.trace.unselected, piece.times), self.trace.selection, context)

    def _tasks(self) -> Iterator[_Task]:
        return (self._task([span]) for span in self.windows)

    @cached_property
    def _whole(self) -> Evidence:
        return gather(Window(self.trace), self.context)

    def analysis(self, of: Summary, spans: Sequence[Span] = (), lasting: bool = False) -> Analysis:
        """With the tables of these stretches; by default, of all that is selected. See Recording.piece."""
        if self.is_held and not spans:
            return Analysis.of(of, self._whole)
        spans = spans or [Span(*self.spans[0][:2], *self.spans[-1][2:])]
        return Analysis.of(of, self._task(spans, lasting).evidence())

    def _postmortem(self) -> Postmortem:
        if self.is_held or unfinished_ranks(self.trace).empty:
            return postmortem(self.trace)
        assert self.recording and self.load
        end = self.load.span(FOREVER - 1, FOREVER, sizes.window_records(len(self.trace.ranks)) / 2)
        return postmortem(self.recording.piece([end]).window().trace)

    def map(self, phase: str, functions: Iterable[Callable[[Evidence], T]]) -> Iterator[T]:
        """One pass over the run, with a function for each window in turn."""
        if self.is_held:
            return iter([next(iter(functions))(self._whole)])
        work = zip(self._tasks(), functions, strict=False)
        return self.workers.map(phase, _work, work, len(self.windows))

    def summarise(self, *talliers: Tallier) -> tuple[Summary, Tally]:
        """With the sum of the talliers' tables."""
        tally = add_up(self.map("Accounting for time", repeat(partial(_tables, (summary.tally, *talliers)))))
        found = summary.conclude(self.trace, self.context, tally, self._postmortem())
        if whole := self.with_holds:
            tables = add_up(whole.map("Comparing held steps", repeat(experiment.tally)))
            measured = experiment.experiment(whole.trace, self.context.steps, tables, found.overlap)
            found = dataclasses.replace(found, experiment=measured)
        return found, tally


def _without_holds(trace: Trace, steps: Steps, run_of: Callable[[Trace], Run]) -> Run:
    if not trace.has_experiment:
        return run_of(trace)
    return dataclasses.replace(run_of(as_written(trace, steps)), with_holds=run_of(trace))


def held_run(trace: Trace, selection: Selection | None = None) -> Run:
    steps = find_steps(trace)
    trace = trace if selection is None else select(trace, selection, steps)
    context = Context.of(trace, steps, device_spans(with_device(trace)))
    return _without_holds(trace, steps, partial(Run, context=context))


def _spans(trace: Trace, load: Load) -> list[Span]:
    """With equally many records in each. They cover what is selected."""
    start, end = Selected(trace).span
    start, end = -FOREVER if start is None else start, FOREVER if end is None else end + 1
    before, ranks = load.records_before(start), len(trace.ranks)
    records = load.records_before(end) - before
    count = max(math.ceil(records / sizes.window_records(ranks)), 1)
    inner = np.clip([load.time_after(before + records * n / count) for n in range(1, count)], start, end)
    edges = sorted({start, end, *map(int, inner)})
    return [load.span(*edge, sizes.margin_records(ranks)) for edge in pairwise(edges)]


def _outer_spans(recording: Recording, load: Load, trace: Trace, spans: Sequence[Span]) -> list[Span]:
    """Round the instants that own the operations which cross the edges of a selection's windows."""
    if not trace.selection:
        return []
    start, end, ranks = spans[0].start_ns, spans[-1].end_ns, len(trace.ranks)
    edges = [Span(edge - 1, edge, edge, edge + 1) for edge in (start, end)]
    near = recording.piece(edges, lasting=True).window().trace
    owning = owning_ns(near.arrays.operations)[
        Selected(trace).touches(near.operations, "post_ns", "complete_ns")
    ]
    owning = np.unique(owning[(owning < start) | (owning >= end)])
    window = np.searchsorted(load.instants, owning) * load.records // sizes.window_records(ranks)
    groups = np.split(owning, np.flatnonzero(np.diff(window) + np.diff(owning >= end)) + 1)
    margin = sizes.margin_records(ranks)
    return [load.span(int(own[0]), int(own[-1]) + 1, margin) for own in groups if len(own)]


def open_run(folder: Path, selection: Selection = WHOLE_RUN, workers: Workers = ALONE) -> Run:
    if is_imported(folder):
        return held_run(load(folder, job=selection.job), selection)
    search = Search(True, tuple(step - 1 for step in (selection.first_step, selection.last_step) if step))
    recording, found = open_recording(folder, None, selection.job, workers, partial(own_steps, search))
    steps, records = recorded_steps(recording, found, search, workers), recording.load()
    if len(_spans(recording.outline, records)) == 1:
        trace = select(recording.piece().window().trace, selection, steps)
        context = Context.of(trace, steps, device_spans(with_device(trace)))
        return _without_holds(
            trace, steps, lambda part: Run(part, context, recording, records, workers=workers)
        )
    workers = workers.within_memory(sizes.window_records(len(recording.outline.ranks)) * sizes.RECORD_BYTES)

    def in_windows(trace: Trace) -> Run:
        spans = _spans(trace, records)
        context = Context.of(trace, steps, device_spans(recording.device_zones()), len(spans))
        return Run(
            trace, context, recording, records, spans, workers, _outer_spans(recording, records, trace, spans)
        )

    marked = recording.with_marks(regions=selection.region is not None)
    return _without_holds(select(marked, selection, steps), steps, in_windows)


def analyse(trace: Trace) -> Analysis:
    run = held_run(trace)
    return run.analysis(run.summarise()[0])
