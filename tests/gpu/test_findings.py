"""The CUDA sample under the real recorder, on a stand-in GPU whose MPI copies at different moments.

What is asserted follows from the order of events, so it holds on a busy machine too. Where a late peer
could change that order, one rank exchanges with itself.
"""

from pathlib import Path

import pytest
from gpu.hardware import cuda as on_hardware
from support.cases import slow
from support.mpis import SAMPLES
from support.windows import assert_same_in_windows

from overlaptrace.analysis import analyse
from overlaptrace.render.report_json import report

pytestmark = pytest.mark.alone

STEPS = 4
both_cudas = pytest.mark.parametrize("cuda", [slow(12), 13], indirect=True)
OF_THE_EXCHANGE = {"blocking-test", "deferred-start", "serialized-messages", "host-staging", "early-sync"}


def line_of(text):
    lines = (SAMPLES / "halo_cuda.cu").read_text().splitlines()
    return f"halo_cuda.cu:{next(n for n, line in enumerate(lines, 1) if text in line)}"


@pytest.fixture
def halo(halo_cuda, tmp_path):
    def run(cuda, variant, mpi=None, work_ms=30, ranks=2):
        """Each message takes 4 ms to copy. Without `mpi`, the program stages them itself."""
        aware = ["sh", "-c", f'DOUBLE_MPI={mpi} LD_PRELOAD="$LD_PRELOAD:libaware.so" exec "$@"', "sh"]
        options = ["--variant", variant, "--send", "gpu-aware" if mpi else "host-staged", "--steps", STEPS]
        sizes = ["--bytes", 1 << 20, "--messages", 3, "--work-ms", work_ms]
        trace, done = cuda.trace(tmp_path, *aware * bool(mpi), halo_cuda, *options, *sizes, ranks=ranks)
        assert on_hardware.recording_faults(trace, done.stdout, STEPS, own_gpus=False) == []
        found = report(analyse(trace))
        assert sum(found["causes"].values()) == pytest.approx(found["overlap"]["exposed_seconds"], abs=1e-6)
        return found, {f["kind"]: f for f in found["findings"][::-1] if f["kind"] in OF_THE_EXCHANGE}

    return run


def answers(found):
    (row,) = found["progress"]
    return row["test_blocks"], row["start_transfers"], row["basis"]


@both_cudas
def test_copies_that_run_one_after_another_inside_test(halo, cuda):
    found, findings = halo(cuda, "serialized", "in-test")
    assert {kind: (f["site"], f["basis"]) for kind, f in findings.items()} == {
        "blocking-test": (line_of("MPI_Testall"), "observed"),
        "serialized-messages": (line_of("MPI_Testall"), "observed"),
        "deferred-start": (line_of("MPI_Startall"), "observed"),
    }
    assert answers(found) == (True, False, "observed")
    assert "kernel" in findings["deferred-start"]["remedy"]
    assert [device["copy_overlap"] for device in found["devices"]] == [0, 0]
    assert found["overlap"]["hidden"] < 0.1
    assert all(device["idle_communication_seconds"] > 0.045 for device in found["devices"])


@both_cudas
def test_copies_that_start_begins_run_beside_the_kernel(halo, cuda):
    found, findings = halo(cuda, "overlapped", "in-start", work_ms=200, ranks=1)
    assert findings == {}
    assert answers(found) == (False, True, "observed")
    assert all(device["copy_overlap"] > 0.5 for device in found["devices"])


def test_copies_that_the_sender_makes_are_seen_too(halo, cuda13):
    _, findings = halo(cuda13, "serialized", "pushed", ranks=1)
    assert findings["deferred-start"]["basis"] == findings["blocking-test"]["basis"] == "observed"


def test_copies_that_a_test_only_starts_are_late_but_block_nothing(halo, cuda13):
    found, findings = halo(cuda13, "serialized", "by-test")
    assert set(findings) == {"deferred-start"}
    assert answers(found)[1:] == (False, "observed")


@both_cudas
def test_a_device_sync_for_the_pack_and_staging_by_the_program(halo, cuda, tmp_path):
    found, findings = halo(cuda, "early-sync")
    # No copy goes from one rank's GPU to the other's, so this host can be cut as two would be.
    assert_same_in_windows(tmp_path)
    assert findings["early-sync"]["site"] == line_of("meant for the pack")
    assert "interior" in findings["early-sync"]["evidence"]
    assert findings["host-staging"]["basis"] == "observed"
    copies_seconds = 2 * STEPS * 2 * 3 * 4e-9 * 2**20
    assert found["causes"]["host-staging"] == pytest.approx(copies_seconds, rel=0.01)


def test_staging_beside_the_kernel_is_no_finding(halo, cuda13):
    _, findings = halo(cuda13, "overlapped", work_ms=400, ranks=1)
    assert not {"host-staging", "early-sync"} & set(findings)


def test_a_gpu_aware_mpi_that_copies_through_the_host(halo, cuda13):
    _, findings = halo(cuda13, "serialized", "staged")
    assert findings["host-staging"]["summary"].startswith("MPI is given GPU buffers")
    assert "early-sync" not in findings


def test_the_cupy_sample_passes_the_checks_of_the_hardware_test(cuda13, mpich, tmp_path):
    sample = [mpich.python, SAMPLES / "halo_cupy.py", "--variant", "early-sync", "--bytes", 1 << 20]
    stand_in = {"PYTHONPATH": str(Path(__file__).with_name("double"))}
    trace, done = cuda13.trace(tmp_path, *sample, "--steps", STEPS, env=stand_in)
    assert on_hardware.recording_faults(trace, done.stdout, STEPS, own_gpus=False) == []
    assert on_hardware.finding_faults(trace, "early-sync", "host-staged") == []
    assert on_hardware.recording_faults(trace, done.stdout, STEPS + 1, own_gpus=False)
    assert "a false early-sync finding" in on_hardware.finding_faults(trace, "overlapped", "host-staged")
