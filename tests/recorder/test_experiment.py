"""Holds, under real MPIs. The programs check all that they receive, so a run also shows no harm."""

import os

import pytest
from recorder.tracing import build, operations, trace_of
from support import mpis

from overlaptrace.analysis import analyse

slow = pytest.mark.slow
HELD_STEPS = 22  # of the programs' 42


def held(mpi, folder, case):
    program = mpi.build(case) if "." in case else [*build(mpi, "held.c"), case]
    return trace_of(mpi, folder, *program, experiment=True, watch="off")


def assert_all_is_held(trace, most_missed=0):
    """Whether the figure is firm depends on the machine, but not what was held."""
    table, holds = operations(trace), trace.holds
    assert not table["state"].eq("pending").any()
    assert holds["block"].unique().tolist() == [1, 3, 5]
    in_posts = table[trace.calls["role"].to_numpy()[table["complete_call"]] == "post"]
    assert len(in_posts) >= (HELD_STEPS - most_missed) / 42 * len(table) * 0.8
    analysis = analyse(trace)
    assert analysis.messages["unmatched"] == 0
    assert analysis.calls["count"].sum() < trace.calls["count"].sum()
    assert trace.rounds["round"].max() == 40


@pytest.mark.parametrize(
    "case",
    [
        *("wildcard", "persistent", "partitioned", "collective", "varying", "tested_at_once", "held.py"),
        *(pytest.param(case, marks=slow) for case in ("persistent_collective", "varying_pairs", "pipeline")),
    ],
)
def test_each_kind_of_request_is_held(mpi, tmp_path, case):
    assert_all_is_held(held(mpi, tmp_path, case), most_missed=2)


@pytest.mark.parametrize("name", ["debian-mpich", pytest.param("debian-openmpi", marks=slow)])
def test_from_fortran(name, tmp_path):
    assert_all_is_held(held(mpis.require(name), tmp_path, "held.F90"))


@pytest.mark.parametrize(
    "case",
    [
        *("handled", "threads", "freed_and_cancelled"),
        *(pytest.param(case, marks=slow) for case in ("truncated", "late_sender", "ahead")),
    ],
)
def test_the_program_sees_no_difference(mpi, tmp_path, case):
    trace = held(mpi, tmp_path, case)
    assert trace.complete and trace.holds["count"].sum() >= HELD_STEPS


def test_a_hold_for_a_late_peer_ends_at_its_deadline_and_is_not_tried_for_ever(mpi, tmp_path):
    holds = held(mpi, tmp_path, "late_receiver").holds
    # Twice in the first held block, and twice more once its number has doubled.
    assert holds[holds["timed_out"]].groupby("block")["count"].sum().to_dict() == {1: 2, 5: 2}


def test_blocking_calls_are_not_held(mpich, tmp_path):
    analysis = analyse(held(mpich, tmp_path, "blocking"))
    assert analysis.experiment.reason.startswith("Nothing was held")
    assert analysis.trace.selection == ""


@pytest.mark.parametrize(
    ("name", "case", "limit"),
    [
        ("mpich-abi", "persistent", "persistent"),
        ("debian-mpich", "handled", "handler"),
        pytest.param("debian-mpich", "persistent", "", marks=slow),
        pytest.param("intel", "persistent", "persistent", marks=slow),
    ],
)
def test_an_mpi_with_no_safe_way_to_ask_is_not_asked(name, case, limit, tmp_path):
    trace = held(mpis.require(name), tmp_path, case)
    assert (trace.experiment_limit, trace.holds.empty) == (limit, bool(limit))


def test_nothing_is_held_by_default(mpich, tmp_path):
    trace = trace_of(mpich, tmp_path, *build(mpich, "held.c"), "wildcard")
    assert (trace.has_experiment, len(trace.holds), len(trace.rounds), len(trace.wire)) == (False, 0, 0, 0)


def test_ranks_that_share_a_core_get_no_figure(mpich, tmp_path):
    program = ["taskset", "--cpu-list", min(os.sched_getaffinity(0)), *build(mpich, "held.c"), "wildcard"]
    found = analyse(trace_of(mpich, tmp_path, *program, experiment=True, watch="off")).experiment
    assert found.hidden is None and "had no CPU" in found.reason


def test_open_mpi_is_not_held_between_partitions(mpi, tmp_path):
    trace = held(mpi, tmp_path, "early_partitions")
    assert trace.experiment_limit == "partitions" * (mpi.name == "openmpi")
    # There, one hold a step is left: that after the last partition.
    assert mpi.name != "openmpi" or trace.holds["count"].sum() == 2 * HELD_STEPS
