"""What the layer records on PoCL, and what it leaves as it was."""

from pathlib import Path

import pytest
from support import mpis
from support.processes import missing

import overlaptrace
from overlaptrace.analysis import analyse

HERE = Path(__file__).parent
PYOPENCL = mpis.VENVS / "pyopencl"
TO_DEVICE, TO_HOST, ON_DEVICE = "host-to-device", "device-to-host", "device-to-device"
# A layer of the user's that lies below the recorder's stands in for a driver with USM.
BELOW = ("sh", "-c", 'OPENCL_LAYERS=$0:$OPENCL_LAYERS exec "$@"')


@pytest.fixture
def scene(scenes, pocl, mpich, tmp_path):
    def trace(*names, mpi=mpich, before=(), env=None, **options):
        done = mpi.trace(tmp_path, *before, scenes(mpi), *names, env=pocl | (env or {}), ranks=1, **options)
        return overlaptrace.load(tmp_path), done

    return trace


def line_of(text, source="scenes.c"):
    return next(n for n, line in enumerate((HERE / source).read_text().splitlines(), 1) if text in line)


def place_of(trace, call):
    site = trace.sites.iloc[call["site"]]
    return Path(site["file"]).name, site["line"]


def received_memory(trace):
    return trace.operations["memory"][trace.operations["kind"] == "receive"].tolist()


def test_every_copy_and_fill_has_its_call_size_and_direction(scene, mpi):
    trace, done = scene("commands", mpi=mpi)
    work, calls = trace.device_work, trace.device_calls
    launches = calls.iloc[work["device_call"]]
    names = launches["function"].str.removeprefix("clEnqueue")
    assert (trace.gaps, trace.ranks["gpu"].tolist(), done.stderr.count("absent")) == ((), ["recorded"], 0)
    assert list(zip(names, launches["kind"], work["direction"], work["bytes"], strict=True)) == [
        ("FillBuffer", "memset", "unknown", 1000),
        ("WriteBuffer", "copy", TO_DEVICE, 101),
        ("CopyBuffer", "copy", ON_DEVICE, 102),
        ("ReadBuffer", "blocking-copy", TO_HOST, 103),
        ("WriteBufferRect", "blocking-copy", TO_DEVICE, 48),
        ("CopyBufferRect", "copy", ON_DEVICE, 48),
        ("ReadBufferRect", "copy", TO_HOST, 48),
        ("FillImage", "memset", "unknown", 160),
        ("WriteImage", "copy", TO_DEVICE, 160),
        ("CopyImage", "copy", ON_DEVICE, 160),
        ("CopyImageToBuffer", "copy", ON_DEVICE, 160),
        ("CopyBufferToImage", "copy", ON_DEVICE, 160),
        ("ReadImage", "blocking-copy", TO_HOST, 160),
        ("MapImage", "blocking-copy", TO_HOST, 160),
        ("UnmapMemObject", "copy", TO_DEVICE, 160),
        ("MapBuffer", "blocking-copy", TO_HOST, 104),
        ("UnmapMemObject", "copy", TO_DEVICE, 105),
        ("SVMMemFill", "memset", "unknown", 2000),
        ("SVMMemcpy", "copy", TO_DEVICE, 106),
        ("SVMMemcpy", "copy", ON_DEVICE, 107),
        ("SVMMemcpy", "blocking-copy", TO_HOST, 108),
        ("SVMMap", "blocking-copy", TO_HOST, 109),
        ("SVMUnmap", "copy", TO_DEVICE, 109),
    ]
    host = int(done.stdout)
    assert (work["source_address"].iloc[1], work["target_address"].iloc[3]) == (host + 1, host + 3)
    assert (work["start_ns"] >= work["launch_ns"]).all()
    assert work["end_ns"].max() <= calls["end_ns"].iloc[-1]
    assert place_of(trace, calls.iloc[-1]) == ("scenes.c", line_of("the commands' sync"))


def test_the_programs_queries_and_errors_are_as_untraced(scene, scenes, pocl, mpich):
    trace, done = scene("queries")
    assert done.stdout == mpich.run(scenes(mpich), "queries", env=pocl, ranks=1).stdout
    assert (done.stdout.count("profiling -7"), done.stdout.count("profiling 0")) == (4, 2)
    assert (trace.gaps, len(trace.device_work), trace.device_work["lane"].nunique()) == ((), 6, 6)


def test_an_out_of_order_queue_a_wait_list_and_waits_for_events(scene):
    trace, _ = scene("order")
    work, calls = trace.device_work.sort_values("launch_ns"), trace.device_calls
    (barrier,) = trace.calls[trace.calls["function"] == "MPI_Barrier"].itertuples()
    both, last = work.iloc[:2], work.iloc[2]
    assert both["lane"].nunique() == 1 and both["lane"].iloc[0] != last["lane"]
    assert both["start_ns"].max() < barrier.start_ns < barrier.end_ns < both["end_ns"].min()
    kinds = ["launch", "launch", "event-record", "stream-wait", "launch", "event-sync", "event-sync"]
    assert calls["kind"].tolist() == kinds
    assert calls["event_call"].tolist() == [-1, -1, -1, 2, -1, 4, -1]
    assert calls["stream_lane"].tolist() == [both["lane"].iloc[0]] * 3 + [last["lane"]] * 3 + [-1]
    assert place_of(trace, calls.iloc[5]) == ("scenes.c", line_of("the wait for one"))


