"""All that a command says of a trace folder: its summary, with what a replay adds."""

from dataclasses import dataclass, replace

from overlaptrace.analysis import Analysis, Run, Summary
from overlaptrace.analysis.run import Tallier
from overlaptrace.arrays.sums import Tally
from overlaptrace.errors import Inconclusive
from overlaptrace.predict.baseline import Baseline, baseline
from overlaptrace.predict.ordering import by_gain
from overlaptrace.predict.outlook import Outlook, report_outlook
from overlaptrace.predict.sample import MOST_RECORDS, Sample, choose_sample
from overlaptrace.predict.sources import Probe
from overlaptrace.read import sizes
from overlaptrace.workers.machine import usable_memory_bytes


@dataclass(frozen=True, eq=False)
class Report:
    run: Run
    summary: Summary  # with its findings in order of gain
    outlook: Outlook
    tables: Tally  # of the command's own talliers, among others
    sample: Sample | None  # None if all of the run is replayed
    replayed: Analysis | None  # the summary, with the tables of the sample or of the whole run

    def sampled(self) -> Analysis | None:
        """As `replayed`, but also for a run that did not finish. None if memory cannot hold it."""
        if self.replayed or _lack_of_memory(self.run, self.sample):
            return self.replayed
        return _read(self.run, self.summary, self.sample)


def _read(run: Run, summary: Summary, sample: Sample | None) -> Analysis:
    return run.analysis(summary, sample.spans if sample else ())


def _lack_of_memory(run: Run, sample: Sample | None) -> str:
    """A replay holds some steps of every rank in one process. To be killed for that would lose the report."""
    if not (load := run.load) or run.is_held:
        return ""
    ranks, spans = len(run.trace.ranks), sample.spans if sample else run.spans
    records = sum(load.records_between(span.first_ns, span.last_ns) for span in spans)
    needed = sizes.RECORD_BYTES * (records + len(spans) * sizes.spare_records(ranks))
    if needed <= (free := usable_memory_bytes()):
        return ""
    shortage = f"about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free"
    return f"a replay of {ranks:,} ranks needs {shortage}"


def report_of(run: Run, *talliers: Tallier) -> Report:
    return report_from(run, *run.summarise(*talliers))


def report_from(run: Run, summary: Summary, tables: Tally) -> Report:
    report = Report(run, summary, Outlook(), tables, choose_sample(run, summary), None)
    if not run.trace.complete:
        return report
    if lack := _lack_of_memory(run, report.sample):
        return replace(report, outlook=Outlook(note=f"No gains or critical path are given: {lack}."))
    run.workers.announce("Replaying")
    analysis = _read(run, summary, report.sample)
    analysis, outlook = by_gain(analysis, report_outlook(analysis, report.sample))
    summary = replace(summary, findings=analysis.findings)
    return replace(report, summary=summary, outlook=outlook, replayed=analysis)


def baseline_of(run: Run, probe: Probe | None = None) -> tuple[Analysis, Baseline]:
    """For predictions, which can afford a larger sample than a report."""
    summary, _ = run.summarise()
    sample = choose_sample(run, summary, MOST_RECORDS)
    if lack := _lack_of_memory(run, sample):
        raise Inconclusive(f"cannot predict: {lack}.")
    run.workers.announce("Replaying")
    analysis = _read(run, summary, sample)
    return analysis, baseline(analysis, sample, probe)
