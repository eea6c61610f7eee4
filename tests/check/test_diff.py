"""`diff`, and the statistics behind it."""

import json
from pathlib import Path

import numpy as np
import pytest
from check.conftest import STEP, halo_job

from overlaptrace.diff.statistics import over_runs
from overlaptrace.uncertainty import Measure, change, t_quantile


@pytest.fixture
def diff(cli):
    def as_json(before, after):
        code, output = cli("diff", before, after, "--json")
        assert code == 0, output
        return json.loads(output)

    return as_json


def _row(rows, name):
    return next(row for row in rows if row["name"].startswith(name))


@pytest.mark.parametrize(
    ("probability", "freedom", "value"),
    [(0.975, 1, 12.706), (0.975, 4, 2.776), (0.995, 10, 3.169), (0.975, 1e9, 1.962)],
)
def test_t_agrees_with_its_tables(probability, freedom, value):
    assert t_quantile(probability, freedom) == pytest.approx(value, abs=0.001)


@pytest.mark.parametrize(("runs", "spread"), [(1, 0.1), (3, 0.3), (8, 0.3)])
def test_intervals_cover_the_true_change(runs, spread):
    random, trials, covered = np.random.default_rng(1), 400, 0
    for _ in range(trials):
        sides = ([Measure(x) for x in random.normal(mean, spread * mean, runs)] for mean in (1.0, 1.2))
        found = change(*map(over_runs, sides))
        covered += found.low <= 0.2 <= found.high
    assert 0.92 <= covered / trials <= 0.995


def test_like_runs_show_no_detectable_change(cli, halo):
    code, output = cli("diff", halo("deferred", bcast=300), halo("deferred", bcast=310, copy=830, shift=7))
    assert code == 0
    assert output.startswith("No detectable change.")
    assert "deferred-start at app.c:17 (was deferred-start at app.c:10)" in output


def test_a_change_is_named_by_finding_line_and_region(diff, halo):
    before, after = halo("hidden"), halo("deferred")
    found = diff(before, after)
    exposed = _row(found["totals"], "exposed")
    assert found["verdict"] == "slower"
    assert exposed["change_seconds"] == pytest.approx(10 * 798e-6)
    assert 0 < exposed["change_low_seconds"] < exposed["change_seconds"] < exposed["change_high_seconds"]
    assert _row(found["findings"], "deferred-start at app.c:10")["verdict"] == "new"
    assert _row(found["lines"], "app.c:10 MPI_Irecv")["verdict"] == "slower"
    assert _row(found["regions"], "halo")["verdict"] == "slower"
    back = diff(after, before)
    assert (back["verdict"], back["findings"][0]["verdict"]) == ("faster", "gone")


def test_several_runs_show_a_broadcast_that_is_a_fifth_slower(diff, halo):
    for number, jitter in enumerate((-4, -2, 0, 2, 4)):
        halo(bcast=400 + jitter, name=f"old/{number}")
        halo(bcast=480 + jitter, name=f"new/{number}")
    assert _row(diff("old/0", "new/0")["collectives"], "MPI_Bcast")["verdict"] == "no detectable change"
    found = diff("old", "new/[0-2],new/3,new/4,new/4")
    broadcast = _row(found["collectives"], "MPI_Bcast, 1 MiB, 2 ranks")
    assert (found["before"]["runs"], found["after"]["runs"]) == (5, 5)
    assert (broadcast["verdict"], broadcast["change_seconds"]) == ("slower", pytest.approx(80e-6))
    assert _row(found["collectives"], "MPI_Barrier")["verdict"] == "no detectable change"


def test_runs_that_scatter_hide_the_same_difference(diff, halo):
    for number, jitter in enumerate((-150, 0, 150)):
        halo(bcast=400 + jitter, name=f"old/{number}")
        halo(bcast=480 + jitter, name=f"new/{number}")
    assert diff("old", "new")["verdict"] == "no detectable change"


def test_a_late_rank_does_not_make_the_collective_slower(diff, halo):
    found = diff(halo(), halo(late=5000))
    assert _row(found["totals"], "waiting")["verdict"] == "slower"
    assert _row(found["collectives"], "MPI_Barrier")["verdict"] == "no detectable change"


def test_a_busy_machine_is_not_a_change(diff, halo):
    found = diff(halo(), halo(late=5000, starved=(0, 50_000)))
    assert found["verdict"] == "no detectable change"
    assert any("off their CPUs" in warning for warning in found["warnings"])


def test_a_baseline_file_can_be_a_side(cli, halo):
    cli("baseline", halo("deferred"), "-o", "b.json")
    code, output = cli("diff", "b.json", halo("wait-first"), "-o", "d.html", "--markdown", "d.md")
    assert code == 0
    assert "New no-overlap-window at app.c:13" in output
    assert "New no-overlap-window at app.c:13" in Path("d.md").read_text()
    assert Path("d.html").read_text().count("<iframe") == 1


def test_a_profilers_step_numbers_are_no_change(diff, tmp_path):
    for first in (10, 500):
        job, end = halo_job("deferred")
        for step in range(10):
            job[0].region(f"ProfilerStep#{first + step}", 98 + step * STEP, 9200 + step * STEP, depth=1)
        job.write(tmp_path / f"from{first}", end)
    found = diff("from10", "from500")
    assert [row["name"] for row in found["regions"]] == ["halo"]
    assert found["verdict"] == "no detectable change"
