"""`doctor`, `probe` and `make test-gpu`, on the stand-in driver."""

import json
import sys

import pytest
from gpu.hardware import level_zero as on_hardware
from support import mpis
from support.cases import slow
from support.processes import run

import overlaptrace
from overlaptrace.doctor.gpu import level_zero as doctor
from overlaptrace.probe.ranks import catalog


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, [("ok", "Level Zero, 2 devices"), ("ok", "libpti_view.so.1")]),
        ({"DOUBLE_DRIVER": "none"}, [("note", "no usable device")]),
        slow({"OVERLAPTRACE_PTI": "off"}, [("ok", "2 devices"), ("note", "is off")]),
        slow({"OVERLAPTRACE_PTI": "/no/pti.so"}, [("ok", "2 devices"), ("note", "cannot be loaded")]),
        slow({"OVERLAPTRACE_PTI": "alone"}, [("ok", "2 devices"), ("note", "lacks libxptifw.so")]),
        slow({"OVERLAPTRACE_PTI": "libm.so.6"}, [("ok", "2 devices"), ("note", "is not a PTI")]),
        slow({"DOUBLE_DRIVER": "ancient"}, [("ok", "2 devices"), ("note", "needs a newer driver")]),
    ],
)
def test_doctor_says_what_it_found_and_what_is_missing(double, monkeypatch, tmp_path, variables, expected):
    for name, value in (double.environment | variables).items():
        monkeypatch.setenv(name, str(double.copied(double.pti, tmp_path)) if value == "alone" else value)
    monkeypatch.syspath_prepend(double.environment["PYTHONPATH"])
    for check, (status, words) in zip(doctor.checks(60), expected, strict=True):
        assert check.status == status and words in check.finding


@pytest.mark.parametrize("operations", [["--operations", "isend"], slow([])])
def test_probe_survives_an_mpi_that_cannot_read_device_memory(double, mpich, operations):
    options = ["--json", "--gpu", "level-zero", "--only", "support", "--memory", "pinned,device,managed"]
    done = mpis.overlaptrace(
        "probe", *options, *operations, "--", *mpich.command(), env=double.environment, timeout=600
    )
    found = json.loads(done.stdout)
    results = {
        memory: {row["result"] for row in found["support"] if row["memory"] == memory}
        for memory in catalog.MEMORY_KINDS[1:]
    }
    assert results == {"pinned": {"ok"}, "device": {"crash"}, "managed": {"ok"}}
    assert found["system"]["gpu"] == "Stand-in GPU"


@pytest.mark.slow
@pytest.mark.alone
def test_the_checks_for_real_hardware_pass_and_can_fail(double, tmp_path):
    command = [
        sys.executable,
        mpis.ROOT / "tests/gpu/on_hardware.py",
        "--vendor",
        "level-zero",
        "-o",
        tmp_path,
    ]
    assert run(command, env=double.environment).stdout.count("passed") == 2
    folder = tmp_path / "level-zero-regular-pinned"
    trace, output = overlaptrace.load(folder), (folder / "output.txt").read_text().splitlines()[0]
    assert on_hardware.faults(trace, output, "pinned") == []
    assert on_hardware.faults(trace, output, "device") == ["the buffers are taken for ['pinned'] memory"]
    assert len(on_hardware.faults(trace, output, "pinned", steps=4)) == 2
    assert "by its events" in on_hardware.faults(trace, output.replace("20000000", "30000000"), "pinned")[0]
