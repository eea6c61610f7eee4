"""PyTorch profiler files with exact answers. Times are in microseconds."""

import gzip
import itertools
import json
import random

import pytest
from support.kineto import ALL_REDUCE, GEMM, START, Training, reported
from support.mpis import overlaptrace

from overlaptrace.errors import TraceError
from overlaptrace.read.importers import pytorch, read_profiles
from overlaptrace.render.verdict import headline

STEPS = 10
BACKWARD = (("python_function", "train.py(40): backward"), ("python_function", "torch/x.py(9): all_reduce"))


def us(seconds):
    return round(seconds * 1e6)


def late_rank(facts="sequence", late=3000, size=2, within=()):
    job = Training(size, facts)
    for _ in range(STEPS):
        job.compute(*[3000] * (size - 1), 3000 + late)
        job.all_reduce(2000, within=within)
        job.step()
    return job


def by_kind(report):
    """Each finding, with its gain."""
    findings = report.summary.findings
    assert len({own.kind for own in findings}) == len(findings)
    return {own.kind: (own, report.outlook.gain(number)) for number, own in enumerate(findings)}


def notes(report):
    return " ".join([*report.summary.notes, report.outlook.note])


@pytest.mark.parametrize(
    ("facts", "offset"), [("sequence", -1000), ("group", 7000), ("none", 0), ("none", 7000)]
)
def test_the_late_rank_is_named_whatever_the_clocks(tmp_path, facts, offset):
    report = reported(late_rank(facts, size=3, within=BACKWARD).write(tmp_path, offsets={1: offset}))
    seconds, found = report.summary.seconds(), by_kind(report)
    assert (us(seconds["waiting"]), us(seconds["transfer"])) == (2 * 3000 * STEPS, 3 * 2000 * STEPS)
    late, gain = found["late-arrival"]
    assert (late.ranks, us(late.seconds), late.user_site) == ((0, 1), 2 * 3000 * STEPS, "train.py:40")
    assert late.evidence.startswith("Rank 2 arrived late at train.py:40: 10 times, by up to 3")
    # Balanced, each rank computes for 4 ms in place of rank 2's 6.
    assert gain.seconds == pytest.approx(2000e-6 * STEPS, rel=1e-3)
    exposed, gain = found["exposed-collective"]
    # No work follows the last one.
    assert (us(exposed.seconds), us(gain.seconds)) == (3 * 2000 * STEPS, 2000 * (STEPS - 1))
    assert report.summary.root_causes[["site", "ranks"]].to_numpy().tolist() == [["train.py:40", (2,)]]
    path = report.outlook.critical_path.lines
    assert (path["site"][0], path["ranks"][0], us(path["seconds"][0])) == (GEMM, (2,), 6000 * STEPS)
    assert us(report.summary.causes.groupby("cause")["seconds"].sum()["late-arrival"]) == us(late.seconds)


@pytest.mark.parametrize(
    ("facts", "offset"), [("sequence", 30), ("group", -40_000), ("none", 30), ("none", 1500)]
)
def test_a_clock_that_is_ahead_makes_no_rank_late(tmp_path, facts, offset):
    report = reported(late_rank(facts, late=0).write(tmp_path, offsets={1: offset}))
    assert report.summary.seconds()["waiting"] == 0
    assert list(by_kind(report)) == ["exposed-collective"]
    assert report.run.trace.ranks["clock_offset_ns"].tolist() == [0, 1000 * offset]


@pytest.mark.parametrize("facts", ["sequence", pytest.param("group", marks=pytest.mark.slow), "none"])
def test_profiles_that_begin_apart_and_lose_kernels(tmp_path, facts):
    job, lengths = Training(2, facts), random.Random(1).sample(range(500, 3000), 2 * STEPS)
    for late in lengths:
        job.compute(3000, 3000 + late)
        job.all_reduce(2000)
        job.step()
    job.events[0] = [(step, own) for step, own in job.events[0] if step != 7 or "nccl" not in own["name"]]
    report = reported(job.write(tmp_path, offsets={1: 4000}, first_steps={1: 2}))
    assert us(report.summary.seconds()["waiting"]) == sum(lengths[2:]) - lengths[7]
    assert report.summary.steps.groupby("rank")["step"].agg(["min", "max"]).to_numpy().tolist() == [
        [0, 19],
        [2, 19],
    ]
    assert "3 of 37 communication kernels could not be matched" in notes(report)


