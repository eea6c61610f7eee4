"""What the recorder keeps of a GPU's work, and what it does when it cannot."""

from pathlib import Path

import pytest
from gpu import toolkits
from support import mpis
from support.processes import run

import overlaptrace
from overlaptrace.analysis import analyse
from overlaptrace.render.report_json import report
from overlaptrace.render.verdict import headline

pytestmark = pytest.mark.alone

HERE = Path(__file__).parent


@pytest.fixture
def scene(doubles, tmp_path):
    def trace(cuda, *words, **options):
        return cuda.trace(
            tmp_path / "trace", doubles(13).program("scenes.c", "-ldl"), *words, ranks=1, **options
        )

    return trace


def test_our_declarations_agree_with_nvidias_headers(cuda):
    run(
        [
            "cc",
            "-fsyntax-only",
            "-Wall",
            "-Werror",
            *cuda.includes,
            f"-I{mpis.ROOT}/interpose",
            HERE / "layouts.c",
        ]
    )


def test_every_kind_of_work_is_tied_to_its_call(scene, cuda):
    trace, done = scene(cuda, "everything", "_exit")
    assert (trace.gaps, done.stderr, trace.ranks["gpu"].tolist()) == ((), "", ["recorded"])
    work, calls = trace.device_work.set_index("name"), trace.device_calls
    launches = calls.iloc[work["device_call"]].set_index(work.index)
    assert launches["function"].to_dict() == {
        **dict.fromkeys(["interior_before_mpi", "interior_a", "interior_b"], "cudaLaunchKernel"),
        **dict.fromkeys(["void node<int>(int*)", "memset", "ncclDevKernel_Sum"], "cudaGraphLaunch"),
        "interior_of_thread": "cudaLaunchKernel",
    }
    assert work.index[work["communication"]].tolist() == ["ncclDevKernel_Sum"]
    assert work.index[~trace.lanes["main"].to_numpy()[work["launch_lane"]]].tolist() == ["interior_of_thread"]
    assert 0 <= work["launch_ns"]["interior_before_mpi"] < trace.calls["start_ns"].min()

    # Two kernels that are queued on one stream have the device's times, not those of their launches.
    first, second = work.loc["interior_a"], work.loc["interior_b"]
    assert first["end_ns"] - first["start_ns"] == second["end_ns"] - second["start_ns"] == 20_000_000
    assert second["start_ns"] >= first["end_ns"] - 50_000

    by_kind = calls.drop_duplicates("kind").set_index("kind")
    assert by_kind["stream_lane"]["stream-wait"] == work["lane"]["memset"]
    if cuda.major == 13:
        assert calls["kind"][by_kind["event_call"]["stream-wait"]] == "event-record"
    site = trace.sites.iloc[by_kind["site"]["device-sync"]]
    assert "the last sync" in Path(site["file"]).read_text().splitlines()[site["line"] - 1]
    assert trace.regions["name"].tolist() == ["wide é€"]


def test_a_killed_rank_keeps_what_the_timer_wrote(scene, cuda13):
    trace, _ = scene(cuda13, "everything", "killed", check=False)
    assert trace.ranks["ended"].tolist() == ["unfinished"]
    assert {"interior_a", "ncclDevKernel_Sum"} <= set(trace.device_work["name"])


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"DOUBLE_CUPTI": "taken"}, "taken by another profiler"),
        ({"DOUBLE_CUPTI": "stolen"}, "took CUPTI's records"),
        ({"OVERLAPTRACE_CUPTI": "/no/libcupti.so"}, "cannot be loaded"),
        ({"CUDA_INJECTION64_PATH": "/another/tool.so"}, "taken by another tool"),
    ],
    ids=["taken", "stolen", "missing", "injected"],
)
def test_without_cupti_mpi_is_traced_and_there_is_no_figure(scene, cuda13, variables, reason):
    trace, _ = scene(cuda13, "everything", env=variables)
    analysis = analyse(trace)
    found = report(analysis)
    assert found["calls"]["MPI_Barrier"]["count"] == 1
    assert (found["devices"], found["overlap"]["hidden"], found["overlap"]["hidden_high"]) == ([], None, None)
    assert "GPU data is absent" in headline(analysis)
    assert reason in found["notes"][0]


