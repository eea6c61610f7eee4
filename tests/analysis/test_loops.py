"""Finding the time step in loops of many shapes. Times are microseconds."""

import contextlib
import dataclasses
import random

import pandas as pd
import pytest
from support.loop_shapes import (
    SHAPES,
    check_that_begins_late,
    conjugate_gradients,
    dot,
    halo,
    planning_that_outlasts_the_steps,
    read_input,
    rebuild,
    solver_that_changes_its_method,
    stages_and_a_solver,
    work_after_the_exchange,
)
from support.loops import run, trace_of

from overlaptrace.analysis.loops import find_steps
from overlaptrace.trace import table

with_and_without_stacks = pytest.mark.parametrize("stacks", [True, False], ids=["stacks", "one-frame"])


def spans(steps, rank):
    own = steps.table[steps.table["rank"] == rank]
    assert own["step"].tolist() == list(range(len(own)))
    return list(zip(own["start_ns"], own["end_ns"], strict=True))


def assert_exact(program, stacks, size=1):
    ranks = run(program, size)
    steps = find_steps(trace_of(ranks, stacks))
    assert (steps.count, steps.source) == (len(ranks[0].true_steps), "detected")
    for p in ranks:
        assert spans(steps, p.rank) == p.true_steps


def count_of(program, stacks=True, size=1):
    return find_steps(trace_of(run(program, size), stacks)).count


@with_and_without_stacks
@pytest.mark.parametrize("program", SHAPES)
def test_each_step_begins_and_ends_where_the_program_says(program, stacks):
    assert_exact(program, stacks)


def test_a_fixed_loop_is_inner_if_its_function_is_named_as_a_solver():
    def solve_pressure(p):
        for _ in range(20):
            halo(p)
            p.work(100)

    def program(p):
        for _ in range(8):
            with p.step():
                p.call("Allreduce")
                solve_pressure(p)

    assert_exact(program, stacks=True)


@pytest.mark.parametrize("check", [dot, rebuild])
def test_a_check_after_every_tenth_call_of_a_solver_is_not_the_step(check):
    def solve(p, iterations):
        dot(p)
        conjugate_gradients(p, iterations)

    def program(p):
        for step in range(1, 31):
            solve(p, 14 + step % 7)
            if step % 10 == 0:
                check(p)

    assert count_of(program) == 30


def object_allreduce(p):
    for function in ("Recv", "Bcast", "Bcast"):
        p.call(function)


@pytest.mark.parametrize("reduce", [dot, object_allreduce])
def test_only_work_parts_the_solves_of_an_implicit_step(reduce):
    def program(p):
        for step in range(20):
            p.work(4000)
            for _ in range(10 + step * 7 % 13):
                halo(p)
                p.work(300)
                reduce(p)

    assert count_of(program) == 20


def test_a_long_solve_in_set_up_is_not_the_time_loop():
    def program(p):
        conjugate_gradients(p, 1200)
        for _ in range(20):
            with p.step():
                rebuild(p)
                p.work(4000)

    assert count_of(program) == 20


def test_an_objects_size_and_bytes_are_one_broadcast():
    def program(p):
        for _ in range(20):
            for _ in range(2):
                p.call("Bcast")
            p.work(5000)
            p.call("Gather")

    assert count_of(program) == 20


def test_a_rank_that_missed_steps_in_a_pause_takes_the_others_times():
    def program(p):
        for part in range(3):
            with p.paused() if (p.rank, part) == (0, 1) else contextlib.nullcontext():
                for _ in range(20):
                    p.work(1000)
                    dot(p)

    steps = find_steps(trace_of(run(program, 2)))
    assert steps.count == 60 and spans(steps, 0) == spans(steps, 1)


def test_three_runs_of_different_lengths_are_not_three_steps():
    def program(p):
        for steps in (30, 70, 20):
            rebuild(p)
            for _ in range(steps):
                halo(p)
                p.work(1000)

    assert count_of(program) == 120


def test_threads_that_run_the_same_loop_count_once():
    def program(p):
        for p.thread in range(3):
            p.now = 0
            for _ in range(20):
                p.work(1000 + 70 * p.thread)
                halo(p)

    assert count_of(program) == 20


def manager_and_workers(p):
    for step in range(12):
        with p.step():
            p.call("Bcast")
            for task in range(30 if p.rank == 0 else 8 + (step + p.rank) % 5):
                p.call("Recv", peer=task * task % 7 if p.rank == 0 else 0)
                p.work(10 if p.rank == 0 else 300)
                p.call("Send")


@with_and_without_stacks
def test_a_manager_and_its_workers_share_one_count(stacks):
    assert_exact(manager_and_workers, stacks, size=4)


def test_boundary_ranks_make_fewer_calls_in_the_same_steps():
    def program(p):
        for _ in range(15):
            with p.step():
                for _ in range(1 if p.rank in (0, p.size - 1) else 2):
                    p.call("Sendrecv")
                    p.work(500)

    assert_exact(program, stacks=True, size=4)