def test_threads_a_fork_and_an_exit_with_work_in_flight(scene, tmp_path):
    trace, _ = scene("threads", "forks", "left_running")
    work = trace.device_work
    assert (trace.gaps, len(list(tmp_path.glob("*.otg")))) == ((), 1)
    assert sorted(work["lane"].value_counts()) == [50, 50, 50, 50, 201]
    assert sorted(work["launch_lane"].value_counts()) == [1, 100, 100, 100, 100]
    assert (trace.device_calls["kind"] == "launch").sum() == 402


def test_work_that_ends_after_mpi_is_kept(scene):
    trace, _ = scene("ends_late")
    assert (trace.gaps, len(trace.device_work)) == ((), 1)


def test_memory_is_classified_and_only_the_hosts_is_touched(scene):
    trace, done = scene("memory", flags=["--watch", "mark"])
    assert received_memory(trace) == ["host", "device", "managed", "pinned", "host", "device"]
    assert [word.endswith(":touched") for word in done.stdout.split()] == [
        True,
        False,
        False,
        True,
        True,
        False,
    ]
    assert trace.operations["memory"].iloc[-1] == "host"


def test_usm_is_followed_through_extension_pointers(scene, other_layer):
    trace, _ = scene("usm", "looks_up", before=(*BELOW, other_layer))
    assert (trace.ranks["gpu"].tolist(), received_memory(trace)) == (
        ["recorded"],
        ["pinned", "device", "managed"],
    )
    assert trace.device_work[["direction", "bytes"]].to_numpy().tolist() == [[TO_HOST, 111]]


def test_work_of_an_unknown_extension_is_said_to_be_absent(scene):
    trace, done = scene("command_buffer")
    assert trace.ranks["gpu"].tolist() == ["absent"]
    assert "clEnqueueCommandBufferKHR" in trace.ranks["gpu_problem"][0] in done.stderr


def test_the_users_layer_stays_and_sees_only_the_programs_calls(scene, other_layer):
    trace, done = scene("fill", env={"OPENCL_LAYERS": str(other_layer)})
    assert (done.stdout, len(trace.device_work)) == ("the layer saw a fill with no event\n", 1)


@pytest.mark.parametrize(
    "cause",
    [
        "ignores OPENCL_LAYERS",
        pytest.param("did not reach the rank", marks=pytest.mark.slow),
        pytest.param("OVERLAPTRACE_GPU is off", marks=pytest.mark.slow),
    ],
)
def test_without_the_layer_data_is_absent_and_no_mapping_is_touched(scene, old_loader, cause):
    how = {
        "ignores OPENCL_LAYERS": {"env": old_loader},
        "did not reach the rank": {"before": ("env", "-u", "OPENCL_LAYERS")},
        "OVERLAPTRACE_GPU is off": {"env": {"OVERLAPTRACE_GPU": "off"}},
    }
    trace, done = scene("memory", **how[cause])
    assert cause in trace.ranks["gpu_problem"][0] and analyse(trace).overlap.hidden_low is None
    assert (received_memory(trace)[0], done.stdout.split()[0]) == ("unknown", "0:untouched")


def test_that_is_known_even_if_mpi_never_ends(scene, old_loader):
    trace, _ = scene("fill", "dies", env=old_loader, check=False)
    assert trace.ranks["gpu"].tolist() == ["absent"]
    assert "ignores OPENCL_LAYERS" in trace.ranks["gpu_problem"][0]


@pytest.mark.parametrize(
    ("name", "takes_layers"),
    [("mpich", False), ("debian-mpich", True), pytest.param("debian-openmpi", True, marks=pytest.mark.slow)],
)
def test_listing_devices_leaves_a_host_only_program_alone(name, takes_layers, pocl, old_loader, tmp_path):
    mpi, env = mpis.require(name), pocl | ({} if takes_layers else old_loader)
    done = mpi.trace(tmp_path, *mpi.build(HERE / "lists_devices.c", "-lOpenCL"), env=env, ranks=1)
    trace = overlaptrace.load(tmp_path)
    assert (done.stdout, trace.ranks["gpu"].tolist(), list(tmp_path.glob("*.otg"))) == (
        "0:touched\n",
        ["none"],
        [],
    )


PYOPENCL_PROGRAM = """
import ctypes, numpy as np, pyopencl as cl
from mpi4py import MPI
ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))
context = cl.Context(cl.get_platforms()[0].get_devices())
queue, values = cl.CommandQueue(context), np.zeros(64, np.int32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, values.nbytes)
cl.Program(context, "kernel void seven(global int *a) { a[get_global_id(0)] = 7; }").build().seven(
    queue, values.shape, None, buffer)
cl.enqueue_copy(queue, values, buffer)
MPI.COMM_WORLD.Barrier()
print(values.sum(), queue.properties)
"""


def test_pyopencl_with_its_own_loader_beside_the_systems(pocl, mpich, tmp_path):
    if not (PYOPENCL / ".ready").exists():
        missing("pyopencl is not installed; `make pyopencl` installs it")
    (program := tmp_path / "seven.py").write_text(PYOPENCL_PROGRAM)
    env = pocl | {"PYTHONPATH": str(PYOPENCL), "PYOPENCL_NO_CACHE": "1"}
    done = mpich.trace(tmp_path / "trace", mpich.python, program, env=env, ranks=1)
    trace = overlaptrace.load(tmp_path / "trace")
    assert (done.stdout, trace.gaps, trace.ranks["gpu"].tolist()) == ("448 0\n", (), ["recorded"])
    assert trace.device_work["name"].tolist() == ["seven", "copy device-to-host"]
    (read,) = trace.device_calls[trace.device_calls["kind"] == "blocking-copy"].to_dict("records")
    assert place_of(trace, read) == ("seven.py", line_of("enqueue_copy", program))
