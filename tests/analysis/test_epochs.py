"""Waiting in the epochs of one-sided communication. Times are microseconds."""

import pytest
from support.built import WORLD, Job

from overlaptrace.predict import Scenario, predict, prepare
from overlaptrace.read.format import Kind, Op

POST, START, PUT, COMPLETE, WAIT = range(1, 6)


def sync(rank, name, at, took, window=WORLD):
    op, line = {
        "post": (Op.OTHER, POST),
        "start": (Op.PROBE, START),
        "complete": (Op.SYNC, COMPLETE),
        "wait": (Op.PROBE, WAIT),
    }[name]
    rank.call(f"Win_{name}", "blocking", at, took, line)
    rank.operation(op, -1, 0, 0, False, comm=window)


def put(rank, at, target, window=WORLD):
    rank.call("Put", "post", at, 1, PUT)
    rank.operation(Op.PUT, target, 0, 8, True, comm=window)


def access(rank, at, target, closed, window=WORLD):
    sync(rank, "start", at, 1, window)
    put(rank, at + 1, target, window)
    sync(rank, "complete", closed, 1, window)


def waited(analysis):
    return [(f.kind, f.site, f.peer_site, f.ranks, round(f.seconds * 1e6)) for f in analysis.findings]


def test_a_target_waits_for_the_last_of_its_own_origins(tmp_path):
    job = Job(4)
    for at in range(0, 5000, 1000):
        sync(job[0], "post", at, 1)
        sync(job[0], "wait", at + 100, 802)
        access(job[1], at + 10, 0, at + 300)
        access(job[2], at + 10, 0, at + 800)
        access(job[3], at + 10, 1, at + 850)
    analysis = job.analyse(tmp_path, 5000)
    assert waited(analysis) == [("late-sender", f"app.c:{WAIT}", f"app.c:{COMPLETE}", (0,), 3500)]
    assert analysis.findings[0].evidence.startswith("Rank 2 called MPI_Win_complete late")
    assert set(analysis.root_causes["ranks"]) == {(2,)}
    assert analysis.causes.query("cause == 'late-sender'")["seconds"].tolist() == [pytest.approx(3500e-6)]


def test_an_epoch_on_another_window_holds_nobody_up(tmp_path):
    job = Job(2)
    for rank in job.ranks:
        rank.communicator(2, range(2))
    sync(job[0], "post", 0, 1)
    sync(job[0], "wait", 100, 802)
    access(job[1], 10, 0, 300)
    access(job[1], 400, 0, 800, window=2)
    assert job.analyse(tmp_path, 1000).overlap.waiting_seconds == pytest.approx(200e-6)


@pytest.mark.parametrize("line", [START, COMPLETE])
def test_an_origin_waits_for_the_post_wherever_its_library_does(tmp_path, line):
    job = Job(2)
    for at in range(0, 5000, 1000):
        sync(job[0], "post", at + 700, 1)
        sync(job[0], "wait", at + 900, 1)
        if line == START:
            sync(job[1], "start", at + 100, 601)
            put(job[1], at + 701, 0)
            sync(job[1], "complete", at + 702, 1)
        else:
            sync(job[1], "start", at + 98, 1)
            put(job[1], at + 99, 0)
            sync(job[1], "complete", at + 100, 601)
    expected = ("late-receiver", f"app.c:{line}", f"app.c:{POST}", (1,), 3000)
    assert waited(job.analyse(tmp_path, 5000)) == [expected]


def test_an_ideal_network_spares_an_epoch_all_but_its_waiting(tmp_path):
    job = Job(2)
    sync(job[0], "post", 0, 1)
    sync(job[0], "wait", 100, 800)
    access(job[1], 10, 0, 300)
    for rank, at in ((job[0], 900), (job[1], 301)):
        rank.collective("Barrier", at, 901 - at)
    result = predict(prepare(job.load(tmp_path, 1000)), Scenario(ideal=True))
    assert result.gain_seconds == pytest.approx(600e-6, abs=5e-6)


@pytest.mark.parametrize("first", [0, 1])
def test_a_small_error_of_the_clocks_loses_no_waiting(tmp_path, first):
    job = Job(2, ["a", "b"], {"b": (3_000_000, 0.0)})

    def barrier(at):
        job[first].collective("Barrier", at, 160, line=9)
        job[1 - first].collective("Barrier", at + 100, 50, line=9)

    barrier(0)
    for at in range(200, 100_000, 10_000):
        sync(job[0], "post", at, 1)
        sync(job[0], "wait", at + 100, 7920)
        access(job[1], at + 10, 0, at + 8000)
    barrier(100_300)
    assert job.analyse(tmp_path, 100_600).overlap.waiting_seconds == pytest.approx(0.079, rel=0.02)


def test_an_epoch_brings_its_ranks_into_step_for_the_root_causes(tmp_path):
    job = Job(2)
    for at in range(0, 50_000, 5000):
        sync(job[0], "post", at + 1, 1)
        sync(job[0], "wait", at + 20, 3003)
        access(job[1], at + 5, 0, at + 3020)
        job[0].collective("Barrier", at + 3990, 1010, line=9)
        job[1].collective("Barrier", at + 4990, 10, line=9)
    causes = job.analyse(tmp_path, 50_000).root_causes.set_index("site")["seconds"].to_dict()
    assert causes == pytest.approx({f"app.c:{COMPLETE}": 0.03, "app.c:9": 0.01}, rel=0.02)


def test_a_rank_that_died_testing_its_window_was_polling(tmp_path):
    job = Job(1)
    job[0].call("Win_test", "probe", 100, 1, kind=Kind.EMPTY_POLL)
    assert job.analyse(tmp_path, None).postmortem.last_calls[0].state == "polling"
