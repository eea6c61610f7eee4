"""Baseline files, and checking against one."""

import json
from pathlib import Path

import pytest

from overlaptrace.diff.profile import Site
from overlaptrace.diff.sites import match_sites

FIRST_SCHEMA = Path(__file__).parents[1] / "fixtures" / "baseline-1" / "halo.json"


@pytest.fixture
def against(cli):
    """Checks a trace against a baseline file of another. Returns the exit code, and the rules' results."""

    def check(before, after, *flags):
        assert cli("baseline", before, "-o", "baseline.json")[0] == 0
        code, output = cli("check", after, "--baseline", "baseline.json", "--json", *flags)
        return code, json.loads(output)["rules"]

    return check


@pytest.mark.parametrize(
    "style", ["hidden", "deferred", "wait-first", "blocking-test", "fragments", "polled"]
)
def test_known_faults_pass_after_lines_shift_and_the_job_grows(against, halo, style):
    assert against(halo(style), halo(style, shift=10, steps=25))[0] == 0


@pytest.mark.parametrize(
    ("before", "after", "cause", "site", "reason"),
    [
        ("deferred", "wait-first", "no-overlap-window", "app.c:16", "fell from 8 ms"),
        ("fragments", "blocking-test", "blocking-test", "app.c:23", "carries a whole message"),
    ],
)
def test_a_change_of_structure_fails_though_the_time_is_the_same(
    against, halo, before, after, cause, site, reason
):
    code, (structure, timing) = against(halo(before), halo(after, shift=3))
    assert (code, structure["cause"], structure["site"], timing["status"]) == (1, cause, site, "passed")
    assert reason in structure["figure"]


def test_polling_removed_fails_within_the_tolerance(against, halo):
    code, (structure, timing) = against(halo("polled", copy=90), halo("deferred", copy=400))
    assert (code, structure["cause"], timing["status"]) == (1, "deferred-start", "passed")
    assert "no longer tested" in structure["figure"]


def test_new_blocking_code_fails(against, halo):
    code, (structure, _) = against(halo(), halo(bcast=700), "--tolerance", "50%")
    assert (code, structure["cause"], structure["site"]) == (1, "no-overlap-window", "app.c:25")


def test_an_improvement_passes(against, halo):
    assert against(halo("wait-first", late=3000), halo("hidden"))[0] == 0


def test_lost_progress_fails_by_its_time(against, halo):
    code, (_, timing) = against(halo("hidden"), halo("deferred"))
    assert (code, timing["cause"], timing["site"]) == (1, "deferred-start", "app.c:10")
    assert against(halo("hidden"), halo("deferred"), "--tolerance", "10%")[0] == 0
    assert len(against(halo("hidden"), halo("deferred"), "--tolerance", "off")[1]) == 1


def test_a_late_rank_fails_unless_it_had_no_cpu(against, halo):
    code, (_, timing) = against(halo(), halo(late=5000, starved=(0, 0)))
    assert (code, timing["cause"], timing["site"]) == (1, "late-arrival", "app.c:30")
    assert "Rank 1 is late" in timing["figure"]
    code, (_, timing) = against(halo(), halo(late=5000, starved=(0, 50_000)))
    assert code == 0
    assert "machine was busy" in timing["warnings"][0]


def test_a_late_rank_does_not_pass_because_all_ranks_were_starved(against, halo):
    assert against(halo(), halo(late=15_000, starved=(60_000, 60_000)))[0] == 3


def test_one_long_stall_is_inconclusive(against, halo):
    assert against(halo(), halo(stall=60_000))[0] == 3


def test_a_different_setup_is_a_warning(against, halo):
    other = halo(mpi="MPICH Version: 5.1.0", **{"env.UCX_TLS": "tcp", "env.CUDA_VISIBLE_DEVICES": "3"})
    code, (structure, _) = against(halo(), other)
    assert code == 0
    assert structure["warnings"] == [
        "The baseline differs: the MPI was MPICH 5.0.2 and is MPICH 5.1.0.",
        "The baseline differs: UCX_TLS was unset and is tcp.",
    ]


def test_unlike_runs_make_no_baseline(cli, halo):
    code, output = cli("baseline", halo(), halo(mpi="Open MPI v5.0.1"))
    assert code == 2
    assert "not repeats of one job" in output


def test_the_file_is_small_and_names_no_folder(cli, halo):
    _, text = cli(
        "baseline", halo("deferred", file="/home/me/app.c"), halo("deferred", file="/home/me/app.c")
    )
    saved = json.loads(text)
    assert (saved["schema"], saved["runs"], saved["setup"]["ranks"]) == (2, 2, 2)
    assert len(text.splitlines()) < 60
    assert "/home" not in text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_schema_1_still_works(cli, halo, encoding):
    Path("b.json").write_text(FIRST_SCHEMA.read_text(), encoding, newline="\r\n")
    assert cli("check", halo("fragments"), "--baseline", "b.json")[0] == 0
    assert cli("check", halo("blocking-test"), "--baseline", "b.json")[0] == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"schema": 1', '"schema": 3', "upgrade overlaptrace"),
        ('"kind": "baseline"', '"kind": "probe"', "is not a baseline"),
        ('"runs": 1', '"runs": "one"', "baseline.runs cannot be 'one'"),
        ('"runs": 1', '"runs": 1e999', "too large"),
        ('"exposed": {"mean"', '"other": {"mean"', "lacks its totals"),
        ('"runs": 1,', "<<<<<<< HEAD", "merge conflict"),
    ],
)
def test_a_damaged_file_is_refused(cli, halo, old, new, message):
    Path("b.json").write_text(FIRST_SCHEMA.read_text().replace(old, new))
    code, output = cli("check", halo(), "--baseline", "b.json")
    assert code == 2
    assert message in output


def _sites(*lines, file="a.c", function="step", size=8):
    return [Site(f"{file}:{line}", file, line, function, "MPI_Irecv", size) for line in lines]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        # Each site now has the line that the next one had.
        (_sites(10, 12, 14), _sites(12, 14, 16), ["a.c:12", "a.c:14", "a.c:16"]),
        (_sites(10, 13, 20), _sites(10, 30, 33, 40), ["a.c:30", "a.c:33", "a.c:40"]),
        (_sites(10, 30, 33), _sites(20, 23), [None, "a.c:20", "a.c:23"]),
        (_sites(10) + _sites(20, size=64), _sites(10, size=64) + _sites(20), ["a.c:20", "a.c:10"]),
        (_sites(10, 20), _sites(15, 25, function="renamed"), ["a.c:15", "a.c:25"]),
        (_sites(10), _sites(99, file="b.c"), ["b.c:99"]),
        (_sites(10), _sites(99, file="b.c", function="other"), [None]),
    ],
)
def test_sites_are_recognised_after_edits(before, after, expected):
    matched = match_sites(before, after)
    assert [matched.get(site.label) for site in before] == expected
