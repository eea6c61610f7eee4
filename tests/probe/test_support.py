"""The support matrix under real launchers, with operations that are made to fail."""

import contextlib
import os
import signal
import sys
import time
import uuid
from pathlib import Path

import pytest
from support import mpis, processes
from support.cases import slow

from overlaptrace.probe.ranks import catalog

FAKE_GPU = {"PYTHONPATH": str(mpis.ROOT / "tests" / "samples" / "fake_gpu")}


def not_ok(found, memory="host"):
    rows = [row for row in found["support"] if row["memory"] == memory]
    assert rows
    return {row["operation"]: row["result"] for row in rows if row["result"] != "ok"}


def processes_marked(mark):
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark.encode() in (entry / "environ").read_bytes():
                found.append((entry / "cmdline").read_bytes())
    return found


@pytest.mark.alone
@pytest.mark.slow
def test_matrix_shows_exactly_the_three_faults_and_leaves_no_process(mpi, probe, with_faults):
    mark = uuid.uuid4().hex
    env = {"FAULTS": "crash,hang,wrong", "TEST_MARK": mark}
    found = probe(with_faults(mpi), "--only support --memory host --timeout 2s", env)

    assert [row["operation"] for row in found["support"]] == list(catalog.OPERATIONS)
    assert not_ok(found) == {"bcast": "crash", "gather": "hang", "allreduce": "wrong"}
    details = {row["operation"]: row["detail"] for row in found["support"]}
    assert details["bcast"] == "SIGSEGV"
    assert details["allreduce"].startswith("rank 1: 1 of 8 doubles differ; element 7")
    assert processes_marked(mark) == []


@pytest.mark.slow
def test_an_error_on_one_rank_is_no_hang_and_broken_operations_are_not_timed(mpich, probe, with_faults):
    options = "--memory host --operations isend,bcast,scatter,allgather --sizes 4KiB"
    found = probe(with_faults(mpich), options, {"FAULTS": "crash,error"})
    assert not_ok(found) == {"bcast": "crash", "scatter": "error"}
    assert [row["operation"] for row in found["progress"] + found["collectives"]] == ["isend", "allgather"]


def test_a_crash_while_timing_costs_one_cell(mpich, probe, with_faults):
    options = "--only progress --operations bcast,allgather --sizes 4KiB"
    found = probe(with_faults(mpich), options, {"FAULTS": "crash"})
    assert [row["operation"] for row in found["collectives"]] == ["allgather"]
    assert found["notes"][-1] == "No figures for intra-node bcast of 4 KiB: crash (SIGSEGV)."


def test_a_crash_that_does_not_recur_is_noted_and_blames_no_cell(mpich, probe, with_faults, tmp_path):
    env = {"FAULTS": "once", "FAULTS_MARKER": str(tmp_path / "crashed")}
    found = probe(with_faults(mpich), "--only support --memory host --operations send,bcast,reduce", env)
    assert not_ok(found) == {}
    assert "crash: SIGSEGV" in found["notes"][-1]


@pytest.mark.parametrize("number", [slow(signal.SIGINT), signal.SIGTERM])
def test_an_interrupted_probe_leaves_no_process_and_no_trace(mpich, with_faults, tmp_path, number):
    if signal.getsignal(number) == signal.SIG_IGN:
        pytest.skip("this signal is ignored here, and the probe would inherit that")
    mark, hanging = uuid.uuid4().hex, tmp_path / "hanging"
    options = ["--only", "progress", "--operations", "ibcast", "--sizes", "4KiB"]
    command = [sys.executable, "-m", "overlaptrace", "probe", *options]
    env = {
        "FAULTS": "traced-sticks",
        "TMPDIR": str(tmp_path),
        "FAULTS_MARKER": str(hanging),
        "TEST_MARK": mark,
    }
    driver = processes.start([*command, "--", *with_faults(mpich).command()], env)
    try:
        deadline = time.monotonic() + 60
        while not hanging.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert len(processes_marked(mark)) > 3
        assert list(tmp_path.glob("overlaptrace*/*/*.otr"))
        os.kill(driver.pid, number)
        assert driver.wait(30) != 0
        assert processes_marked(mark) == []
        assert list(tmp_path.glob("overlaptrace*")) == []
    finally:
        processes.stop(driver)


@pytest.mark.slow_on_openmpi
def test_all_operations_work_on_three_ranks_and_gpu_memory_is_unavailable_without_cupy(mpi, probe, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('no libcuda')")
    found = probe(mpi, "--only support", {"PYTHONPATH": str(tmp_path)}, ranks=3)
    assert not_ok(found) == {}
    on_gpu = {(row["result"], row["detail"]) for row in found["support"] if row["memory"] != "host"}
    assert on_gpu == {("unavailable", "CuPy does not load: no libcuda")}


@pytest.mark.slow
def test_every_kind_of_memory_under_a_gpu_aware_mpi(mpich, probe):
    found = probe(mpich, "--only support", FAKE_GPU | {"FAKE_CUPY_AWARE_MPI": "1"})
    assert [not_ok(found, memory) for memory in catalog.MEMORY_KINDS] == [{}] * 4
    assert found["system"]["gpu"] == "Fake GPU"


def test_device_memory_crashes_an_mpi_that_cannot_read_it(mpich, probe):
    found = probe(mpich, "--only support --memory device,managed --operations isend,iallreduce", FAKE_GPU)
    assert not_ok(found, "device") == {"isend": "crash", "iallreduce": "crash"}
    assert not_ok(found, "managed") == {}


def test_one_rank_without_a_gpu_is_not_blamed_on_mpi(mpich, probe):
    env = FAKE_GPU | {"FAKE_CUPY_NO_GPU_ON_RANK": "1"}
    [row] = probe(mpich, "--only support --memory device --operations allreduce", env)["support"]
    assert row["result"] == "unavailable"
    assert "cudaErrorNoDevice" in row["detail"]


@pytest.mark.parametrize(
    ("name", "version", "lacking"),
    [
        ("debian-mpich", "MPICH Version: 4", {}),
        ("debian-openmpi", "Open MPI v4", {"partitioned": "unavailable"}),
    ],
)
def test_the_launchers_own_library_is_probed(probe, name, version, lacking):
    found = probe(mpis.require(name), "--only support --memory host --operations isend,partitioned")
    assert found["system"]["mpi"].startswith(version)
    assert not_ok(found) == lacking


@pytest.mark.slow
def test_the_ranks_python_needs_no_overlaptrace(openmpi, probe):
    found = probe(openmpi, f"--memory host --operations isend --sizes 4KiB --python {openmpi.python}")
    assert not_ok(found) == {}
    assert found["progress"][0]["tests"] >= 1
