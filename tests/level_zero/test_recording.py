"""What the recorder keeps of Level Zero's work, and what it does when it cannot."""

import sys
from pathlib import Path

import pytest
from support.cases import slow

from overlaptrace.analysis import analyse
from overlaptrace.record.gpus.level_zero import pti_wheel
from overlaptrace.render.report_json import report

UNTOUCHED = ["2:untouched", "3:untouched", "4:untouched"]


@pytest.fixture
def scene(double, tmp_path):
    def trace(*words, **options):
        return double.trace(tmp_path / "trace", double.linked("scenes", "scenes.c"), *words, **options)

    return trace


def lengths(work):
    return (work["end_ns"] - work["start_ns"]).tolist()


def received(trace):
    return trace.operations["memory"][trace.operations["kind"] == "receive"].tolist()


@pytest.mark.parametrize("driver", ["new", slow("old")])
def test_every_kind_of_work_has_its_exact_time_its_call_and_its_addresses(scene, driver):
    trace, done = scene("everything", env={"DOUBLE_DRIVER": driver}, flags=["--watch", "mark"])
    assert (trace.gaps, trace.ranks["gpu"].tolist()) == ((), ["recorded"])
    own, other, host = map(int, done.stderr.split())
    work, calls = trace.device_work.sort_values("start_ns"), trace.device_calls
    work = work.assign(
        ns=lengths(work),
        function=calls["function"].to_numpy()[work["device_call"]],
        device=trace.lanes["device"].to_numpy()[work["lane"]],
    )
    kernel, copy, execute = (
        "zeCommandListAppendLaunchKernel",
        "zeCommandListAppendMemoryCopy",
        "zeCommandQueueExecuteCommandLists",
    )
    columns = ["name", "ns", "bytes", "source_address", "target_address", "device", "function"]
    assert work[columns].to_numpy().tolist() == [
        ["before_mpi", 10_000, 0, 0, 0, 0, kernel],
        ["first", 20_000_000, 0, 0, 0, 0, kernel],
        ["second(double*)", 3_000_000, 0, 0, 0, 0, kernel],
        ["copy device-to-device", 4000, 1000, own, other, 1, copy],
        ["copy device-to-host", 8000, 2000, own, host, 0, copy],
        *[
            ["copy host-to-device", 16_000, 4000, host, own + 2, 0, execute],
            ["replayed", 700_000, 0, 0, 0, 0, execute],
            ["copy host-to-device", 12_000, 3000, host, own + 1, 0, execute],
            ["memset", 20_000, 5000, 0, 0, 0, execute],
        ]
        * 2,
        ["of_thread", 10_000, 0, 0, 0, 0, kernel],
    ]
    assert work["lane"].nunique() == 6 and work["device_call"].nunique() == 8
    assert (work["start_ns"] >= work["launch_ns"] - 20_000).all()
    assert work["name"][~trace.lanes["main"].to_numpy()[work["launch_lane"]]].tolist() == ["of_thread"]

    second, between = work.iloc[2], work.iloc[3]
    (wait,) = calls[calls["kind"] == "stream-wait"].itertuples()
    assert (wait.event_call, wait.stream_lane) == (second["device_call"], between["lane"])
    of_event, *of_fences = calls[calls["kind"] == "event-sync"].itertuples()
    assert of_event.event_call == between["device_call"] and of_event.end_ns >= between["end_ns"] - 20_000
    assert [sync.event_call for sync in of_fences] == work["device_call"][work["name"] == "replayed"].tolist()
    site = trace.sites.iloc[of_event.site]
    assert "the event's sync" in Path(site["file"]).read_text().splitlines()[site["line"] - 1]
    assert calls["kind"][work.iloc[4]["device_call"]] == "blocking-copy"

    assert received(trace) == ["host", "pinned", "device", "managed", "device", "host"]
    assert done.stdout.split() == ["0:touched", "1:touched", *UNTOUCHED, "5:touched"]


def test_quick_copies_from_several_threads_each_get_their_own_addresses(scene):
    trace, _ = scene("many")
    work = trace.device_work
    assert (trace.gaps, len(work), work["device_call"].nunique()) == ((), 6000, 6000)
    assert (work["target_address"] - work["source_address"] == work["bytes"]).all()


@pytest.mark.parametrize(
    ("pti", "reason"),
    [
        ("off", "OVERLAPTRACE_PTI is off"),
        slow("/no/libpti_view.so", "cannot be loaded"),
        slow("libm.so.6", "is not a PTI"),
        slow("alone", "PTI did not start"),
    ],
)
def test_without_pti_calls_and_buffers_are_kept_and_there_is_no_figure(scene, double, tmp_path, pti, reason):
    chosen = str(double.copied(double.pti, tmp_path)) if pti == "alone" else pti
    trace, _ = scene("everything", env={"OVERLAPTRACE_PTI": chosen})
    found = report(analyse(trace))
    assert (trace.ranks["gpu"].tolist(), found["overlap"]["hidden"]) == (["absent"], None)
    assert reason in found["notes"][0]
    assert trace.device_work.empty
    assert (trace.device_calls["function"] == "zeCommandQueueExecuteCommandLists").sum() == 2
    assert received(trace)[1:4] == ["pinned", "device", "managed"]