@pytest.mark.parametrize(
    ("fault", "gap"), [("drops", "dropped 1 records"), ("untimed", "lost the times of 1")]
)
def test_lost_records_are_counted(scene, cuda13, fault, gap):
    trace, _ = scene(cuda13, "everything", env={"DOUBLE_CUPTI": fault})
    assert len(trace.gaps) == 1 and gap in trace.gaps[0]
    assert len(trace.device_work) == 6


def test_gpu_records_count_against_max_size(scene, cuda13, tmp_path):
    trace, done = scene(cuda13, "many", flags=["--max-size", "512KiB"])
    assert (done.stderr, trace.gaps, trace.ranks["gpu"].tolist()) == ("", (), ["recorded"])
    assert trace.left_out and 0 < len(trace.device_work) < 20000
    assert trace.device_work["name"].iat[-1] == "interior"
    assert sum(path.stat().st_size for path in (tmp_path / "trace").iterdir()) <= 512 << 10


@pytest.mark.parametrize(("then", "state"), [("nothing", "none"), ("work", "absent")])
def test_cuda_that_only_mpi_started_needs_no_cupti(scene, cuda13, then, state):
    trace, done = scene(cuda13, "started-by-mpi", then, env={"OVERLAPTRACE_CUPTI": "/no/libcupti.so"})
    assert trace.ranks["gpu"].tolist() == [state]
    assert ("GPU data will be absent" in done.stderr) == (state == "absent")


def test_a_process_that_never_starts_mpi_leaves_nothing(cuda13, tmp_path):
    program = cuda13.program("scenes.c", "-ldl")
    mpis.overlaptrace("run", "-o", tmp_path, "--no-report", "--", program, "no-mpi", env=cuda13.environment)
    assert [path.name.split(".")[0] for path in tmp_path.iterdir()] == ["launch"]


def test_cuda_memory_is_classified_and_only_host_memory_is_touched(scene, cuda13):
    trace, done = scene(cuda13, "memory", flags=["--watch", "mark"])
    receives = trace.operations[trace.operations["kind"] == "receive"]
    assert receives["memory"].tolist() == ["host", "pinned", "device", "managed"]
    assert done.stdout.split() == ["0:touched", "1:touched", "2:untouched", "3:untouched"]


@pytest.mark.parametrize("runtime", ["libamdhip64.so.6", "libze_loader.so.1"])
def test_beside_hip_or_level_zero_no_mapping_is_touched(mpich, tmp_path, runtime):
    run(["cc", "-shared", "-x", "c", "/dev/null", "-o", tmp_path / runtime])
    source = HERE / "beside_runtime.c"
    done = mpich.trace(
        tmp_path, *mpich.build(source, "-Wall", "-Wextra", "-Werror", "-ldl"), tmp_path / runtime, ranks=1
    )
    trace = overlaptrace.load(tmp_path)
    assert done.stdout.split() == ["0:touched", "1:untouched"]
    assert trace.operations["memory"][trace.operations["kind"] == "receive"].tolist() == ["host", "unknown"]
    assert trace.ranks["gpu"].tolist() == ["absent"]


def test_memory_is_watched_beside_an_unstarted_driver_or_an_unused_runtime(cuda13, mpich, tmp_path):
    run(["cc", "-shared", "-x", "c", "/dev/null", "-o", hip := tmp_path / "libamdhip64.so.6"])
    program = mpich.build(HERE / "beside_runtime.c", "-ldl")
    for runtime, env in ((cuda13.driver, {}), (hip, {"OVERLAPTRACE_GPU": "unused"})):
        done = mpich.trace(tmp_path / f"beside-{runtime.name}", *program, runtime, ranks=1, env=env)
        assert done.stdout.split() == ["0:touched", "1:touched"]


