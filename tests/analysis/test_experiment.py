"""What an experiment's trace gives, on built ones. Times are microseconds."""

import random

import pytest
from click.testing import CliRunner
from support.built import MIB, Job
from support.windows import assert_same_in_windows

from overlaptrace.analysis import open_run
from overlaptrace.cli import group
from overlaptrace.diff.measure import measure
from overlaptrace.diff.reading import Reading
from overlaptrace.render.report_json import report
from overlaptrace.render.verdict import headline
from overlaptrace.trace.selection import Selection

BLOCK, WORK, ALONE = 6, 20_000, 8000


def steps_job(
    steps=42,
    exposed=2000,
    parts=lambda step: 1,
    work=lambda step, rank: WORK,
    late=0,
    fate=lambda step: "held",
    hosts=("node0", "node1"),
    **facts,
):
    """Each step's communication takes ALONE for each of its parts, of which `exposed` is left as written.

    Rank 1 posts `late`, and works that much less. A step of a held block is "held", "timed out" or "missed".
    """
    job, at = Job(2, hosts, watch="off", experiment=1, **facts), 100
    for step in range(steps):
        how, size, ends = fate(step) if step // BLOCK % 2 else "written", parts(step), []
        for number, rank in enumerate(job.ranks):
            posts = at + late * number
            held_until = {"held": at + late + ALONE * size - 1, "timed out": at + 90_000}.get(how, posts + 2)
            requests = [rank.irecv(posts, 1 - number, size * MIB)]
            requests.append(rank.isend(posts + 1, 1 - number, size * MIB, held_until - posts - 1, line=2))
            if how != "written":
                rank.hold(
                    posts + 1, held_until, step // BLOCK, requests * (how == "held"), how == "timed out"
                )
            worked, wait = (
                held_until + work(step, number) - late * number,
                1 if how == "held" else exposed * size - 2,
            )
            rank.wait(worked, wait, requests, line=3)
            ends.append(worked + wait)
        for rank, end in zip(job.ranks, ends, strict=True):
            rank.collective("Barrier", end, max(ends) - end + 0.001, line=4)
            if step + 1 < steps:
                rank.round(step, at + late * rank.index, max(ends) + 0.001 + late * rank.index)
        at = max(ends) + 0.001
    return job, at


def analysed(folder, **options):
    job, end = steps_job(**options)
    return job.analyse(folder, end)


@pytest.mark.parametrize(("exposed", "hidden"), [(80, 0.99), (2000, 0.75), (8000, 0), (9000, 0)])
def test_the_share_and_the_saving_are_exact(tmp_path, exposed, hidden):
    found = report(analysed(tmp_path, exposed=exposed))["experiment"]
    assert found == {
        **dict.fromkeys(("hidden", "hidden_low", "hidden_high"), pytest.approx(hidden, abs=1e-4)),
        "saved_seconds": pytest.approx(42 * hidden * ALONE * 1e-6, abs=1e-4),
        "reason": None,
        "held_steps": 12,
        "written_steps": 16,
        "holds": 36,
        "timed_out_holds": 0,
    }


def test_held_steps_enter_no_other_figure(tmp_path):
    analysis = analysed(tmp_path)
    found = report(analysis)
    assert found["calls"]["MPI_Isend"]["count"] == 2 * 24
    assert found["overlap"]["exposed_seconds"] == pytest.approx(2 * 24 * 2000e-6, rel=1e-3)
    assert found["wall_seconds"] == pytest.approx(24 * (WORK + 2000) * 1e-6, rel=1e-3)
    assert found["steps"]["total"] == 24
    assert found["time"]["paused"] == 0
    assert headline(analysis) == "Communication is only partly hidden. It costs 9% of the run as written."


def test_without_the_option_there_is_no_experiment(tmp_path):
    assert report(Job(2).analyse(tmp_path, 100))["experiment"] is None


@pytest.mark.parametrize("parts", [lambda step: 1 + step % 4, lambda step: random.Random(step).randint(1, 5)])
def test_bursts_may_vary(tmp_path, parts):
    assert analysed(tmp_path, parts=parts).experiment.hidden == pytest.approx(0.75, abs=1e-3)


def test_waiting_for_a_late_peer_in_a_hold_is_not_a_saving(tmp_path):
    assert analysed(tmp_path, exposed=ALONE, late=15_000).experiment.hidden == pytest.approx(0, abs=1e-3)