@pytest.mark.parametrize(
    ("name", "variables"), [("no-gpu", {"DOUBLE_DRIVER": "none"}), slow("idle", {"OVERLAPTRACE_PTI": "off"})]
)
def test_level_zero_with_no_gpu_or_no_work_lacks_nothing(scene, name, variables):
    trace, done = scene(name, env=variables)
    assert (trace.ranks["gpu"].tolist(), done.stderr, done.stdout) == (["none"], "", "0:touched\n")


@pytest.mark.slow
def test_pti_is_not_started_on_a_driver_that_would_make_it_abort(scene):
    trace, _ = scene("one", env={"DOUBLE_DRIVER": "ancient"})
    assert "PTI needs a GPU driver" in trace.ranks["gpu_problem"][0]


@pytest.mark.slow
def test_times_that_pti_loses_are_not_made_up(scene, tmp_path):
    trace, _ = scene("rerun", 2)
    assert lengths(trace.device_work) == [10_000]
    assert len(trace.gaps) == 1 and "lost the times of 1 " in trace.gaps[0]
    trace, _ = scene("rerun", 40, flags=["--force"])
    assert "PTI gave no times for much" in trace.ranks["gpu_problem"][0]


@pytest.mark.slow
def test_work_that_pti_places_in_the_future_has_no_time(scene):
    trace, _ = scene("one", env={"DOUBLE_DRIVER": "behind"})
    assert trace.device_work.empty and "lost the times of 1 " in trace.gaps[0]


def test_work_in_a_librarys_constructor_is_seen(double, tmp_path):
    early = double.linked("early.so", "scenes.c", "-DEARLY")
    program = double.linked("early", "scenes.c", "-Wl,--no-as-needed", early, "-Wl,-z,now")
    trace, _ = double.trace(tmp_path, program, "one")
    assert (trace.gaps, sorted(trace.device_work["name"])) == ((), ["in_constructor", "one"])


@pytest.mark.slow
def test_a_start_that_was_missed_is_reported(double, tmp_path):
    """A program built for gprof has the hook that tells the recorder of each library."""
    early = double.linked("early.so", "scenes.c", "-DEARLY")
    program = double.linked("late", "scenes.c", "-Wl,--no-as-needed", early, "-pg", "-rdynamic")
    trace, done = double.trace(tmp_path, program, "idle", cwd=tmp_path)
    assert "began too late" in trace.ranks["gpu_problem"][0]
    assert (received(trace), done.stdout) == (["unknown"], "0:untouched\n")


LOADED = """
import ctypes, re, sys
from mpi4py import MPI
print(hasattr(ctypes.CDLL(None), "zeInit"))
if sys.argv[1:]:
    from overlaptrace.probe.ranks import memory
    memory.describe("device")
print(*sorted(set(re.findall(r"/lib(ze_loader|pti_view)", open("/proc/self/maps").read()))))
"""


@pytest.mark.parametrize(
    ("mode", "uses", "loaded", "state"),
    [
        ("on", False, [], "none"),
        slow("on", True, ["pti_view", "ze_loader"], "recorded"),
        ("off", True, ["ze_loader"], "absent"),
        slow("unused", True, ["ze_loader"], "none"),
    ],
)
def test_nothing_is_loaded_unless_it_is_used_and_wanted(double, tmp_path, mode, uses, loaded, state):
    variables = {"OVERLAPTRACE_GPU": mode, "OVERLAPTRACE_PROBE_GPU": "level-zero"}
    trace, done = double.trace(tmp_path, sys.executable, "-c", LOADED, *["use"] * uses, env=variables)
    assert (done.stdout.split(), trace.ranks["gpu"].tolist()) == (["False", *loaded], [state])
    assert len(trace.device_calls) == (2 if state == "recorded" else 0)


@pytest.mark.slow
def test_without_the_tracing_layer_the_report_says_so(scene, double, tmp_path):
    trace, _ = scene("one", env={"ZE_ENABLE_TRACING_LAYER": "0"})
    assert "ZE_ENABLE_TRACING_LAYER is not 1" in trace.ranks["gpu_problem"][0]
    for name in ("libze_loader.so.1", "libstdc++.so.6", "libgcc_s.so.1"):
        double.copied(double.libraries / name, tmp_path)
    trace, _ = scene("one", env={"LD_LIBRARY_PATH": str(tmp_path)}, flags=["--force"])
    assert "tracing layer did not start" in trace.ranks["gpu_problem"][0]


OWN_PTI = """
import ctypes, sys
from mpi4py import MPI
from overlaptrace.probe.ranks import memory
ctypes.CDLL("libze_loader.so.1")
assert ctypes.CDLL(sys.argv[1]).ptiViewGPULocalAvailable() == 0
memory.describe("device")
"""


@pytest.mark.slow
def test_a_pti_that_the_program_starts_is_left_to_it(double, tmp_path):
    variables = {
        "LD_LIBRARY_PATH": f"{double.libraries}:{double.pti.parent}",
        "OVERLAPTRACE_PROBE_GPU": "level-zero",
    }
    trace, _ = double.trace(tmp_path, sys.executable, "-c", OWN_PTI, double.pti, env=variables)
    assert "PTI is taken" in trace.ranks["gpu_problem"][0]


def test_ptis_wheel_is_sought_only_beside_installed_packages(tmp_path, monkeypatch):
    """Three folders above a job's own, anyone may have put a library."""
    (library := tmp_path / "lib/libpti_view.so.1").parent.mkdir()
    library.touch()
    for entry, found in (("user/project/run", None), ("lib/python3.11/site-packages", library)):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", [str(tmp_path / entry)])
            assert pti_wheel() == found
