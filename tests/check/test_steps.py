"""`diff` and `check` on the time of a step, and on a selected part of the run."""

import json
from pathlib import Path

import pytest
from support.built import Job

SECOND_SCHEMA = Path(__file__).parents[1] / "fixtures" / "baseline-2" / "solve.json"


@pytest.fixture
def solve(tmp_path):
    """A set-up of 2 s, then steps that each end in Allreduces. Rank 1 works a fifth longer than rank 0."""
    count = iter(range(1000))

    def write(step=6000, steps=40, reductions=1, starved=0, slow_from=None):
        job, at = Job(2), 2_000_000
        for number in range(steps):
            length = step * (2 if slow_from and number + 1 >= slow_from else 1)
            for rank in job.ranks:
                rank.region("step", at, at + length)
                arrival = at + length * (5 + rank.index) // 6 - 100
                for line in range(10, 10 + reductions):
                    done = at + length - 100 + line
                    rank.collective("Allreduce", arrival, done - arrival, 8, line=line)
                    arrival = done
            at += length
        job[1].fact("starved_at_start", 0)
        job[1].fact("starved_at_end", round(starved * at * 1000))
        folder = job.write(tmp_path / f"solve{next(count)}", at + 10)
        (folder / "timeline.html").touch()
        return folder

    return write


def _json(cli, *words):
    code, output = cli(*words, "--json")
    return code, json.loads(output)


def test_a_faster_step_shows_behind_a_long_set_up(cli, solve):
    _, found = _json(cli, "diff", solve(), solve(4380), "--markdown", "d.md")
    headline = (
        "Faster: a step is 27% faster, from 6 ms to 4.38 ms. The whole run went from 2.24 s to 2.18 s (-3%)."
    )
    assert (found["verdict"], found["headline"]) == ("faster", headline)
    (step,) = found["steps"]
    assert (step["before_seconds"], step["after_seconds"]) == pytest.approx((6e-3, 4.38e-3))
    assert {row["verdict"] for row in found["totals"]} == {"no detectable change"}
    assert Path("d.md").read_text().startswith(f"### {headline}")


def test_a_slower_step_fails_against_a_baseline(cli, solve):
    code, found = _json(cli, "check", solve(8000), "--baseline", SECOND_SCHEMA)
    assert (code, [rule["status"] for rule in found["rules"]]) == (1, ["passed", "passed", "failed"])
    assert found["rules"][2]["figure"].startswith("A step takes 8 ms, against 6 ms in the baseline: +33%")
    for tolerance in ("30%", "off"):
        assert cli("check", solve(8000), "--baseline", SECOND_SCHEMA, "--tolerance", tolerance)[0] == 0


@pytest.mark.parametrize("change", [{"step": 6700}, {"steps": 100}, {"step": 9000, "starved": 0.3}])
def test_a_shift_of_the_whole_run_a_longer_job_and_a_busy_machine_change_no_step(cli, solve, change):
    before, after = solve(), solve(**change)
    assert _json(cli, "diff", before, after)[1]["steps"][0]["verdict"] == "no detectable change"
    code, output = cli("check", after, "--baseline", before)
    assert code == 0 and "A step takes" in output


def test_several_runs_show_a_smaller_change(cli, solve):
    before, after = (",".join(str(solve(step + 10 * run)) for run in range(3)) for step in (6000, 6700))
    assert _json(cli, "diff", before, after)[1]["steps"][0]["verdict"] == "slower"


def test_steps_of_different_loops_are_not_compared(cli, solve):
    _, found = _json(cli, "diff", solve(), solve(24_000, steps=10, reductions=4))
    assert found["steps"] == []
    assert any("different loops" in warning for warning in found["warnings"])


def test_diff_compares_the_selected_steps(cli, solve):
    before, after = solve(), solve(slow_from=21)
    _, early = _json(cli, "diff", before, after, "--steps", "2:18")
    _, late = _json(cli, "diff", before, after, "--steps", "22:39")
    assert (early["verdict"], early["selection"]) == ("no detectable change", "steps 2 to 18")
    assert late["steps"][0]["change_seconds"] == pytest.approx(6e-3)
    assert [late[side]["steps"] for side in ("before", "after")] == [18, 18]


def test_a_baseline_remembers_its_selection(cli, solve):
    cli("baseline", solve(), "--steps", "2:18", "-o", "early.json")
    cli("baseline", solve(), "-o", "whole.json")
    after = solve(slow_from=20)
    for flags in ([], ["--steps", "2:18"]):
        code, found = _json(cli, "check", after, "--baseline", "early.json", *flags)
        assert (code, found["rules"][0]["rule"]) == (0, "baseline early.json, of steps 2 to 18: structure")
    assert _json(cli, "diff", after, "early.json")[1]["selection"] == "steps 2 to 18"
    for words in (
        ["check", after, "--baseline", "early.json", "--steps", "3:18"],
        ["check", after, "--baseline", "whole.json", "--steps", "2:18"],
        ["check", after, "--baseline", "whole.json", "--region", "step"],
        ["diff", "early.json", "whole.json"],
        ["diff", "whole.json", "early.json"],
    ):
        code, output = cli(*words)
        assert code == 2 and "is a baseline of" in output


def test_a_run_that_lacks_the_baselines_part_does_not_pass(cli, solve):
    cli("baseline", solve(), "--steps", "30:", "-o", "late.json")
    code, output = cli("check", solve(steps=20), "--baseline", "late.json")
    assert code == 3 and "the trace has steps 1 to 20" in output


def test_limits_are_of_the_selected_time_but_a_region_only_picks_operations(cli, solve):
    trace = solve()
    assert cli("check", trace, "--max-exposed", "2%")[0] == 0
    assert cli("check", trace, "--max-exposed", "2%", "--region", "step")[0] == 0
    code, found = _json(cli, "check", trace, "--max-exposed", "2%", "--steps", "2:39")
    assert (code, found["selection"]) == (1, "steps 2 to 39")
    assert found["rules"][0]["figure"].startswith("Exposed: 8.5% of the run")
    assert Path(found["rules"][0]["timeline"].partition("#")[0]).stat().st_size
