"""What a selection leaves of a trace, and the options that ask for one."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from support import mpis
from support.built import Job
from support.phased import END, phased_job
from support.windows import assert_same_in_windows

from overlaptrace import OverlaptraceError, load
from overlaptrace.analysis import analyse
from overlaptrace.analysis.selection import Selection, select
from overlaptrace.arrays.intervals import Axis
from overlaptrace.cli import group

MS = 1_000_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return phased_job(4).write(tmp_path_factory.mktemp("phased"), END)


@pytest.fixture(scope="module")
def trace(folder):
    return load(folder)


def _kept(trace, rank=0):
    """In microseconds from the end of MPI_Init, which is 1 ms into a built trace."""
    axis = Axis(trace)
    left = axis.intervals(trace.ranks) - axis.intervals(trace.unselected)
    rows = axis.table(left.start, left.end).query(f"rank == {rank}")
    return ((rows[["start_ns", "end_ns"]].to_numpy() - trace.ranks["start_ns"][rank]) / 1000).tolist()


def _run(*words):
    return CliRunner().invoke(group, list(map(str, words)), catch_exceptions=False).output


@pytest.mark.parametrize(
    ("selection", "kept", "words"),
    [
        (Selection(first_step=3, last_step=5), [[120_000, 150_000]], "steps 3 to 5"),
        (Selection(first_step=7, last_step=7), [[160_000, 170_000]], "step 7"),
        (Selection(first_step=9), [[180_000, 200_000]], "steps 9 to 10"),
        (Selection(first_step=9, last_step=99), [[180_000, 200_000]], "steps 9 to 10"),
        (Selection(10 * MS, 10**30), [[9000, END]], "the run from 10 ms to 1000000000000000000000 s"),
        (Selection(end_ns=10_250_000), [[0, 9250]], "the run up to 10.25 ms"),
        (
            Selection(148_500_000, None, 5, 6, "HALO"),
            [[147_500, 148_010], [156_990, 159_010]],
            "region HALO in steps 5 to 6 from 148.5 ms",
        ),
    ],
)
def test_the_part_that_is_kept(trace, selection, kept, words):
    selected = select(trace, selection)
    assert (_kept(selected), selected.selection) == (kept, words)
    assert selected.calls is trace.calls


def test_a_rank_without_the_region_is_left_out(trace):
    selected = select(trace, Selection(region="output"))
    assert [_kept(selected, rank) for rank in range(4)] == [[], [], [], [[210_000, 230_000]]]


def test_any_two_halves_add_up_to_the_whole(trace):
    whole = analyse(trace)
    for cut in np.random.default_rng(1).integers(MS, 249 * MS, 3).tolist():
        halves = [analyse(select(trace, part)) for part in (Selection(end_ns=cut), Selection(start_ns=cut))]
        assert sum(half.run_seconds for half in halves) == pytest.approx(whole.run_seconds)
        exposed = sum(half.overlap.exposed_seconds for half in halves)
        assert exposed == pytest.approx(whole.overlap.exposed_seconds)


@pytest.mark.parametrize("selection", [Selection(first_step=6, region="halo"), Selection(region="output")])
def test_windows_give_the_same_report(folder, selection):
    assert_same_in_windows(folder, 8, selection)


def test_an_imported_trace_can_be_selected():
    trace = load(mpis.ROOT / "tests/fixtures/import-1")
    middle = int(trace.ranks["start_ns"].max() + trace.ranks["end_ns"].min()) // 2
    expected = (trace.ranks["end_ns"] - middle).sum() * 1e-9
    assert analyse(select(trace, Selection(start_ns=middle))).run_seconds == pytest.approx(expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--steps 11:", "there is no step 11; the trace has steps 1 to 10"),
        ("--steps 0:3", "steps count from 1"),
        ("--steps 5:2", "step 5 comes after step 2"),
        ("--steps 2-5", "expected steps such as 3:10"),
        ("--from 2s --to 1s", "give a start before its end"),
        ("--from 2s", "nothing was recorded in the run from 2 s. The times of the run: 1 ms to 251 ms."),
        ("--region hallo", "it has 'halo', '(step|output)', '(step|output)'"),
        ("--region output --steps 2", "of step 2: 111 ms to 121 ms; of region output: 211 ms to 231 ms"),
    ],
)
def test_an_impossible_selection_says_what_there_is(folder, flags, message):
    with pytest.raises(OverlaptraceError, match=message):
        _run("predict", folder, *flags.split())


@pytest.mark.parametrize(
    ("selection", "message"), [(Selection(first_step=1), "no steps"), (Selection(region="a"), "no regions")]
)
def test_a_trace_with_nothing_to_select_by(tmp_path, selection, message):
    with pytest.raises(OverlaptraceError, match=message):
        select(Job(1).load(tmp_path, 100), selection)


def test_report_gives_the_figures_of_the_selected_steps(folder):
    found = json.loads(mpis.overlaptrace("report", folder, "--json", "--steps", "6:8").stdout)
    assert found["run_seconds"] == pytest.approx(4 * 0.03)
    assert found["overlap"]["exposed_seconds"] == pytest.approx(4 * 3 * 2.002e-3)


@pytest.mark.parametrize(
    ("flags", "times"),
    [("--steps 3:4", [121_000_000, 141_000_000]), ("--from 991us --to 995us", [991_000, 995_000])],
)
def test_view_draws_the_selected_part_even_within_init(folder, tmp_path, flags, times):
    _run("view", folder, "-o", tmp_path / "page.html", *flags.split())
    page = (tmp_path / "page.html").read_text()
    outline = json.loads(page.partition('id="data-outline">')[2].partition("</script>")[0])
    assert outline["extent"] == times