def test_a_rank_that_does_not_communicate_takes_the_times_of_one_that_does():
    def program(p):
        work_after_the_exchange(p) if p.rank else p.work(10**6)

    ranks = run(program, 3)
    assert spans(find_steps(trace_of(ranks)), 0) == ranks[1].true_steps


def test_ranks_that_were_killed_keep_the_steps_that_they_reached():
    def program(p):
        for step in range(1, 41 + p.rank):
            with p.step():
                p.work(1000)
                halo(p)
                if step % 10 == 0:
                    dot(p)

    ranks = run(program, 2)
    steps = find_steps(trace_of(ranks, ended="unfinished"))
    assert steps.count == 41
    assert [spans(steps, p.rank) for p in ranks] == [p.true_steps for p in ranks]


def task_farm(p):
    for _ in range((97, 31, 43, 23)[p.rank]):
        p.call("Recv")
        p.work(1000)
        p.call("Send")


def one_long_computation(p):
    read_input(p, took=1)
    p.work(10**6)
    dot(p)


def suite_of_benchmarks(p):
    for function in ("Allreduce", "Alltoall", "Sendrecv", "Alltoallv", "Send"):
        for _ in range(100):
            p.call(function)


@pytest.mark.parametrize(
    "program", [task_farm, one_long_computation, suite_of_benchmarks, dot, lambda p: None]
)
def test_no_clear_step_is_none(program):
    steps = find_steps(trace_of(run(program, 4)))
    assert (steps.count, len(steps.table)) == (0, 0)
    assert steps.table.dtypes.astype(str).tolist() == ["int32", *["int64"] * 4]


def marking(outer, inner="stencil", ranks=range(9)):
    """Ten marked rounds of ten exchanges each, which detection takes for a hundred steps."""

    def program(p):
        for number in range(10):
            with p.step(), p.region(outer.format(number)):
                for _ in range(10):
                    halo(p)
                    with p.region(inner):
                        p.work(1000)
        if p.rank not in ranks:
            p.regions.clear()

    return program


@pytest.mark.parametrize(
    ("outer", "inner", "source"),
    [
        ("step", "iteration", "step"),
        ("Time Step", "step", "Time Step"),
        ("iteration {}", "stencil", "iteration"),
        ("ProfilerStep#{}", "Optimizer.step#SGD.step", "ProfilerStep"),
        ("advance", "stencil", "advance"),
    ],
)
def test_marked_steps_win_also_on_ranks_that_mark_none(outer, inner, source):
    ranks = run(marking(outer, inner, ranks=[1]), 2)
    steps = find_steps(trace_of(ranks))
    assert (steps.count, steps.source) == (10, source)
    assert spans(steps, 0) == spans(steps, 1) == ranks[1].true_steps


@pytest.mark.parametrize("name", ["stencil", "halo", "step"])
def test_a_region_that_holds_part_of_a_step_or_all_the_steps_is_not_one(name):
    def program(p):
        with p.region("step"):
            for _ in range(10):
                with p.step():
                    for _ in range(2):
                        with p.region("halo"):
                            halo(p)
                        with p.region("stencil"):
                            p.work(1000)
                    dot(p)
        p.regions = [region for region in p.regions if region[0] == name]

    assert_exact(program, stacks=True)


def test_a_selection_changes_nothing():
    trace = trace_of(run(stages_and_a_solver))
    selected = dataclasses.replace(trace, unselected=table("unselected", rank=[0], end_ns=[10**8]))
    pd.testing.assert_frame_equal(find_steps(selected).table, find_steps(trace).table)


def generated(seed):
    """A time loop with a random choice of the usual parts, and noise in every time."""
    choose = random.Random(seed)
    steps, faces, stages = choose.randint(8, 40), choose.randint(1, 4), choose.randint(1, 4)
    set_up, solvers = choose.choice([0, 100]), choose.choice([0, 0, 1, 2])
    has_limit = choose.random() < 0.5 or stages > 1
    output, every, offset = (
        choose.choice(["Gather", "File_write", "Reduce"]),
        choose.choice([5, 10]),
        seed % 2,
    )
    iterations = [[choose.randint(3, 12) for _ in range(solvers)] for _ in range(steps)]

    def program(p):
        noise = random.Random(seed * 10 + p.rank)
        read_input(p, set_up, took=10)
        for step in range(steps):
            with p.step():
                if has_limit:
                    p.call("Allreduce")
                for _ in range(stages):
                    halo(p, faces + p.rank)
                    p.work(noise.uniform(500, 1000) * (20 if noise.random() < 0.01 else 1))
                for count in iterations[step]:
                    p.call("Allreduce")
                    conjugate_gradients(p, count)
                if (step + offset) % every == 0:
                    p.call(output, took=noise.uniform(10, 3000))
        p.call("Reduce")

    return program


