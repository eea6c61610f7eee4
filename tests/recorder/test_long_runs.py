"""A run that outgrows --max-size keeps its start, its latest steps and exact totals."""

import shutil

import pytest
from recorder.tracing import build, calls, recorded, trace_of
from support.cases import slow
from support.mpis import overlaptrace, require
from support.processes import start, stop
from support.windows import assert_same_in_windows

from overlaptrace.analysis import analyse
from overlaptrace.diff.comparison import diff
from overlaptrace.diff.measure import measure
from overlaptrace.diff.reading import Reading
from overlaptrace.errors import TraceError
from overlaptrace.read import load
from overlaptrace.render.report_json import report

STEPS, ROOM = 20_000, 500_000
STEP_BYTES = sum(4 * (step % 997 + 1) for step in range(STEPS))


def long_run(mpi, how, steps=STEPS):
    return [*build(mpi, "long_run.c"), steps, how]


def assert_matched_rightly(trace):
    table, sizes = trace.messages, trace.operations["bytes"].to_numpy()
    assert (sizes[table["send"]] == table["bytes"]).all()
    assert (table["sent_ns"] > trace.pauses["end_ns"].max()).sum() > 200
    assert (trace.operations.query("collective >= 0").groupby("collective")["bytes"].nunique() == 1).all()


@pytest.mark.alone
@pytest.mark.parametrize(
    ("mpi", "how", "plain"),
    [
        slow("mpich", "plain", "0"),
        ("mpich", "plain", "1"),
        slow("mpich", "tags", "0"),
        ("mpich", "threads", "0"),
        ("openmpi", "plain", "0"),
        slow("openmpi", "plain", "1"),
        ("openmpi", "tags", "0"),
        slow("openmpi", "threads", "0"),
    ],
    indirect=["mpi"],
)
def test_totals_are_exact_and_the_latest_messages_match(mpi, how, plain, tmp_path):
    # Four threads that spin would take turns on two cores.
    env = {"OVERLAPTRACE_PLAIN_WRITES": plain, "OMPI_MCA_mpi_yield_when_idle": "1"}
    trace_of(mpi, tmp_path, *long_run(mpi, how), max_bytes=ROOM, env=env)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 2 * ROOM
    found = report(assert_same_in_windows(tmp_path))
    assert found["complete"]
    series = 2 + 2 * (how == "threads")
    assert {name: found["calls"][f"MPI_{name}"]["count"] for name in ("Isend", "Allreduce", "Cancel")} == {
        "Isend": series * STEPS,
        "Allreduce": 2 * STEPS,
        "Cancel": 2 * STEPS // 10,
    }
    assert found["calls"]["MPI_Comm_size"]["count"] == 3 * STEPS + 2
    assert found["messages"]["bytes"] == series * STEP_BYTES + 8
    assert (found["messages"]["matched"], found["messages"]["unmatched"]) == (series * STEPS + 2, 0)
    assert found["left_out"]["calls"] > 4 * STEPS
    assert found["time"]["paused"] > found["run_seconds"] > 0
    assert any("outgrew --max-size" in note for note in found["notes"])
    trace = load(tmp_path)
    assert_matched_rightly(trace)
    for _, made in calls(trace).groupby("rank"):
        assert {"MPI_Init_thread", "MPI_Finalize"} <= set(made["function"])
    # The gap begins equally long after each rank's MPI_Init, so one that left it early may lose this call.
    assert "MPI_Comm_dup" in set(calls(trace)["function"])


def test_a_run_that_fits_is_whole_though_it_has_parts(mpich, tmp_path):
    trace = trace_of(mpich, tmp_path, *long_run(mpich, "plain", 1000), max_bytes=ROOM)
    assert list(tmp_path.glob("*.otr.*"))
    assert (trace.left_out, len(trace.pauses), len(trace.messages)) == (None, 0, 2002)


@pytest.mark.alone
def test_a_late_crash_shows_its_last_calls(mpich, tmp_path):
    mpich.run(*recorded(tmp_path, *long_run(mpich, "crash"), max_bytes=ROOM), check=False)
    trace = load(tmp_path)
    assert_matched_rightly(trace)
    found = report(analyse(trace))
    assert [(rank["open_call"], rank["waits_for"]) for rank in found["ranks"]] == [
        ("MPI_Bcast", [1]),
        (None, []),
    ]
    assert found["calls"]["MPI_Allreduce"]["count"] == 2 * STEPS


@pytest.mark.alone
@pytest.mark.slow
def test_a_running_job_can_be_read_while_it_drops_parts(mpich, tmp_path):
    job = start(mpich.command(*recorded(tmp_path, *long_run(mpich, "plain", 10**9), max_bytes=4 * ROOM)))
    try:
        seen = []
        while len(seen) < 10:
            if len(list(tmp_path.glob("*.otl"))) == 2:
                seen.append(report(analyse(load(tmp_path)))["calls"]["MPI_Allreduce"]["count"])
            assert job.poll() is None
    finally:
        stop(job)
    assert seen == sorted(seen)


@pytest.fixture(scope="module")
def dropped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dropped")
    trace_of(mpich := require("mpich"), folder, *long_run(mpich, "plain", 5000), max_bytes=ROOM)
    return folder


@pytest.mark.parametrize("pattern", ["rank1.*.otr.*", "*.otl"])
def test_a_lost_part_or_summary_is_named(dropped, pattern, tmp_path):
    copy = shutil.copytree(dropped, tmp_path / "copy")
    sorted(copy.glob(pattern))[-1].unlink()
    assert any("a part or its summary is lost" in gap for gap in analyse(load(copy)).trace.gaps)


def test_a_damaged_summary_is_named(dropped, tmp_path):
    copy = shutil.copytree(dropped, tmp_path / "copy")
    summary = next(copy.glob("*.otl"))
    summary.write_bytes(summary.read_bytes()[:-5])
    with pytest.raises(TraceError, match=f"{summary.name} is damaged"):
        load(copy)


def test_a_baseline_stands_for_the_whole_run(dropped):
    reading = Reading(dropped)
    profile, ranks = measure(reading), reading.trace.ranks
    assert profile.kept_share < 1
    assert profile.totals["run"].mean * 1e9 == pytest.approx(
        (ranks["end_ns"] - ranks["start_ns"]).mean(), rel=0.1
    )


@pytest.mark.alone
def test_a_wait_keeps_a_receive_that_was_posted_while_its_peer_dropped_records(mpich, tmp_path):
    analysis = analyse(trace_of(mpich, tmp_path, *long_run(mpich, "late", 5000), max_bytes=ROOM))
    assert analysis.findings[0].kind == "late-sender"
    assert analysis.findings[0].seconds > 0.1


def test_limits_are_checked_on_the_latest_part(dropped):
    done = overlaptrace("check", dropped, "--max-exposed", "1%", check=False)
    assert done.returncode in (1, 3)  # a busy machine makes it inconclusive
    assert "outgrew --max-size, so this is of the run from" in " ".join((done.stdout + done.stderr).split())


def test_a_run_compares_with_a_whole_trace_of_itself(dropped, mpich, tmp_path):
    trace_of(mpich, tmp_path, *long_run(mpich, "plain", 5000))
    whole, kept = measure(Reading(tmp_path)), measure(Reading(dropped))
    assert kept.operations == pytest.approx(whole.operations, rel=0.05)
    found = diff(whole, kept)
    assert "gone" not in {row.verdict for table in found.tables.values() for row in table}
    assert any("scaled up" in warning for warning in found.warnings)
