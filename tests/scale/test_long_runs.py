"""Runs that are cut into windows, and of which only a sample is replayed. Times are microseconds."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from support.built import Job
from support.windows import small_tasks, small_windows

from overlaptrace.analysis import open_run
from overlaptrace.errors import Inconclusive
from overlaptrace.predict import prepare
from overlaptrace.predict import report as reports
from overlaptrace.predict.graph import Times, build
from overlaptrace.predict.lengths import Stopwatch
from overlaptrace.predict.sample import choose_sample

STEPS = 3000


def imbalanced(folder, slow_work):
    """Rank 0 works for 100 in each step, and rank 1 for longer."""
    job, at = Job(2), 0
    for step in range(STEPS):
        end = at + slow_work(step) + 4
        job[0].collective("Allreduce", at + 100, end - at - 100, 8, line=10)
        job[1].collective("Allreduce", end - 4, 4, 8, line=10)
        at = end
    return job.write(folder, at), at


@pytest.fixture
def report_of(monkeypatch):
    def of(folder, whole_share=0.5, fewest_records=1000, window_records=3000):
        monkeypatch.setattr(reports, "choose_sample", partial(choose_sample, fewest_records=fewest_records))
        with small_windows(window_records, margin=1 / 16), small_tasks(1500):
            found = reports.report_of(open_run(folder))
        assert len(found.run.spans) > 2
        assert found.sample.own_ns < found.sample.wall_ns * whole_share
        return found

    return of


@pytest.mark.parametrize(
    "slow_work",
    [lambda step: 200, lambda step: 120 + step // 10, lambda step: 400 if step % 4 == 0 else 110],
    ids=["steady", "growing", "every-fourth-step"],
)
def test_a_sample_gives_the_gain_and_the_path_of_the_whole_run(tmp_path, report_of, slow_work):
    folder, wall = imbalanced(tmp_path, slow_work)
    found, slow = report_of(folder), sum(map(slow_work, range(STEPS)))
    assert [finding.kind for finding in found.summary.findings] == ["late-arrival"]
    assert found.summary.overlap.waiting_seconds * 1e6 == pytest.approx(slow - 100 * STEPS)
    assert found.outlook.gain(0).seconds * 1e6 == pytest.approx((slow - 100 * STEPS) / 2, rel=0.05)
    assert found.outlook.efficiency.load_balance == pytest.approx((slow + 100 * STEPS) / 2 / slow, rel=0.01)
    path = found.outlook.critical_path.lines
    assert path["seconds"].sum() * 1e6 == pytest.approx(wall, rel=0.01)
    assert path.iloc[0][["cause", "ranks"]].tolist() == ["compute", (1,)]
    assert path["seconds"].iloc[0] * 1e6 == pytest.approx(slow, rel=0.03)
    assert "sample" in found.outlook.note


def test_a_replay_that_memory_cannot_hold_costs_only_the_gains(tmp_path, report_of, monkeypatch):
    folder, _ = imbalanced(tmp_path, lambda step: 200)
    monkeypatch.setattr(reports, "usable_memory_bytes", lambda: 100_000)
    found = report_of(folder)
    assert [finding.kind for finding in found.summary.findings] == ["late-arrival"]
    assert (found.outlook.critical_path, found.outlook.gain(0)) == (None, None)
    assert "a replay of 2 ranks needs about" in found.outlook.note
    monkeypatch.setattr(reports, "choose_sample", choose_sample)
    with pytest.raises(Inconclusive, match="GB of memory"):
        reports.baseline_of(found.run)


def test_the_steps_of_a_long_rank_are_all_counted(tmp_path, report_of):
    folder, _ = imbalanced(tmp_path, lambda step: 200)
    typical = report_of(folder).summary.typical_step
    assert (typical["total"], typical["seconds"]) == (STEPS, pytest.approx(204e-6))


@pytest.mark.parametrize("stalls", [[1007], range(77, STEPS, 75)], ids=["one", "forty"])
@pytest.mark.parametrize("window_records", [3000, 5000])
def test_stalls_count_once_each(tmp_path, report_of, stalls, window_records):
    stalled = 200_000 if len(stalls) == 1 else 20_000

    def slow_work(step):
        return 110 + stalled * (step in stalls)

    folder, _ = imbalanced(tmp_path, slow_work)
    found, slow = (
        report_of(folder, 0.8, fewest_records=2000, window_records=window_records),
        sum(map(slow_work, range(STEPS))),
    )
    assert found.outlook.gain(0).seconds * 1e6 == pytest.approx((slow - 100 * STEPS) / 2, rel=0.05)
    assert found.outlook.efficiency.load_balance == pytest.approx((slow + 100 * STEPS) / 2 / slow, rel=0.02)
    assert found.outlook.critical_path.lines["seconds"].iloc[0] * 1e6 == pytest.approx(slow, rel=0.02)


def test_ranks_in_lockstep_have_no_stalls_between_their_blocks(tmp_path):
    job = Job(8)
    for step in range(2000):
        for rank in range(8):
            job[rank].collective("Allreduce", 100 * step + 90 + rank, 10 - rank, 8, line=10)
    with small_windows(8 * 64 * 16, margin=1 / 16):
        run = open_run(job.write(tmp_path, 200_000))
        sample = choose_sample(run, run.summarise()[0], fewest_records=4096)
    # One stratum, and so one stretch.
    assert len(sample.spans) == 1


def two_loops_before_a_send(folder, rounds=4000):
    """Rank 0 waits all run long. Rank 1 works for 9 a round in the loop of line 1, and for 1 in the next."""
    job, at = Job(2), 0
    for line, work in ((1, 9), (2, 1)):
        for _ in range(rounds):
            request = job[1].irecv(at + work + 0.01, source=1, size=8, took=0.01, line=line)
            job[1].send(at + work + 0.02, 0.01, to=1, size=8, line=line)
            job[1].wait(at + work + 0.03, 0.01, [request], line=line)
            at += work + 0.04
    job[1].send(at, 1, to=0, size=8, line=3)
    job[0].recv(0, at + 2, source=1, size=8, line=4)
    return job.write(folder, at + 3), at


@pytest.mark.parametrize("window_records", [10**6, 6000], ids=["whole", "windows"])
def test_a_long_wait_is_traced_to_all_the_work_in_it(tmp_path, window_records):
    folder, waited = two_loops_before_a_send(tmp_path)
    with small_windows(window_records, margin=1 / 16):
        summary, _ = open_run(folder).summarise()
    causes = summary.root_causes
    assert [site.rpartition(":")[2] for site in causes["site"]] == ["1", "2"]
    assert causes["ranks"].tolist() == [(1,), (1,)]
    assert (causes["seconds"] * 1e6 / waited).tolist() == pytest.approx([0.9, 0.1], abs=0.02)
    assert summary.findings[0].remedy.startswith("Balance the work")


def test_messages_to_oneself_take_no_latency_in_a_replay(tmp_path):
    job, at = Job(2), 0
    for _ in range(100):
        request = job[1].irecv(at + 1, source=1, size=8, took=0.1)
        job[1].send(at + 1.1, 0.1, to=1, size=8)
        job[1].wait(at + 1.2, 0.1, [request])
        at += 1.3
    job[1].send(at, 1, to=0, size=8)
    job[0].recv(0, at + 5, source=1, size=8)
    assert prepare(job.load(tmp_path, at + 6)).error == pytest.approx(0, abs=0.01)


def test_ranks_that_shift_against_each_other_do_not_lengthen_a_sample(tmp_path, report_of):
    """Each is up to a third of a step late at any moment, and none falls behind for good."""
    job = Job(32)
    for step, rank in product(range(300), range(32)):
        job[rank].collective("Allreduce", 100 * step + 96, 4, 8, line=10)
    found = report_of(job.write(tmp_path, 30_000), whole_share=1, window_records=4000)
    graph = build(found.replayed.evidence)
    delay = np.random.default_rng(0).uniform(0, 33_000, len(graph.steps))
    shifted = Times(graph.recorded.start + delay, graph.recorded.end + delay)
    assert Stopwatch(graph, found.sample).length_ns(shifted) == pytest.approx(30e6, rel=2e-4)