@with_and_without_stacks
def test_generated_loop_nests(stacks):
    for seed in range(40):
        ranks = run(generated(seed), 2)
        steps = find_steps(trace_of(ranks, stacks))
        assert steps.count == len(ranks[0].true_steps), seed
        for p in ranks:
            found = spans(steps, p.rank)
            assert [start for start, _ in found] == [start for start, _ in p.true_steps], seed
            assert [end for _, end in found[:-1]] == [end for _, end in p.true_steps[:-1]], seed


def arbitrary(seed):
    """Loops, branches, threads and pauses nested at random, with no true answer."""
    functions = [
        "Irecv",
        "Isend",
        "Waitall",
        "Test",
        "Allreduce",
        "Gather",
        "Sendrecv",
        "Barrier",
        "File_write",
    ]

    def block(p, shape, chance, depth):
        choose = random.Random(shape)
        for _ in range(choose.randint(1, 4)):
            kind, inner, most = choose.random(), choose.random(), choose.randint(1, 9)
            function, took, thread = (
                choose.choice(functions),
                choose.choice([0, 1, 1000]),
                choose.random() < 0.1,
            )
            if kind < 0.5 or depth == 3:
                p.thread = thread
                p.call(function, peer=chance.randrange(most), took=took * (inner < 0.8))
                p.work(took * chance.random() * (inner > 0.3))
            elif kind < 0.9:
                for _ in range(most if kind < 0.7 else chance.randint(0, most)):
                    block(p, inner, chance, depth + 1)
            elif chance.random() < 0.3:
                with p.paused():
                    p.work(5000)

    return lambda p: block(p, seed, random.Random(seed + p.rank), 0)


@pytest.mark.filterwarnings("error")
def test_steps_are_in_order_disjoint_and_within_the_run_whatever_the_program():
    with_steps = 0
    for seed in range(100):
        ranks = run(arbitrary(seed), 1 + seed % 3)
        steps = find_steps(trace_of(ranks, seed % 2, "finalized" if seed % 5 else "unfinished"))
        with_steps += steps.count > 0
        assert steps.table["step"].between(0, steps.count - 1).all(), seed
        assert steps.table.empty == (steps.count == 0), seed
        for rank, own in steps.table.groupby("rank"):
            edges = [0, *own[["start_ns", "end_ns"]].to_numpy().ravel(), ranks[rank].now]
            assert edges == sorted(edges), seed
    assert with_steps > 20


def test_the_search_ends_where_splitting_and_grouping_undo_each_other():
    def program(p):
        for test in range(8):
            if test % 4 > 1:
                p.call("Comm_dup")
            for topology in ("Cart_create", "Graph_create", "Dist_graph_create_adjacent"):
                with p.step():
                    p.call(topology)
                    for _ in range(19):
                        for form in ("", "v"):
                            p.call(f"Neighbor_{'alltoall' if test % 2 else 'allgather'}{form}", peer=0)

    assert find_steps(trace_of(run(program))).count > 0


def test_a_damaged_time_does_not_move_the_search_out_of_the_loop():
    def program(p):
        p.call("Bcast")
        for _ in range(30):
            p.work(1000)
            p.call("Allreduce")

    trace = trace_of(run(program))
    calls = trace.calls[trace.calls["function"] == "MPI_Allreduce"]
    trace.calls.loc[calls.index[-1], "start_ns"] = calls["start_ns"].iloc[0] + 1
    assert find_steps(trace).count == 30


@pytest.mark.parametrize(
    "program", [solver_that_changes_its_method, check_that_begins_late, planning_that_outlasts_the_steps]
)
def test_rounds_that_differ_do_not_mislead_where_there_are_stacks(program):
    assert_exact(program, stacks=True)


def test_a_wait_that_closes_each_step_marks_it():
    def program(p):
        for _ in range(20):
            for _ in range(3):
                halo(p)
                p.work(300)
            p.call("Waitall")

    assert count_of(program) == 20


def test_rare_long_work_is_a_checkpoint_where_the_rounds_exchange_and_reduce():
    def program(p):
        for step in range(2000):
            p.work(20 if step % 200 else 200_000)
            halo(p)
            p.call("Allreduce", took=60)

    assert count_of(program) == 2000


@pytest.mark.parametrize(
    "name",
    ["offset_update", "fft_execute_plan", "Plan::execute()", "time_loop(Setup const&)", "setup_and_run"],
)
def test_a_name_that_only_resembles_set_up_is_no_hint(name):
    def steps(p, then):
        for _ in range(100):
            p.work(1000)
            halo(p)
        then()

    def program(p):
        def statistics():
            for _ in range(30):
                p.work(1000)
                dot(p)

        holds_both = name == "setup_and_run"
        steps(p, statistics if holds_both else tuple)
        if not holds_both:
            statistics()

    steps.__code__ = steps.__code__.replace(co_name=name)
    assert count_of(program) == 100
