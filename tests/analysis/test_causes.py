"""The causes behind time in calls, with their gains, on built traces. Times are microseconds."""

import random

import numpy as np
import pytest
from support.built import KIB, MIB, Job
from support.stepped import STEPS, US, causes, first, followers, reported

from overlaptrace import native
from overlaptrace.read.format import Op


def burst(count, size=16, apart=2.1):
    def step(job, at):
        for number in range(count):
            job[0].send(at + apart * number, 2, 1, size, line=10)
            job[1].recv(at + apart * number, 2.05, 0, size, line=20)

    return step


def test_a_burst_of_small_messages_could_be_one(tmp_path):
    report = reported(tmp_path, burst(100), 420)
    finding = first(report, "small-messages", 10, 0.5)
    assert finding.peer_site == "app.c:20"
    assert finding.seconds == pytest.approx(STEPS * 100 * 4.05 * US)
    assert "about 100 at a time" in finding.evidence
    assert {other.group for other in report.summary.findings} == {0}
    assert report.summary.causes.groupby("cause")["seconds"].sum()["small-messages"] == pytest.approx(
        finding.seconds
    )


@pytest.mark.parametrize(
    ("step", "period"),
    [(burst(7), 60), (burst(100, 8 * KIB), 420), (burst(20, apart=30), 700)],
    ids=["few", "large", "amid work"],
)
def test_other_messages_are_not_said_to_be_many_and_small(tmp_path, step, period):
    assert not causes(reported(tmp_path, step, period))


@pytest.mark.parametrize(("period", "found"), [(42, set()), (400, {"small-messages"})])
def test_exchanges_are_packable_only_as_an_inner_loop(tmp_path, period, found):
    def step(job, at):
        for turn in range(20):
            job[turn % 2].send(at + 2.1 * turn, 1, 1 - turn % 2, 8, line=10)
            job[1 - turn % 2].recv(at + 2.1 * turn, 2, turn % 2, 8, line=20)

    assert causes(reported(tmp_path, step, period)) == found


def sums(count, late=0, size=8):
    def step(job, at):
        for rank, number in np.ndindex(2, count):
            early = late * (rank == 0 and number == 0)
            job[rank].collective(
                "Allreduce", at + late + 5.1 * number - early, 5 + early, size, line=9 + number % 2
            )

    return step


def test_small_collectives_at_several_lines_are_one_finding(tmp_path):
    report = reported(tmp_path, sums(40), 408)
    first(report, "small-collectives", 9, 0.49)
    assert len(report.summary.findings) == 1


@pytest.mark.parametrize("step", [sums(2), sums(40, size=8 * KIB)], ids=["a pair", "large"])
def test_other_collectives_need_no_fusing(tmp_path, step):
    assert not causes(reported(tmp_path, step, 300))


@pytest.mark.parametrize(("period", "found"), [(400, set()), (800, {"small-collectives"})])
def test_a_time_loop_with_little_work_is_no_run_of_collectives(tmp_path, period, found):
    def step(job, at):
        for rank, number in np.ndindex(2, 40):
            job[rank].collective("Allreduce", at + 10 * number, 2, 8)

    assert causes(reported(tmp_path, step, period)) == found


def test_real_imbalance_before_small_collectives_is_not_folded_under_them(tmp_path):
    report = reported(tmp_path, sums(40, late=300), 700)
    assert {(f.kind, f.follows) for f in report.summary.findings} == {
        ("small-collectives", False),
        ("late-arrival", False),
    }


def flood(order, each_passed=0.02):
    def step(job, at):
        for tag in range(400):
            job[0].send(at + 0.2 * tag, 0.1, 1, 8, tag=tag, line=10)
        time, left = at + 100, list(range(400))
        for tag in order:
            took = 0.5 + each_passed * left.index(tag)
            job[1].recv(time, took, 0, 8, tag=tag, line=20)
            left.remove(tag)
            time += took + 0.1
        job[0].collective("Barrier", at + 90, time - at - 89, line=11)
        job[1].collective("Barrier", time, 1, line=21)

    return step


def test_a_deep_queue_that_is_searched_leads_its_small_messages_and_the_wait_for_it(tmp_path):
    report = reported(tmp_path, flood(range(399, -1, -1)), 2000, steps=3)
    assert "up to 399 deep" in first(report, "unexpected-messages", 20, 0.7).evidence
    assert followers(report) == ["late-arrival"]
    assert {finding.group for finding in report.summary.findings} == {0}


@pytest.mark.parametrize(
    "step", [flood(range(400)), flood(range(399, -1, -1), 0)], ids=["in order", "hashed"]
)
def test_a_deep_queue_that_costs_nothing_is_no_finding(tmp_path, step):
    assert "unexpected-messages" not in causes(reported(tmp_path, step, 2000, steps=3))


@pytest.mark.parametrize("seed", range(5))
def test_the_messages_passed_over_are_counted(seed):
    chance = random.Random(seed)
    place = chance.sample([*range(50), *[-1] * 20], 70)
    reach = [own if own >= 0 else chance.randint(0, 50) for own in place]
    expected = [len(set(range(own)) - set(place[:row])) for row, own in enumerate(reach)]
    assert native.run("passed_over", place=place, reach=reach, messages=50)["passed"].tolist() == expected


def strided(took, vector):
    def step(job, at):
        job[0].send(at, took, 1, MIB, line=10, vector=vector)
        job[1].recv(at, took, 0, MIB, line=20, vector=vector)

    return step


def test_a_fine_datatype_that_is_slow_leads_the_lack_of_overlap(tmp_path):
    """Plain loops would take 1 MiB times (4 + 1 + 1) at 10 GB/s, which is 629 µs."""
    report = reported(tmp_path, strided(9000, (4, 16)), 10_000)
    assert "(vector) of 262,144 blocks of 4 B" in first(report, "slow-datatype", 10, 0.837).evidence
    assert {finding.group for finding in report.summary.findings} == {0}


@pytest.mark.parametrize(
    ("took", "vector", "hosts"),
    [
        (750, (4, 16), None),
        (9000, None, None),
        (9000, (4096, 8192), None),
        (3500, (8, 8192), None),
        (9000, (4, 16), "ab"),
    ],
    ids=["fast", "contiguous", "long blocks", "a page apart", "a slow link"],
)
def test_a_datatype_is_not_blamed_for_what_any_code_would_pay(tmp_path, took, vector, hosts):
    assert not causes(reported(tmp_path, strided(took, vector), 10_000, Job(2, hosts)))


@pytest.mark.parametrize(("function", "can_be_packed"), [("Get", True), ("Fetch_and_op", False)])
def test_a_spin_on_a_flag_is_no_run_of_small_messages(tmp_path, function, can_be_packed):
    job = Job(2)
    for at in (step * 3000 + 10 * turn for step in range(5) for turn in range(200)):
        job[0].call(function, "post", at, 1)
        job[0].operation(Op.GET, 1, 0, 8, True)
        job[0].call("Win_flush", "blocking", at + 1, 8)
        job[0].operation(Op.SYNC, 1, 0, 0, False)
    kinds = {finding.kind for finding in job.analyse(tmp_path, 15_000).findings}
    assert ("small-messages" in kinds) == can_be_packed
