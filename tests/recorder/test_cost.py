"""What recording costs, in counts and sizes, and the estimate of its time. The benchmark measures speeds."""

import os
import re
import shutil
import subprocess

import pytest
from recorder.tracing import build, counts, recorded, trace_of
from support import mpis
from support.built import Job
from support.processes import missing, run

from overlaptrace.analysis import analyse
from overlaptrace.analysis.thresholds import NATIVE_SPIN_NS, PYTHON_SPIN_NS
from overlaptrace.read import load
from overlaptrace.render.report_json import report
from overlaptrace.render.terminal import print_report

ROUNDS, CALLS_A_ROUND = 100_000, 9
CLOCK_SOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"

pytestmark = pytest.mark.skipif("RECORDER_PRELOAD" in os.environ, reason="a sanitizer has its own malloc")


def figures(done):
    return {name: int(value) for name, value in map(str.split, done.stdout.splitlines())}


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    """Its folder, and what it printed."""
    mpich, folder = mpis.require("mpich"), tmp_path_factory.mktemp("steady")
    yield folder, figures(mpich.run(*recorded(folder, *build(mpich, "steady.c"), ROUNDS), ranks=1))
    shutil.rmtree(folder)


def test_common_calls_allocate_nothing(long_run):
    _, printed = long_run
    assert printed["first_allocations"] > 0
    assert printed["allocations"] == 0


def test_memory_does_not_grow_with_the_trace(mpich, long_run):
    folder, printed = long_run
    assert sum(path.stat().st_size for path in folder.iterdir()) > 25e6
    untraced = figures(mpich.run(*build(mpich, "steady.c"), ROUNDS, ranks=1))
    assert printed["peak_kib"] - untraced["peak_kib"] < 20e6 / 1024


def test_a_call_takes_one_record_through_every_size_of_window(long_run):
    folder, _ = long_run
    trace = load(folder)
    assert trace.complete
    assert counts(trace)["MPI_Wait"] == 2 * (ROUNDS + 10)
    assert set(trace.operations["state"]) == {"complete"}
    assert sum(path.stat().st_size for path in folder.iterdir()) < 32.5 * ROUNDS * CALLS_A_ROUND


def system_calls(mpich, tmp_path, *program):
    if not shutil.which("strace"):
        missing("strace is not installed")
    log = tmp_path / "strace"
    if subprocess.run(["strace", "-o", log, "true"], capture_output=True).returncode:
        pytest.skip("ptrace is not allowed here")
    mpich.run("strace", "-o", log, *recorded(tmp_path / "trace", *program), ranks=1)
    return log.read_text()


def test_a_buffer_that_cannot_be_watched_is_not_looked_up_at_every_post(mpich, tmp_path):
    assert 0 < system_calls(mpich, tmp_path, *build(mpich, "mapped_file.c")).count("/proc/self/maps") < 1000


def test_common_calls_make_no_system_call(mpich, tmp_path):
    log = system_calls(mpich, tmp_path, *build(mpich, "steady.c"), ROUNDS // 4)
    stretch = re.search("stretch-begins(.*)stretch-ends", log, re.DOTALL)[1]
    # What remains is the CPU clock, once in 100 µs, and the mapping of each window.
    made = [line for line in stretch.splitlines() if "CLOCK_MONOTONIC" not in line]
    assert len(made) < ROUNDS // 4 * CALLS_A_ROUND / 20


def test_an_unsteady_counter_is_not_used(mpich, tmp_path):
    if not os.path.exists(CLOCK_SOURCE):
        pytest.skip("this kernel names no clock source, so every other test has used the fallback")
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"]).returncode:
        missing("hiding the clock source needs root and mount namespaces")
    (source := tmp_path / "source").write_text("hpet\n")
    script = f'mount --bind "{source}" {CLOCK_SOURCE} && exec "$@"'
    job = mpich.command(*recorded(tmp_path / "trace", *build(mpich, "steady.c"), 100), ranks=1)
    run(["unshare", "--mount", "sh", "-c", script, "sh", *job])
    (file,) = (tmp_path / "trace").glob("*.otr")
    assert memoryview(file.read_bytes()[48:56]).cast("d")[0] == 1  # ticks per nanosecond
    trace = load(tmp_path / "trace")
    assert trace.complete
    before, finalize = trace.calls.tail(2).itertuples()
    assert finalize.start_ns - before.end_ns >= 50e6  # the program's sleep


def test_the_recorder_and_the_analysis_agree_on_what_a_spin_is():
    source = (mpis.ROOT / "interpose/trace/call.c").read_text()
    found = {kind: int(ns) for kind, ns in re.findall(r"\.(\w+)_spin = clock_ticks_in\((\d+)\)", source)}
    assert found == {"native": NATIVE_SPIN_NS, "python": PYTHON_SPIN_NS}


def test_every_rank_estimates_its_overhead_and_measuring_it_leaves_no_call(mpi, tmp_path):
    trace = trace_of(mpi, tmp_path, *build(mpi, "habits.c"), "long")
    assert (trace.ranks["overhead_ns"] > 0).all()
    assert not {"MPI_Irecv", "MPI_Isend", "MPI_Test", "MPI_Waitall"} & counts(trace).keys()


@pytest.mark.parametrize(
    ("estimates", "expected"),
    [((10_000, 30_000), {"seconds": 40e-6, "share": 0.02}), ((10_000,), None), ((10_000, "-5"), None)],
)
def test_the_report_sums_the_estimates_if_all_ranks_have_one(estimates, expected, tmp_path, capsys):
    job = Job(2)
    for rank, estimate in zip(job.ranks, estimates, strict=False):
        rank.fact("overhead_ns", estimate)
    analysis = analyse(job.load(tmp_path, end=1000))
    assert report(analysis)["recorder_overhead"] == (expected and pytest.approx(expected))
    print_report(analysis)
    said = "Recording cost about 40 µs summed over ranks, 2.0% of the run."
    assert (said in capsys.readouterr().out) == bool(expected)
