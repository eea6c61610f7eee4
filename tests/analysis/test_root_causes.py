"""Waiting, followed back to the work that began it. Times are microseconds."""

import pytest
from support.built import Job

from overlaptrace.render.report_json import report


def causes(job, folder, end):
    rows = job.analyse(folder, end).root_causes.itertuples()
    return {(row.site, row.ranks): round(row.seconds * 1e6, -1) for row in rows}


def chain(size, delays):
    """Each rank waits for the one before it, works for its delay, and sends on from a line of its own."""
    job, at = Job(size), 0
    for rank in job.ranks:
        if rank.index:
            rank.recv(0, at + 1, rank.index - 1, 8, line=9)
        at += 1 + delays.get(rank.index, 0)
        if rank.index < size - 1:
            rank.send(at, 1, rank.index + 1, 8, line=10 + rank.index)
    return job


def test_ranks_that_only_pass_a_delay_on_are_no_cause(tmp_path):
    assert causes(chain(4, {0: 5000}), tmp_path, 6000) == {("app.c:10", (0,)): 15_000}


def test_a_rank_that_adds_to_a_delay_answers_for_those_behind_it(tmp_path):
    found = causes(chain(4, {0: 5000, 2: 2000}), tmp_path, 8000)
    assert found == {("app.c:10", (0,)): 15_000, ("app.c:12", (2,)): 2000}


def test_a_delay_is_followed_through_a_collective(tmp_path):
    job = Job(4)
    job[0].send(3000, 1, 1, 8, line=10)
    job[1].recv(0, 3001, 0, 8, line=20)
    for rank, at in zip(job.ranks, (3001, 3002, 0, 0), strict=True):
        rank.collective("Barrier", at, 3005 - at, line=30)
    assert causes(job, tmp_path, 3005) == {("app.c:10", (0,)): 9000}


def test_the_json_has_them_and_they_add_up_to_the_waiting(tmp_path):
    found = report(chain(5, {1: 4000, 3: 1000}).analyse(tmp_path, 6000))
    assert [row["site"] for row in found["root_causes"]] == ["app.c:11", "app.c:13"]
    total = sum(row["seconds"] for row in found["root_causes"])
    assert total == pytest.approx(found["time"]["waiting"], rel=0.01)


def test_a_run_with_no_waiting_has_none(tmp_path):
    job = Job(2)
    for rank in job.ranks:
        rank.collective("Barrier", 1000, 5)
    assert causes(job, tmp_path, 2000) == {}


@pytest.mark.parametrize("last", ["send", "recv", "collective"])
def test_a_rank_that_died_in_a_call_does_not_make_its_peer_late(tmp_path, last):
    """Rank 1 crashes at once. Rank 0 works on, and posts its side before the launcher ends it."""
    job = Job(2)
    if last == "send":
        job[1].send(10, None, 0, 1 << 20)
        job[0].recv(50_000, None, 1, 1 << 20)
    elif last == "recv":
        job[1].recv(10, None, 0, 8)
        job[0].send(50_000, 5, 1, 8)
    else:
        job[1].collective("Barrier", 10, None)
        job[0].collective("Barrier", 50_000, None)
    analysis = job.analyse(tmp_path, None)
    assert [finding.kind for finding in analysis.findings] == []
    assert analysis.root_causes.empty
