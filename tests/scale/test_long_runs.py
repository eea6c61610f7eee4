"""Runs that are cut into windows, and of which only a sample is replayed. Times are microseconds."""

from functools import partial

import pytest
from support.built import Job
from support.windows import small_tasks, small_windows

from overlaptrace.analysis import open_run
from overlaptrace.predict import report as reports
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
    monkeypatch.setattr(reports, "choose_sample", partial(choose_sample, fewest_records=1000))

    def of(folder):
        with small_windows(3000, margin=1 / 16), small_tasks(1500):
            found = reports.report_of(open_run(folder))
        assert len(found.run.spans) > 2
        assert found.sample.own_ns < found.sample.wall_ns / 2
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


def test_the_steps_of_a_long_rank_are_all_counted(tmp_path, report_of):
    folder, _ = imbalanced(tmp_path, lambda step: 200)
    typical = report_of(folder).summary.typical_step
    assert (typical["total"], typical["seconds"]) == (STEPS, pytest.approx(204e-6))
