"""Reports of built jobs that repeat one step, and what they say of causes. Times are microseconds."""

import pytest

from overlaptrace.analysis import open_run
from overlaptrace.predict import report_of
from support.built import Job
from support.windows import assert_same_in_windows

STEPS = 12
US = 1e-6
CAUSES = {
    *(
        "small-messages",
        "small-collectives",
        "busy-peer",
        "shared-core",
        "unexpected-messages",
        "slow-datatype",
    ),
    *("wait-for-all", "needless-barrier", "repeated-creation", "pickling"),
}


def reported(folder, step, period, job=None, steps=STEPS):
    """The report of a job that makes this step so many times. It is the same in windows."""
    job = job or Job(2)
    for number in range(steps):
        step(job, number * period)
    report = report_of(open_run(job.write(folder, steps * period)))
    assert_same_in_windows(folder)
    groups = {finding.group: finding.group_seconds for finding in report.summary.findings}
    seconds = report.summary.seconds()
    assert sum(groups.values()) <= report.summary.overlap.exposed_seconds + seconds["off_cpu"] + 1e-9
    assert report.summary.causes["seconds"].sum() == pytest.approx(report.summary.overlap.exposed_seconds)
    return report


def first(report, kind, line, gain):
    finding = report.summary.findings[0]
    assert (finding.kind, finding.site.split(":")[1]) == (kind, str(line))
    assert report.outlook.gain(0).share == pytest.approx(gain, abs=0.02)
    assert 0 <= finding.start_ns < finding.end_ns
    return finding


def causes(report):
    return {finding.kind for finding in report.summary.findings} & CAUSES


def followers(report):
    return [finding.kind for finding in report.summary.findings if finding.follows]
