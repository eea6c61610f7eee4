"""`doctor` and `probe` on the stand-in."""

import json

import pytest
from support import mpis
from support.processes import run

from overlaptrace.doctor.checks import Status
from overlaptrace.doctor.gpu import hip


@pytest.fixture
def doctor(monkeypatch):
    def checks(environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        return [(check.status, check.finding) for check in hip.checks(60)]

    return checks


@pytest.mark.parametrize(("major", "version"), [(6, "0.4.0"), (7, "1.0.0")])
def test_doctor_names_hip_and_the_sdk(doctor, rocms, major, version):
    rocm = rocms(major)
    assert doctor(rocm.environment) == [
        (Status.OK, f"HIP {major}.2, 2 devices"),
        (Status.OK, f"{rocm.sdk}, version {version}"),
    ]


def test_doctor_on_a_login_node_still_finds_the_sdk(doctor, rocm):
    runtime, sdk = doctor(rocm.environment | {"DOUBLE_NO_GPU": "1"})
    assert (runtime, sdk[0]) == ((Status.NOTE, "HIP, but no usable device (error 100)"), Status.OK)


@pytest.mark.parametrize(
    ("lack", "finding"),
    [
        ("sdk", "not found"),
        ("version", "version 2.0.0, is not"),
        ("register", "without rocprofiler-register"),
    ],
)
def test_doctor_says_why_nothing_will_be_recorded(doctor, rocm, tmp_path, lack, finding):
    environment = rocm.environment | {"DOUBLE_SDK": "too-new"}
    if lack == "sdk":
        environment = rocm.without_sdk(tmp_path).environment | {"ROCP_TOOL_LIBRARIES": "/tool.so"}
    elif lack == "register":
        (source := tmp_path / "hip.c").write_text(
            "int hipRuntimeGetVersion(int *v) { *v = 50200000; return 0; }\n"
            "int hipGetDeviceCount(int *n) { *n = 1; return 0; }\n"
        )
        run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "libamdhip64.so"])
        environment = {"LD_LIBRARY_PATH": str(tmp_path)}
    (runtime, _), (status, text) = doctor(environment)
    assert (runtime, status, finding in text) == (Status.OK, Status.NOTE, True)


def probe(options, environment):
    mpi = mpis.require("mpich")
    arguments = ["probe", "--json", "--gpu", "hip", "--only", "support", *options.split()]
    return json.loads(mpis.overlaptrace(*arguments, "--", *mpi.command(), env=mpi.env | environment).stdout)


def test_probe_survives_an_mpi_that_cannot_read_device_memory(rocm):
    found = probe("--memory device,pinned,managed --operations isend", rocm.environment)
    results = {row["memory"]: row["result"] for row in found["support"]}
    assert results == {"device": "crash", "pinned": "ok", "managed": "ok"}
    assert (found["system"]["gpu"], found["system"]["versions"]["hip"]) == ("Stand-in 0", "7.2")


@pytest.mark.slow
def test_probe_tries_every_operation(rocm):
    found = probe("--memory pinned,managed", rocm.environment)
    assert {row["result"] for row in found["support"]} == {"ok"}


@pytest.mark.slow
def test_probe_does_not_blame_mpi_for_a_host_without_a_gpu(rocm):
    (row,) = probe("--memory device --operations isend", rocm.environment | {"DOUBLE_NO_GPU": "1"})["support"]
    assert (row["result"], "no ROCm-capable device" in row["detail"]) == ("unavailable", True)
