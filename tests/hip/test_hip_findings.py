"""The halo sample, translated to HIP, on the stand-in. What is asserted follows from the order of events."""

import sys

import pytest
from gpu import toolkits
from gpu.hardware import cuda as checks
from gpu.hardware import hip as on_hardware
from support import mpis
from support.processes import run

from overlaptrace.analysis import analyse
from overlaptrace.render.report_json import report

pytestmark = pytest.mark.alone

STEPS = 4


@pytest.fixture(scope="module")
def source(rocm):
    return on_hardware.translated_sample(rocm.root)


@pytest.fixture
def halo(rocm, source, tmp_path):
    def findings(variant, work_ms, ranks):
        options = ["--variant", variant, "--steps", STEPS, "--work-ms", work_ms, "--bytes", 1 << 20]
        program = rocm.program(source, mpis.require("mpich"))
        trace, done = rocm.trace(tmp_path, program, *options, "--messages", 3, ranks=ranks)
        assert checks.recording_faults(trace, done.stdout, STEPS, own_gpus=False) == []
        found = report(analyse(trace))
        return found, {finding["kind"]: finding for finding in found["findings"][::-1]}

    return findings


def test_a_device_sync_for_the_pack_and_staging_by_the_program(halo, source):
    found, findings = halo("early-sync", work_ms=30, ranks=2)
    line = next(
        n for n, text in enumerate(source.read_text().splitlines(), 1) if "meant for the pack" in text
    )
    assert findings["early-sync"]["site"] == f"halo_hip.hip:{line}"
    assert findings["early-sync"]["evidence"].startswith("hipDeviceSynchronize also waited")
    assert findings["early-sync"]["basis"] == findings["host-staging"]["basis"] == "observed"
    copies_seconds = 2 * STEPS * 2 * 3 * 4e-9 * 2**20
    assert found["causes"]["host-staging"] == pytest.approx(copies_seconds, rel=0.01)
    assert [(device["rank"], device["device"]) for device in found["devices"]] == [(0, 0), (1, 1)]


def test_staging_beside_the_kernel_is_no_finding(halo):
    found, findings = halo("overlapped", work_ms=400, ranks=1)
    assert not {"host-staging", "early-sync"} & set(findings)
    assert found["devices"][0]["kernels"] == 3 * STEPS + checks.TRIALS


@pytest.mark.slow
def test_the_hardware_test_builds_and_judges_the_sample(rocm, tmp_path):
    command = [sys.executable, toolkits.ROOT / "tests/gpu/on_hardware.py", "--vendor", "hip", "-o", tmp_path]
    done = run(command, env=rocm.environment, timeout=300)
    assert done.stdout.count("passed  hip-") == 3
    assert (tmp_path / "hip-early-sync-host-staged").is_dir()
    refused = run(command, env=rocm.environment | {"DOUBLE_SDK": "refuses"}, timeout=300, check=False)
    assert (refused.returncode, "passed" in refused.stdout) == (1, False)
