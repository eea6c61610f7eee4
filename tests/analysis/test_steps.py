"""Finding the repeating step. Times are microseconds."""

import pytest
from support.built import Job


def self_exchange(rank, at, takes, faces=1, line=1):
    requests = [rank.irecv(at + 2 * face, 0, 8, line=line) for face in range(faces)]
    requests += [rank.isend(at + 20 + 2 * face, 0, 8, line=line + 1) for face in range(faces)]
    rank.wait(at + 40, takes, requests, line=line + 2)


@pytest.mark.parametrize("faces", [1, 6])
def test_calls_in_an_inner_loop_are_one_step_and_slow_first_steps_are_warm_up(tmp_path, faces):
    job, at = Job(1), 5000
    job[0].collective("Bcast", 100, 10, 8, line=90)
    for step in range(20):
        takes = 700 if step < 3 else 100
        self_exchange(job[0], at, takes, faces)
        at += 900 + takes
    analysis = job.analyse(tmp_path, at)
    assert analysis.steps["warm_up"].tolist() == [True] * 3 + [False] * 17
    assert analysis.typical_step == pytest.approx(
        {
            "total": 20,
            "source": "detected",
            "count": 17,
            "seconds": 1000e-6,
            "exposed_seconds": (100 + 2 * faces) * 1e-6,
            "warm_up_count": 3,
            "warm_up_seconds": 1600e-6,
            "warm_up_exposed_seconds": (700 + 2 * faces) * 1e-6,
        }
    )


def test_occasional_output_and_a_long_checkpoint_do_not_hide_the_step(tmp_path):
    job, at = Job(1), 100
    for step in range(40):
        self_exchange(job[0], at, 100, faces=2)
        if step % 10 == 0:
            job[0].collective("Allreduce", at + 500, 10, 8, line=50)
        at += 1000 + 200_000 * (step == 25)
    assert len(job.analyse(tmp_path, at).steps) == 40


def test_two_visits_a_step_are_one_step(tmp_path):
    job = Job(1)
    for step in range(6):
        for at in (100, 1100):
            self_exchange(job[0], 15_000 * step + at, 100)
    assert len(job.analyse(tmp_path, 90_000).steps) == 6


def test_a_short_inner_loop_is_part_of_the_step_round_it(tmp_path):
    job = Job(1)
    for step in range(10):
        for field in range(3):
            self_exchange(job[0], 100 + 3000 * step + 1000 * field, 100)
        job[0].collective("Allreduce", 2900 + 3000 * step, 10, 8, line=50)
    assert len(job.analyse(tmp_path, 31_000).steps) == 10


def test_a_pause_inside_a_burst_does_not_split_its_step(tmp_path):
    job, at = Job(1), 100
    for step in range(30):
        for gap in (1000 if step % 10 == 5 else 10, 1000):
            job[0].collective("Allreduce", at, 5, 8)
            at += gap
    assert len(job.analyse(tmp_path, at).steps) == 30


def test_a_program_that_does_not_repeat_has_no_steps(tmp_path):
    job = Job(1)
    self_exchange(job[0], 100, 100)
    self_exchange(job[0], 1000, 100, line=10)
    analysis = job.analyse(tmp_path, 2000)
    assert analysis.steps.empty
    assert analysis.typical_step is None


@pytest.mark.parametrize(("set_up", "reported"), [(100_000, True), (1_000_000, False)])
def test_a_long_set_up_does_not_hide_what_each_step_pays_unless_the_steps_are_negligible(
    tmp_path, set_up, reported
):
    job = Job(2)
    for at in range(set_up, set_up + 20_000, 1000):
        job[0].send(at + 900, 30, 1, 1 << 20, line=7)
        job[1].recv(at + 900, 30, 0, 1 << 20, line=7)
    analysis = job.analyse(tmp_path, set_up + 20_000)
    assert analysis.overlap.exposed_seconds < 0.01 * analysis.run_seconds
    assert [(finding.kind, finding.phase) for finding in analysis.findings] == [
        ("no-overlap-window", "steps")
    ] * reported
    for finding in analysis.findings:
        assert finding.steps_seconds == finding.seconds == pytest.approx(2 * 20 * 30e-6, rel=0.1)
