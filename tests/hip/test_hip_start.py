"""The stand-in aborts, as ROCm does, if it sees a tool and finds no SDK."""

import re
import shutil
from pathlib import Path

import pytest
from support.cases import slow
from support.processes import run

from overlaptrace.record import gpus
from overlaptrace.resources import recorder_library

PRIVATELY_LOADED = """
import ctypes, sys
from mpi4py import MPI
hip, memory = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
hip.hipMalloc(ctypes.byref(memory), ctypes.c_size_t(64))
hip.hipMemset(memory, 0, ctypes.c_size_t(64))
hip.hipDeviceSynchronize()
MPI.COMM_WORLD.Barrier()
"""
STARTS_HSA = """
import ctypes, sys
from mpi4py import MPI
ctypes.CDLL(sys.argv[1])
assert ctypes.CDLL("libhsa-runtime64.so.1").hsa_init() == 0
"""


def outcome(trace):
    (row,) = trace.ranks[["gpu", "gpu_problem"]].itertuples(index=False)
    return tuple(row)


@pytest.fixture
def bare(rocm, tmp_path):
    return rocm.without_sdk(tmp_path / "bare")


def test_without_the_sdk_the_job_runs_and_the_report_says_what_is_missing(scene, rocm, bare):
    trace, done = scene("kernel", bare, built_with=rocm)
    state, problem = outcome(trace)
    assert (state, "install ROCm's rocprofiler-sdk" in problem) == ("absent", True)
    assert done.stdout.split() == ["tools:"]
    assert "MPI_Barrier" in set(trace.calls["function"])


@pytest.mark.slow
def test_that_is_known_even_if_mpi_never_ends(scene, rocm, bare):
    trace, _ = scene("exits-early", bare, built_with=rocm, check=False)
    assert outcome(trace)[0] == "absent"


@pytest.mark.parametrize(("library", "state"), [("libomptarget.so", "absent"), slow("libother.so", "none")])
def test_openmp_offloading_needs_the_sdk_as_hip_does(bare, mpich, tmp_path, library, state):
    run(["cc", "-shared", "-x", "c", "/dev/null", "-o", tmp_path / library])
    trace, _ = bare.trace(tmp_path / "trace", mpich.python, "-c", STARTS_HSA, tmp_path / library)
    assert outcome(trace)[0] == state


@pytest.mark.slow
def test_each_rank_goes_by_what_its_own_host_has(rocm, bare, mpich, tmp_path):
    choose = f'[ $PMI_RANK = 1 ] && LD_LIBRARY_PATH={bare.root}/lib; exec "$@"'
    program = rocm.program(Path(__file__).with_name("scenes.hip"), mpich)
    trace, done = rocm.trace(tmp_path / "trace", "sh", "-c", choose, "sh", program, "kernel", ranks=2)
    assert trace.ranks["gpu"].tolist() == ["recorded", "absent"]
    assert sorted(done.stdout.split()) == ["sdk:loaded", "tools:", "tools:"]


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({"DOUBLE_SDK": "refuses"}, "refused to trace"),
        slow({"DOUBLE_SDK": "too-new"}, "not a working one of version"),
        slow({"DOUBLE_HSA_UNREGISTERED": "1"}, "launches but no kernel"),
        slow({"OVERLAPTRACE_ROCPROFILER": "/no/such/library.so"}, "correct its path"),
        slow({"OVERLAPTRACE_ROCPROFILER": "libm.so.6"}, "not a working one of version"),
    ],
)
def test_a_failing_sdk_costs_only_the_gpu_data(scene, env, reason):
    state, problem = outcome(scene("kernel", env=env)[0])
    assert (state, reason in problem) == ("absent", True)


@pytest.mark.slow
def test_an_sdk_elsewhere_can_be_named(scene, rocm, bare):
    trace, _ = scene("kernel", bare, built_with=rocm, env={"OVERLAPTRACE_ROCPROFILER": str(rocm.sdk)})
    assert trace.device_work["kind"].tolist() == ["kernel", "copy"]


@pytest.mark.parametrize(
    ("name", "env", "expected"),
    [
        ("kernel", {"OVERLAPTRACE_GPU": "off"}, ("absent", "OVERLAPTRACE_GPU is off")),
        slow("kernel", {"OVERLAPTRACE_GPU": "unused"}, ("none", "")),
        ("idle", {}, ("none", "")),
    ],
)
def test_the_sdk_is_not_loaded_unless_it_is_wanted_and_hip_is_used(scene, name, env, expected):
    trace, done = scene(name, env=env)
    assert (outcome(trace), done.stdout.split()) == (expected, ["tools:"])


def test_another_tool_keeps_its_entry_and_both_run(scene, tmp_path):
    run(
        [
            "cc",
            "-shared",
            "-fPIC",
            Path(__file__).with_name("other_tool.c"),
            "-o",
            tool := tmp_path / "tool.so",
        ]
    )
    trace, done = scene("kernel", env={"ROCP_TOOL_LIBRARIES": str(tool)})
    assert done.stdout.split() == ["other:configured", f"tools:{tool}", "sdk:loaded"]
    assert trace.device_work["kind"].tolist() == ["kernel", "copy"]


def test_python_loads_hip_privately_and_the_sdk_is_found_beside_it(rocm, mpich, tmp_path):
    (script := tmp_path / "script.py").write_text(PRIVATELY_LOADED)
    program = [mpich.python, script, rocm.root / "lib/libamdhip64.so"]
    trace, _ = rocm.trace(tmp_path / "trace", *program, env={"LD_LIBRARY_PATH": ""})
    assert trace.device_work[["kind", "bytes"]].to_numpy().tolist() == [["memset", 64]]
    (site,) = trace.device_calls.query("kind == 'device-sync'")["site"]
    assert trace.sites.iloc[site][["file", "line"]].tolist() == [str(script), 7]


@pytest.mark.slow
def test_an_install_that_lacks_the_tool_library_says_so(rocm, mpich, tmp_path):
    copied = shutil.copy(recorder_library(), tmp_path)
    program = rocm.program(Path(__file__).with_name("scenes.hip"), mpich)
    trace, _ = rocm.trace(tmp_path / "trace", "env", f"LD_PRELOAD={copied}", program, "kernel")
    assert "install overlaptrace again" in outcome(trace)[1]


def test_the_launch_sets_nothing_that_rocm_reads():
    base = {"ROCP_TOOL_LIBRARIES": "/tool.so", "OVERLAPTRACE_ROCPROFILER": "/sdk.so"}
    values = gpus.variables(base, recorder_library())
    assert [name for name in values if "ROC" in name] == ["OVERLAPTRACE_ROCPROFILER"]


def test_only_the_tool_library_shows_a_tool_and_it_needs_nothing():
    tool = recorder_library().with_name("liboverlaptrace-rocm.so")
    exports = [run(["nm", "--dynamic", "--defined-only", path]).stdout for path in (recorder_library(), tool)]
    assert [bool(re.search(r" rocprofiler_configure$", text, re.MULTILINE)) for text in exports] == [
        False,
        True,
    ]
    assert "NEEDED" not in run(["objdump", "-p", tool]).stdout