@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="this host has an AMD GPU")
def test_a_runtime_that_only_mpi_links_to_does_not_count_without_its_gpu(mpich, tmp_path):
    empty = ["cc", "-shared", "-x", "c", "/dev/null", "-x", "none", "-Wl,--no-as-needed", "-o"]
    run([*empty, tmp_path / "libamdhip64.so.6"])
    run([*empty, tmp_path / "libuct_rocm.so", tmp_path / "libamdhip64.so.6"])
    program = mpich.build(HERE / "beside_runtime.c", "-Wall", "-Wextra", "-Werror", "-ldl")
    done = mpich.trace(tmp_path, *program, tmp_path / "libuct_rocm.so", ranks=1)
    assert done.stdout.split() == ["0:touched", "1:touched"]
    assert overlaptrace.load(tmp_path).ranks["gpu"].tolist() == ["none"]


NVTX_PROGRAM = """
import threading, nvtx
with nvtx.annotate("before MPI"):
    from mpi4py import MPI
with nvtx.annotate("step <é>"):
    with nvtx.annotate("exchange", domain="solver"):
        MPI.COMM_WORLD.Barrier()
    handed_over = nvtx.start_range("handed over")
    thread = threading.Thread(target=nvtx.end_range, args=[handed_over])
    thread.start()
    thread.join()
nvtx.pop_range()
nvtx.push_range("never popped")
"""


def test_nvtx_ranges_are_regions_with_no_gpu(cuda13, mpi, tmp_path):
    mpi.trace(tmp_path, mpi.python, "-c", NVTX_PROGRAM, env={"PYTHONPATH": str(toolkits.WHEELS[13])})
    trace = overlaptrace.load(tmp_path)
    assert (trace.gaps, trace.ranks["gpu"].tolist()) == ((), ["none", "none"])
    regions = trace.regions[trace.regions["rank"] == 1]
    assert regions[["name", "depth"]].to_numpy().tolist() == [
        ["before MPI", 0],
        ["step <é>", 0],
        ["exchange", 1],
        ["handed over", 1],
        ["never popped", 0],
    ]
    by_region = report(analyse(trace))["breakdowns"]["region"]
    assert {row["name"]: row["count"] for row in by_region}["exchange"] == 2


PYTHON_SYNC = """import ctypes
from mpi4py import MPI
ctypes.CDLL("libcuda.so.1").cudaDeviceSynchronize()
"""


def test_a_sync_from_python_has_its_python_line_and_a_loaded_cupti_is_used(cuda13, mpich, tmp_path):
    (script := tmp_path / "solver.py").write_text(PYTHON_SYNC)
    loaded_first = f"import ctypes, runpy; ctypes.CDLL('libcupti.so.13'); runpy.run_path({str(script)!r})"
    trace, _ = cuda13.trace(
        tmp_path, mpich.python, "-c", loaded_first, ranks=1, env={"OVERLAPTRACE_CUPTI": ""}
    )
    assert trace.sites["label"][trace.device_calls["site"]].tolist() == ["solver.py:3"]


SYNC_UNDER_A_LOCK = """import ctypes, threading, time
from mpi4py import MPI
cuda, libc = ctypes.CDLL("libcuda.so.1"), ctypes.PyDLL("libc.so.6")
lock = ctypes.create_string_buffer(64)
def with_the_gil():
    time.sleep(0.1)
    libc.pthread_mutex_lock(lock)
threading.Thread(target=with_the_gil).start()
cuda.double_sync_holding(lock)
"""


def test_a_sync_never_waits_for_the_gil(cuda13, mpich, tmp_path):
    (script := tmp_path / "größe€.py").write_text(SYNC_UNDER_A_LOCK)
    trace, _ = cuda13.trace(tmp_path, mpich.python, script, ranks=1, timeout=30)
    assert trace.sites["label"][trace.device_calls["site"]].tolist() == ["größe€.py:9"]
