"""The real recorder on a stand-in for ROCm, whose durations are exact."""

from pathlib import Path

import pytest
from support import mpis
from support.cases import slow

from overlaptrace.trace import NONE

SCENES = Path(__file__).with_name("scenes.hip")
BYTES = 1 << 18
INTERIOR, RCCL = "interior(float*, long)", "ncclDevKernel_Generic(int)"
TO_HOST, TO_DEVICE, ON_DEVICES = "device-to-host", "host-to-device", "device-to-device"


def rows(table, *columns):
    return [tuple(row) for row in table[list(columns)].itertuples(index=False)]


@pytest.fixture(
    scope="module", params=[(6, "mpich"), (7, "mpich"), slow((7, "openmpi"))], ids="rocm{0[0]}-{0[1]}".format
)
def recorded(request, rocms, tmp_path_factory):
    """The version, the trace, its work in order of launch, and the addresses of the buffers."""
    rocm, mpi = rocms(request.param[0]), mpis.require(request.param[1])
    trace, done = rocm.trace(tmp_path_factory.mktemp("work"), rocm.program(SCENES, mpi), "work", mpi=mpi)
    assert (trace.ranks["gpu"].tolist(), list(trace.gaps), done.stderr.count("absent")) == (
        ["recorded"],
        [],
        0,
    )
    work = trace.device_work.sort_values(["launch_ns", "start_ns"], ignore_index=True)
    work = work.assign(
        took=work["end_ns"] - work["start_ns"],
        function=trace.device_calls["function"].to_numpy()[work["device_call"]],
    )
    return rocm.major, trace, work, list(map(int, done.stdout.split()))


def test_kernels_copies_and_memsets_have_their_exact_times(recorded):
    _, _, work, _ = recorded
    assert rows(work, "function", "kind", "bytes", "took") == [
        ("hipMemset", "memset", 1000, 1000),
        ("hipMemsetD32Async", "memset", 2000, 2000),
        ("hipLaunchKernel", "kernel", 0, 3_000_000),
        ("hipLaunchKernel", "kernel", 0, 50_000),
        ("hipMemcpyAsync", "copy", BYTES, 4 * BYTES),
        ("hipMemcpyAsync", "copy", 100, 400),
        ("hipMemcpy", "copy", 65536, 4 * 65536),
        ("hipMemcpy", "copy", 34464, 4 * 34464),
        ("hipLaunchKernel", "kernel", 0, 7000),
        ("hipMemcpyAsync", "copy", 3000, 12000),
        *[("hsa_amd_memory_async_copy", "copy", BYTES, 4 * BYTES)] * 2,
    ]
    kernels = work[work["kind"] == "kernel"]
    assert rows(kernels, "name", "communication") == [(INTERIOR, False), (RCCL, True), (INTERIOR, False)]


def test_work_lies_between_its_launch_and_the_sync_that_awaits_it(recorded):
    _, trace, work, _ = recorded
    assert (work["start_ns"] > work["launch_ns"]).all()
    (sync_end,) = trace.device_calls.query("kind == 'device-sync'")["end_ns"]
    assert work["end_ns"][work["mpi_call"] == NONE].max() < sync_end + 20_000


def test_copies_have_the_programs_addresses_and_directions(recorded):
    major, _, work, (device, other, pinned, host) = recorded
    by_hsa = [(device, other), (other, device)] if major >= 7 else [(0, 0)] * 2
    assert rows(work[work["kind"] == "copy"], "direction", "source_address", "target_address") == [
        (TO_HOST, device, pinned),
        (TO_DEVICE, pinned, device + 8),
        (TO_HOST, device, host),
        (TO_HOST, device + 65536, host + 65536),
        (ON_DEVICES, device, other),
        *[(ON_DEVICES, *addresses) for addresses in by_hsa],
    ]


def test_lanes_are_streams_though_all_share_a_queue(recorded):
    _, trace, work, _ = recorded
    null, first, second, own = work["lane"][[0, 1, 3, 8]]
    assert len({null, first, second, own}) == 4
    assert work["lane"][:10].tolist() == [null, first, first, *[second] * 3, null, null, own, second]
    assert not {null, first, second, own} & set(work["lane"][10:])
    assert set(trace.lanes["device"][work["lane"]]) == {1}
    for _, lane in work.sort_values("start_ns").groupby("lane"):
        assert (lane["start_ns"].to_numpy()[1:] >= lane["end_ns"].to_numpy()[:-1] - 1000).all()

    calls = trace.device_calls
    assert calls.query("kind == 'stream-sync'")["stream_lane"].tolist() == [second, own, second]
    waits = calls[calls["kind"].isin(["stream-wait", "event-sync"])]
    assert rows(calls.iloc[waits["event_call"]], "kind", "stream_lane") == [("event-record", first)] * 2


def test_work_that_mpi_launches_is_mpis(recorded):
    _, trace, work, _ = recorded
    assert (work["mpi_call"] != NONE).tolist() == [False] * 9 + [True] * 3
    assert set(trace.calls["function"].to_numpy()[work["mpi_call"][9:]]) == {"MPI_Comm_free"}
    assert work["communication"][9:].all()


def test_the_programs_syncs_have_their_lines(recorded):
    _, trace, _, _ = recorded
    lines = SCENES.read_text().splitlines()
    sites = trace.device_calls.query("kind == 'stream-sync'")["site"].tolist()
    site = trace.sites.iloc[sites[0]]
    assert (Path(site["file"]).name, "the program's own" in lines[site["line"] - 1]) == ("scenes.hip", True)
    assert sites[2] == NONE


@pytest.mark.parametrize(
    ("major", "env", "pageable", "after_an_error"),
    [
        (6, {}, "host", "unknown"),
        (7, {}, "host", "device"),
        (7, {"DOUBLE_NO_ATTRIBUTES": "1", "OVERLAPTRACE_GPU": "off"}, "unknown", "device"),
    ],
)
def test_buffers_are_classified_without_starting_hip_or_changing_its_last_error(
    scene, rocms, major, env, pageable, after_an_error
):
    trace, done = scene("memory", rocms(major), env=env, flags=["--watch", "mark"])
    before_hip = ["host", "unknown"]
    kinds = [*before_hip, pageable, "pinned", "device", "managed", "unknown", after_an_error]
    assert trace.operations.query("kind == 'receive'")["memory"].tolist() == kinds
    assert done.stdout.split() == ["started:0", "error:0", "error:1"]


def test_work_that_ends_after_mpi_is_kept(scene):
    trace, _ = scene("unsynced")
    kernels = trace.device_work.query("kind == 'kernel'")
    assert ((kernels["end_ns"] - kernels["start_ns"]).tolist(), list(trace.gaps)) == ([10**4, 2 * 10**8], [])


@pytest.mark.slow
def test_work_whose_end_is_never_reported_is_a_gap(scene):
    trace, _ = scene("kernel", env={"DOUBLE_SDK": "loses"})
    assert trace.device_work["kind"].tolist() == ["kernel"]
    assert list(trace.gaps) == ["The GPU's profiler dropped 1 records on rank 0."]