@pytest.mark.parametrize("facts", ["sequence", pytest.param("group", marks=pytest.mark.slow), "none"])
def test_waiting_is_charged_through_the_groups_to_the_rank_that_began_it(tmp_path, facts):
    job = Training(4, facts)
    for _ in range(STEPS):
        for _ in range(5):
            job.compute(1000, 1000, 1000, 1200)
            job.all_reduce(300, (0, 1))
            job.all_reduce(300, (2, 3))
        job.all_reduce(700, (0, 2))
        job.all_reduce(700, (1, 3))
        job.step()
    summary = (report := reported(job.write(tmp_path, offsets={2: 3000, 3: 3000}))).summary
    # With all four alike, a step would be 750 shorter. Only rank 3's own excess is a limit.
    assert 750 * STEPS <= us(by_kind(report)["late-arrival"][1].seconds) <= 1000 * STEPS
    assert (summary.account_by_rank()["waiting_ns"] // 1000).tolist() == [1000 * STEPS] * 3 + [0]
    assert set(summary.root_causes["ranks"]) == {(3,)}


@pytest.mark.parametrize("facts", ["sequence", "none"])
def test_a_stage_of_a_pipeline_waits_for_the_one_before(tmp_path, facts):
    job = Training(3, facts)
    for _ in range(STEPS):
        job.compute(4000, 1000, 1000)
        job.send(0, 1, 500)
        job.compute(0, 1000, 0)
        job.send(1, 2, 500)
        job.all_reduce(200)
        job.step()
    account = reported(job.write(tmp_path, offsets={2: 2500})).summary.account_by_rank()
    assert (account["waiting_ns"] // 1000 // STEPS).tolist() == [1500, 3000, 4500]


def test_kernels_that_do_not_end_together_stay_unmatched(tmp_path):
    paths = []
    for rank in range(2):
        job, choose = Training(2, "none"), random.Random(rank)
        for _ in range(3 * STEPS):
            job.compute(*[choose.randrange(3000, 9000)] * 2)
            job.all_reduce(choose.randrange(500, 2000))
        paths += job.write(tmp_path, [rank])
    report = reported(paths)
    assert report.summary.seconds()["waiting"] == 0
    assert "only 0% of the time in communication kernels is matched" in notes(report)


def test_one_rank_alone_has_a_finding_and_no_gain(tmp_path):
    report = reported(late_rank(within=[("user_annotation", "gradients")]).write(tmp_path, [0]))
    ((finding, gain),) = by_kind(report).values()
    assert (finding.site, finding.user_site, us(finding.seconds)) == ("allreduce", "gradients", 5000 * STEPS)
    assert "may be waiting" in finding.evidence
    assert gain is None
    assert "only 1 of the 2 ranks" in notes(report)


def test_ranks_may_reach_a_collective_from_different_places(tmp_path):
    paths = late_rank(within=[("user_annotation", "first, op_id = 3")]).write(tmp_path)
    paths[1].write_text(paths[1].read_text().replace("first", "second"))
    report = reported(paths)
    ((at, late),) = [own for own in enumerate(report.summary.findings) if own[1].kind == "late-arrival"]
    assert (late.user_site, late.evidence.split(":")[0]) == ("first", "Rank 1 arrived late at second")
    assert report.outlook.gain(at).seconds == pytest.approx(1500e-6 * STEPS, rel=1e-3)


def test_a_host_that_launches_late_is_balanced_too(tmp_path):
    job = Training(2)
    for _ in range(STEPS):
        job.host[1] += 4000
        job.compute(3000, 3000)
        job.all_reduce(5000)
        job.step()
    found = by_kind(reported(job.write(tmp_path)))
    assert found["late-arrival"][1].seconds == pytest.approx(2000e-6 * STEPS, rel=1e-3)
    # The compute can hide no more than its own length.
    assert us(found["exposed-collective"][1].seconds) == 3000 * (STEPS - 1)


def test_buckets_that_run_beside_the_backward_pass(tmp_path):
    """Each takes 1 ms once both ranks have it. Rank 1 needs 2.5 ms for one, and rank 0 only 2."""
    job, numbers = Training(2), itertools.count()

    def run(rank, name, stream, start, end):
        job.add(
            rank, "cuda_runtime", "cudaLaunchKernel", START - 900 + (n := next(numbers)), 1, correlation=n
        )
        job.add(rank, "kernel", name, start, end - start, stream, device=0, correlation=n)

    for begin in range(START, START + 11_700 * STEPS, 11_700):
        for rank, took in enumerate((2000, 2500)):
            for bucket in range(4):
                run(rank, GEMM, 7, begin + bucket * took, ready := begin + (bucket + 1) * took)
                run(
                    rank,
                    ALL_REDUCE,
                    20,
                    max(ready, begin + 2500 * bucket + 1000),
                    begin + 2500 * bucket + 3500,
                )
            run(rank, "adam", 7, begin + 11_000, begin + 11_700)
    report = reported(job.write(tmp_path, offsets={1: 1700}))
    late, gain = by_kind(report)["late-arrival"]
    assert (us(late.seconds), report.summary.overlap.hidden) == (1500 * STEPS, pytest.approx(5.5 / 8))
    assert gain.seconds == pytest.approx(1000e-6 * STEPS, rel=0.02)


@pytest.mark.parametrize("count", [1, 4])
def test_steps_are_timed_on_a_gpu_that_runs_behind_its_host(tmp_path, count):
    job = Training(2)
    for _ in range(count):
        job.compute(3000, 3000)
        job.all_reduce(2000)
        job.step(sync=False)
    report = reported(job.write(tmp_path))
    step = report.summary.typical_step
    assert (step["total"], step["source"], us(step["exposed_seconds"])) == (count, "ProfilerStep", 2000)
    assert us(step["seconds"]) == pytest.approx(5000, abs=3)
    assert us(by_kind(report)["exposed-collective"][1].seconds) == 2000 * (count - 1)


@pytest.mark.parametrize(
    ("facts", "operator", "kernel", "transfer"),
    [
        ("group", "aten::mm", "exchange", 2000),
        ("none", "symm_mem::exchange", "exchange", 2000),
        ("none", "aten::mm", "exchange", 0),
        ("group", "c10d::allgather_", "at::native::CatArrayBatchedCopy<float>(float*)", 0),
        ("none", "symm_mem::fused_all_gather_matmul", "exchange", 0),
    ],
)
def test_the_file_says_which_kernels_communicate(tmp_path, facts, operator, kernel, transfer):
    job = Training(1, facts)
    job.compute(3000)
    job.all_reduce(2000, kernel=kernel, within=[("cpu_op", operator)])
    assert us(reported(job.write(tmp_path)).summary.seconds()["transfer"]) == transfer


def test_a_host_that_only_launches_collectives_hides_none(tmp_path):
    job = Training(1)
    job.all_reduce(2000)
    assert reported(job.write(tmp_path)).summary.overlap.hidden == 0


def test_a_fused_kernel_is_compute_and_is_mentioned(tmp_path):
    job = Training(1)
    job.compute(3000, name="gemm_all_reduce_kernel")
    assert "fuse a matrix product with communication ran for 3" in notes(reported(job.write(tmp_path)))


@pytest.mark.parametrize(
    ("lost", "note"), [([-1], "1 kernel unfinished"), ([5], "lack 1 of"), ([5, 6, 7], "")]
)
def test_a_few_kernels_with_no_time_leave_a_verdict(tmp_path, lost, note):
    job = Training(1)
    for _ in range(120):
        job.compute(100)
    for at in lost:
        [own for _, own in job.events[0] if own["cat"] == "kernel"][at].update(ts=0, dur=0)
    trace = read_profiles(job.write(tmp_path))
    assert trace.complete == bool(note)
    assert note in " ".join(trace.import_notes)


def test_only_the_longest_operators_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(pytorch, "MOST_FRAMES", 50)
    monkeypatch.setattr(pytorch, "FRAMES_OF_A_FILE", 50)
    job = late_rank(size=1)
    for took in range(1, 1001):
        job.add(0, "cpu_op", "aten::mm", 1_000_000, took)
    trace = read_profiles(job.write(tmp_path))
    assert trace.regions["source"].value_counts().to_dict() == {"sampled": 50, "marked": STEPS}
    assert "up to 950 µs" in trace.import_notes[0]


@pytest.mark.parametrize(
    "event",
    [
        '"name": "a", "pid": 1, "args": {"a": inf, "b": -nan, "Process Group Description": , "c": N/A}',
        '"name": "torch\\cuda\\utils.py(2): f", "pid": 1, "args": {"a": 1,\n}',
        '"name": "{"device": "cpu"}\n(12): run", "pid": 1',
    ],
)
def test_what_kineto_writes_that_is_not_json(tmp_path, event):
    (path,) = late_rank(size=1).write(tmp_path)
    odd = '{"ph": "X", "cat": "python_function", ' + event + ', "tid": 1000, "ts": 1000000, "dur": 1}, '
    path.write_text(path.read_text().replace('"traceEvents": [', '"traceEvents": [' + odd * 9000))
    trace = read_profiles([path])
    assert (trace.complete, len(trace.device_work), len(trace.regions)) == (True, 2 * STEPS, 9000 + STEPS)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_that_is_cut_short_gives_what_it_holds(tmp_path, pack):
    (path,) = late_rank(size=1).write(tmp_path)
    path.write_bytes((whole := pack(path.read_bytes()))[: len(whole) * 3 // 4])
    summary = reported([path]).summary
    assert 0 < summary.devices["kernels"][0] < 2 * STEPS
    assert "cut short" in summary.trace.gaps[0]
    assert headline(summary).startswith("No verdict")


def test_gloo_is_named_as_the_reason_for_no_verdict(tmp_path):
    job = Training(1)
    job.add(0, "user_annotation", "gloo:all_reduce", 1_000_000, 500)
    with pytest.raises(TraceError, match="on the CPU, by gloo"):
        read_profiles(job.write(tmp_path))
    job.compute(3000)
    assert "by gloo" in read_profiles(job.write(tmp_path)).gaps[0]


def test_an_xpu_trace_reads_like_any_other(tmp_path):
    names = {"cuda_runtime": "xpu_runtime", "cudaLaunchKernel": "urEnqueueKernelLaunch"}
    names |= {"cudaDeviceSynchronize": "urQueueFinish", "ncclDevKernel": "oneccl"}
    for path in (paths := late_rank("none").write(tmp_path)):
        for old, new in names.items():
            path.write_text(path.read_text().replace(old, new))
    late, gain = by_kind(report := reported(paths))["late-arrival"]
    assert (us(late.seconds), gain.seconds) == (3000 * STEPS, pytest.approx(1500e-6 * STEPS, rel=1e-3))
    assert (report.run.trace.device_calls["kind"] == "stream-sync").sum() == 2 * STEPS


@pytest.mark.slow
def test_the_commands_work_on_matched_kernels(tmp_path):
    folder = tmp_path / "trace"
    overlaptrace("import", *late_rank(within=BACKWARD).write(tmp_path), "-o", folder)
    checked = overlaptrace(
        "check", folder, "--forbid", "late-arrival", "--forbid", "late-sender", check=False
    )
    assert "1 failed, 1 inconclusive" in checked.stdout
    assert "gone" not in overlaptrace("diff", folder, folder).stdout
    overlaptrace("view", folder, "-o", tmp_path / "view.html")
    assert "late-arrival" in (tmp_path / "view.html").read_text()
    found = json.loads(overlaptrace("report", folder, "--steps", "2:5", "--json").stdout)
    assert us(found["overlap"]["waiting_seconds"]) == 4 * 3000
