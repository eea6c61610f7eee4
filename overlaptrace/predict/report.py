"""All that a command says of a trace folder: its summary, with what a replay adds."""

from dataclasses import dataclass, replace
from functools import cached_property

from overlaptrace.analysis import Analysis, Run, Summary
from overlaptrace.analysis.run import Tallier
from overlaptrace.arrays.sums import Tally
from overlaptrace.predict.baseline import Baseline, baseline
from overlaptrace.predict.ordering import by_gain
from overlaptrace.predict.outlook import Outlook, report_outlook
from overlaptrace.predict.sample import MOST_RECORDS, Sample, choose_sample
from overlaptrace.predict.sources import Probe


@dataclass(frozen=True, eq=False)
class Report:
    run: Run
    summary: Summary  # with its findings in order of gain
    outlook: Outlook
    tables: Tally  # of the command's own talliers, among others
    sample: Sample | None  # None if all of the run is replayed
    replayed: Analysis | None

    @cached_property
    def analysis(self) -> Analysis:
        """The summary, with the tables of the sample or of the whole run."""
        return self.replayed or self.run.analysis(self.summary, self.sample.spans if self.sample else ())


def report_of(run: Run, *talliers: Tallier) -> Report:
    return report_from(run, *run.summarise(*talliers))


def report_from(run: Run, summary: Summary, tables: Tally) -> Report:
    report = Report(run, summary, Outlook(), tables, choose_sample(run, summary), None)
    if not run.trace.complete:
        return report
    run.workers.announce("Replaying")
    analysis, outlook = by_gain(report.analysis, report_outlook(report.analysis, report.sample))
    summary = replace(summary, findings=analysis.findings)
    return replace(report, summary=summary, outlook=outlook, replayed=analysis)


def baseline_of(run: Run, probe: Probe | None = None) -> tuple[Analysis, Baseline]:
    """For predictions, which can afford a larger sample than a report."""
    summary, _ = run.summarise()
    sample = choose_sample(run, summary, MOST_RECORDS)
    run.workers.announce("Replaying")
    analysis = run.analysis(summary, sample.spans if sample else ())
    return analysis, baseline(analysis, sample, probe)
