"""The report depends neither on how a trace is cut into windows, nor on which processes take them."""

import json
import shutil
import sys

import pytest
from scale import random_jobs
from support.built import Job
from support.mpis import ROOT
from support.processes import run
from support.threaded import ThreadedJob
from support.windows import assert_same_in_windows, small_tasks, small_windows

from overlaptrace.analysis import open_run
from overlaptrace.predict.report import report_of
from overlaptrace.render.report_json import report
from overlaptrace.workers.pools import local_workers

FIXTURES = ROOT / "tests" / "fixtures"
# The command, with the tasks of a large trace. Workers import this as their main module.
SMALL_TASKS = """
from overlaptrace.cli import main
from overlaptrace.read import sizes
sizes.WINDOW_RECORDS, sizes.RANK_RECORDS, sizes.SCAN_RECORDS, sizes.TASK_RANKS = 100, 1, 100, 2
main()
"""


def test_random_jobs(tmp_path):
    kinds, deadlocks = set(), 0
    # None has a calibrated link between hosts, where slow episodes offset only those of their own window.
    for seed, windows in [(0, 2), (50, 3), (1, 4), (5, 3), (12, 2), (13, 4)]:
        whole = assert_same_in_windows(random_jobs.write(tmp_path / str(seed), seed), windows)
        kinds |= {finding.kind for finding in whole.findings}
        deadlocks += bool(whole.postmortem.deadlock)
    assert kinds >= {
        "deferred-start",
        "blocking-test",
        "incast",
        "late-sender",
        "late-receiver",
        "late-arrival",
    }
    assert deadlocks


@pytest.mark.parametrize("posted_with_no_core", [False, True])
def test_a_message_that_outlasts_many_windows(tmp_path, posted_with_no_core):
    job = (ThreadedJob if posted_with_no_core else Job)(3)
    request = job[2].irecv(1, source=1, size=8, tag=1, line=1)
    if posted_with_no_core:
        job.main(2).lacks_core(0.5, 3)
    for at in range(100, 20_000, 100):
        job[1].send(at, 5, to=2, size=8, line=2)
        job[2].recv(at - 10, 20, source=1, size=8, line=3)
    job[2].wait(20_000, 5010, [request], line=4)
    job[1].send(25_000, 5, to=2, size=8, tag=1, line=5)
    folder = job.write(tmp_path, end=26_000)
    assert assert_same_in_windows(folder, 10).overlap.waiting_seconds == pytest.approx(6990e-6)


@pytest.mark.parametrize("fixture", ["format-1", "format-2", "gpu-1", "threads-1"])
def test_stored_formats(fixture, tmp_path):
    assert_same_in_windows(shutil.copytree(FIXTURES / fixture, tmp_path / fixture), 2)


def json_on(processes, folder):
    with small_windows(100), small_tasks(100), local_workers(processes) as workers:
        opened = open_run(folder, workers=workers)
        assert len(opened.spans) > 4
        found = report_of(opened)
    return json.dumps(report(found.summary, found.outlook))


@pytest.mark.parametrize("seed", [3, 12])
def test_any_number_of_processes_gives_the_same_json(tmp_path, seed):
    folder = random_jobs.write(tmp_path, seed)
    assert json_on(3, folder) == json_on(1, folder)


def test_a_launchers_processes_give_the_same_json(mpich, tmp_path):
    command = [sys.executable, "-c", SMALL_TASKS, "report", random_jobs.write(tmp_path, seed=3), "--json"]
    alone = run([*command, "--processes", "1"]).stdout
    assert json.loads(alone)["findings"]
    assert mpich.run(*command, ranks=3).stdout == alone
