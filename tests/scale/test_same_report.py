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

from overlaptrace import load
from overlaptrace.analysis import open_run
from overlaptrace.predict.report import report_of
from overlaptrace.render.report_json import report
from overlaptrace.trace.selection import Selection
from overlaptrace.workers.pools import local_workers

FIXTURES = ROOT / "tests" / "fixtures"
# The command, with the tasks of a large trace. Workers import this as their main module.
SMALL_TASKS = """
from overlaptrace.cli import main
from overlaptrace.read import sizes
sizes.WINDOW_RECORDS, sizes.RANK_RECORDS, sizes.SCAN_RECORDS, sizes.TASK_RANKS = 100, 1, 100, 2
sizes.SMALLEST_BLOCK_RECORDS = 1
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


def with_lasting_requests(folder):
    """Each rank posts a small send in its set-up, and waits for it after 600 exchanges."""
    job = Job(2)
    for rank in job.ranks:
        other = 1 - rank.index
        rank.region("set-up", 1, 50)
        lasting = rank.isend(10, to=other, size=8, tag=1, line=1)
        for at in range(100, 60_100, 100):
            requests = [rank.irecv(at, other, 64, line=2), rank.isend(at + 1, other, 64, line=3)]
            rank.wait(at + 50, 10, requests, line=4)
        rank.recv(60_200, 2, source=other, size=8, tag=1, line=5)
        rank.wait(60_300, 1, [lasting], line=6)
    return job.write(folder, end=61_000)


def test_a_lasting_request_takes_no_time_from_those_that_it_outlasts(tmp_path):
    whole = assert_same_in_windows(with_lasting_requests(tmp_path), 4)
    by_region = whole.breakdowns["region"].set_index("name")
    assert by_region.loc["set-up", ["count", "exposed_seconds"]].tolist() == [2, pytest.approx(4e-6)]


def test_a_selection_counts_a_request_that_was_posted_in_it(tmp_path):
    whole = assert_same_in_windows(with_lasting_requests(tmp_path), 2, Selection(region="set-up"))
    assert whole.breakdowns["region"]["count"].sum() == 2


def test_a_selection_has_the_finding_of_a_wait_that_ends_after_it(tmp_path):
    job = Job(3)
    for at in range(100, 20_000, 100):
        job[1].send(at, 5, to=2, size=8, line=2)
        job[2].recv(at, 6, source=1, size=8, line=3)
    job[1].send(25_000, 5, to=0, size=8, line=5)
    job[0].recv(0, 25_006, source=1, size=8, line=4)
    folder = job.write(tmp_path, end=26_000)
    start_ns = int(load(folder).ranks["start_ns"].min()) + 5_000_000
    whole = assert_same_in_windows(folder, 10, Selection(start_ns=start_ns, end_ns=start_ns + 5_000_000))
    assert (whole.findings[0].kind, whole.findings[0].seconds) == ("late-sender", pytest.approx(0.005))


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


@pytest.mark.slow
def test_a_launchers_processes_give_the_same_json(mpich, tmp_path):
    command = [sys.executable, "-c", SMALL_TASKS, "report", random_jobs.write(tmp_path, seed=3), "--json"]
    alone = run([*command, "--processes", "1"]).stdout
    assert json.loads(alone)["findings"]
    assert mpich.run(*command, ranks=3).stdout == alone