def test_a_drifting_machine_and_a_stall_do_not_move_it(tmp_path):
    found = analysed(
        tmp_path, steps=54, work=lambda step, rank: WORK + 40 * step + 50_000 * (step in (14, 20))
    )
    assert found.experiment.hidden == pytest.approx(0.75, abs=0.02)


@pytest.mark.slow
def test_the_interval_holds_the_truth_as_often_as_it_should(tmp_path):
    def holds_truth(seed):
        noise = random.Random(seed)
        found = analysed(tmp_path / str(seed), work=lambda step, rank: WORK + noise.gauss(0, 300)).experiment
        assert 0.02 < found.hidden_high - found.hidden_low < 0.25
        return found.hidden_low <= 0.75 <= found.hidden_high

    assert sum(map(holds_truth, range(12))) >= 10


def test_holds_that_reach_the_deadline_are_left_out_and_counted(tmp_path):
    found = analysed(tmp_path, fate=lambda step: "timed out" if step in (8, 21) else "held").experiment
    assert (found.timed_out_holds, found.held_steps) == (4, 10)
    assert found.hidden == pytest.approx(0.75, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"steps": 5}, "Nothing was held"),
        ({"steps": 5, "experiment_limit": "persistent"}, "persistent request"),
        ({"steps": 20}, "too short"),
        ({"fate": lambda step: "timed out"}, "36 holds of 36 reached the deadline"),
        ({"fate": lambda step: "missed"}, "beside work in the held steps too"),
        ({"work": lambda step, rank: random.Random(step).randint(1000, 90_000)}, "too irregular"),
        ({"work": lambda step, rank: WORK * (1 + step // BLOCK % 2)}, "not alike"),
        ({"hosts": None}, "Holding made the copies slower"),
    ],
)
def test_a_reason_and_no_number(tmp_path, options, words):
    found = analysed(tmp_path, **options).experiment
    assert (found.hidden, found.hidden_low, found.hidden_high, found.saved_seconds) == (None,) * 4
    assert words in found.reason


def test_rounds_serve_where_a_step_is_longer_than_a_block(tmp_path):
    job, end = steps_job(steps=48)
    for rank in job.ranks:
        for step in range(4):
            rank.region("step", 100 + step * (end - 100) / 4, 100 + (step + 1) * (end - 100) / 4)
    analysis = job.analyse(tmp_path, end)
    assert analysis.experiment.hidden == pytest.approx(0.75, abs=1e-4)
    assert analysis.experiment.saved_seconds == pytest.approx(48 * 0.75 * ALONE * 1e-6, rel=1e-3)
    assert analysis.typical_step is None


def test_windows_and_selections(tmp_path):
    job, end = steps_job(steps=60)
    assert_same_in_windows(job.write(tmp_path, end))
    summary, _ = open_run(tmp_path, Selection(first_step=13, last_step=48)).summarise()
    assert summary.trace.selection == "the part that ran as written of steps 13 to 48"
    assert summary.experiment.saved_seconds == pytest.approx(36 * 0.75 * ALONE * 1e-6, rel=1e-3)


def test_every_command_takes_its_trace(tmp_path, monkeypatch):
    def run(*arguments):
        done = CliRunner().invoke(group, [*map(str, arguments)], catch_exceptions=False)
        return done.exit_code, " ".join(done.output.split())

    monkeypatch.chdir(tmp_path)
    job, end = steps_job()
    job.write(trace := tmp_path / "trace", end)
    assert "Experiment hidden 75%, which saves 252 ms of wall time" in run("report", trace)[1]
    assert run("view", trace)[0] == 0
    assert "hidden 75%, which saves 252 ms" in (trace / "timeline.html").read_text()
    code, output = run("check", trace, "--min-hidden", "70%")
    assert code == 0 and "75% (experiment)" in output
    assert run("check", trace, "--min-hidden", "80%")[0] == 1
    assert run("baseline", trace)[0] == run("diff", trace, trace)[0] == run("predict", trace)[0] == 0


def test_a_diff_scales_it_up_to_all_its_steps(tmp_path):
    job, end = steps_job()
    profile = measure(Reading(job.write(tmp_path, end)))
    assert profile.totals["run"].mean == pytest.approx(42 * (WORK + 2000) * 1e-6, rel=0.01)
    assert profile.totals["exposed"].mean == pytest.approx(42 * 2000e-6, rel=0.01)
