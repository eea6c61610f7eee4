"""The verdicts on samples/halo_opencl.c, and the commands that look at an OpenCL device."""

import json
import os
import sys

import pytest
from gpu.hardware import opencl as on_hardware
from support import mpis
from support.processes import run

import overlaptrace
from overlaptrace.analysis import analyse
from overlaptrace.doctor import Status
from overlaptrace.doctor.gpu import opencl as doctor
from overlaptrace.render.verdict import headline


@pytest.mark.alone
@pytest.mark.parametrize("variant", on_hardware.EXPECTED)
@pytest.mark.parametrize("name", ["mpich", pytest.param("openmpi", marks=pytest.mark.slow)])
def test_each_variant_gets_its_verdict(halo, pocl, name, variant, tmp_path):
    mpi = mpis.require(name)
    done = mpi.trace(tmp_path, halo(mpi), *on_hardware.arguments(variant), "--interior", "sleeps", env=pocl)
    trace = overlaptrace.load(tmp_path)
    assert on_hardware.recording_faults(trace, done.stdout) == []
    assert on_hardware.verdict_faults(trace, variant) == []
    assert on_hardware.verdict_faults(trace, "overlapped" if variant == "serialized" else "serialized")
    if variant != "host-staged":
        assert ("is hidden behind compute" in headline(analyse(trace))) == (variant == "overlapped")


@pytest.mark.alone
@pytest.mark.parametrize("name", [pytest.param("mpich", marks=pytest.mark.slow), "debian-mpich"])
def test_a_kernel_that_shares_the_ranks_one_core_hides_nothing(halo, pocl, name, tmp_path):
    """Debian's hwloc starts PoCL's workers inside MPI_Init."""
    mpi, options = mpis.require(name), ["--variant", "overlapped", "--interior", "computes", "--steps", 8]
    one_core = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    done = mpi.trace(tmp_path, *one_core, halo(mpi), *options, env=pocl, ranks=1, flags=["--sampling", "on"])
    analysis = analyse(overlaptrace.load(tmp_path))
    assert "correct; rank 0's interior computed" in done.stdout
    assert (analysis.trace.device_work["name"] == "interior").sum() == 8 + on_hardware.TRIALS
    if analysis.trace.ranks["threads"][0] == "sampled":
        assert analysis.overlap.hidden_high < 0.5 and analysis.trace.thread_states["thread"].nunique() > 1
    else:
        assert any("is a ceiling" in note for note in analysis.notes)


def test_doctor_names_the_device_and_a_loader_that_takes_no_layer(pocl, old_loader, monkeypatch, tmp_path):
    def checks(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return list(doctor.checks(60))

    device, layer = checks(pocl)
    assert ("1 device: pthread" in device.finding, layer.status) == (True, Status.OK)
    assert (on_hardware.devices(), on_hardware.devices(is_named=True)) == (0, 1)
    _, layer = checks(old_loader)
    assert (layer.status, "ignores OPENCL_LAYERS" in layer.finding) == (Status.NOTE, True)
    (none,) = checks({"OCL_ICD_VENDORS": str(tmp_path)})
    assert "no device" in none.finding


def probed(mpich, pocl, *options, **variables):
    arguments = [
        "probe",
        "--json",
        "--only",
        "support",
        "--operations",
        "isend",
        *options,
        "--",
        *mpich.command(),
    ]
    found = json.loads(mpis.overlaptrace(*arguments, env=pocl | variables).stdout)
    return found["system"], {row["memory"]: row["result"] for row in found["support"]}


@pytest.mark.parametrize("pointers", ["SVM", pytest.param("USM", marks=pytest.mark.slow)])
def test_the_probe_takes_the_memory_of_a_named_device(mpich, pocl, other_layer, pointers):
    layers = {"OPENCL_LAYERS": str(other_layer)} if pointers == "USM" else {}
    system, results = probed(mpich, pocl, "--gpu", "opencl", **layers)
    assert results == dict.fromkeys(["host", "pinned", "device", "managed"], "ok")
    assert system["gpu"].startswith("pthread") and pointers in system["versions"]["opencl"]


def test_the_probe_passes_over_a_cpu_that_was_not_asked_for(pocl):
    program = "from overlaptrace.probe.ranks.gpus.opencl import open_gpu; open_gpu(0, False)"
    assert "NotInstalled: OpenCL has no GPU" in run([sys.executable, "-c", program], pocl, check=False).stderr
