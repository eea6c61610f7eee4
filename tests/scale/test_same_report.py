"""The report does not depend on how the ranks are cut into blocks, nor on which processes take them."""

import shutil

import pytest
from scale import random_jobs
from support.built import Job
from support.mpis import ROOT
from support.windows import assert_same_in_windows, finest_blocks, text_of

from overlaptrace import load, spread
from overlaptrace.analysis import analyse
from overlaptrace.read.jobs import find_launch
from overlaptrace.record.folder import gpu_name

FIXTURES = ROOT / "tests" / "fixtures"


# Seed, blocks, processes, and whether they park their arrays.
CASES = [
    (0, 2, 1, False),
    (50, 3, 3, False),
    (3, 4, 2, True),
    (5, 3, 1, True),
    (12, 2, 4, False),
    (15, 4, 1, True),
]


def test_random_jobs(tmp_path):
    kinds, deadlocks = set(), 0
    for seed, blocks, processes, parks in CASES:
        folder = random_jobs.write(tmp_path / str(seed), seed)
        whole = assert_same_in_windows(
            folder, random_jobs.cut(folder, blocks, seed), processes=processes, parks=parks
        )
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


def test_ranks_with_no_operations(tmp_path):
    job = Job(3)
    job[1].send(at=10, took=50, to=2, size=8)
    job[2].recv(at=5, took=60, source=1, size=8)
    assert_same_in_windows(job.write(tmp_path, end=100), parks=True)


@pytest.mark.parametrize("fixture", ["format-1", "gpu-1", "import-1"])
def test_stored_formats_on_more_processes_than_ranks(fixture, tmp_path):
    folder = shutil.copytree(FIXTURES / fixture, tmp_path / fixture)
    assert text_of(spread.summarise_here(folder, 3)) == text_of(analyse(load(folder)))


def test_blocks_are_balanced_by_bytes_and_never_only_missing_ranks(tmp_path):
    job = Job(6)
    for number in range(4000):
        job[1].test(at=number, took=0.5)
    folder = job.write(tmp_path, end=5000)
    for lost in (0, 3):
        next(folder.glob(f"rank{lost}.*")).unlink()
    assert spread.plan(folder, find_launch(folder), 2).blocks == [range(2), range(2, 6)]
    assert finest_blocks(folder) == [range(2), range(2, 4), range(4, 5), range(5, 6)]


def test_a_host_with_gpu_work_stays_in_one_block(tmp_path):
    folder = Job(6, hosts=list("abbcbd")).write(tmp_path, end=100)
    head = find_launch(folder).processes[2].main
    (folder / gpu_name(head.run, head.clock_domain, head.pid)).touch()
    assert finest_blocks(folder) == [range(1), range(1, 5), range(5, 6)]


def test_a_small_trace_stays_in_one_process_and_in_memory(tmp_path):
    folder = Job(8).write(tmp_path, end=100)
    planned = spread.plan(folder, find_launch(folder), None)
    assert (planned.blocks, planned.parks) == ([range(8)], [False])
