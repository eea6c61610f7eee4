"""Real profiles give the figures that were worked out for them independently."""

import functools
import json

import pytest
from support.mpis import overlaptrace

from overlaptrace.analysis import analyse
from overlaptrace.read.importers import read_profiles
from overlaptrace.render.report_json import report


@functools.cache
def imported(path):
    analysis = analyse(read_profiles([path]))
    return analysis.trace, report(analysis)


@pytest.mark.parametrize(
    ("name", "rank", "overlapped_us", "communication_us"),
    [
        ("sampled-128rank", 0, 59216, 396199),
        ("sampled-128rank", 1, 75530, 379053),
        ("a100-8rank", 3, 75614, 163535),
        ("a100-16rank", 0, 2553, 187870),
    ],
)
def test_overlap_of_nccl_kernels(real_traces, name, rank, overlapped_us, communication_us):
    _, found = imported(real_traces / "kineto" / name / f"rank-{rank}.json.gz")
    (device,) = found["devices"]
    assert device["rank"] == rank
    assert device["communication_seconds"] == pytest.approx(communication_us * 1e-6, abs=1e-9)
    assert device["overlap"] == pytest.approx(overlapped_us / communication_us, abs=1e-9)
    assert found["overlap"]["hidden"] == pytest.approx(device["overlap"])
    assert found["overlap"]["exposed_seconds"] == pytest.approx((communication_us - overlapped_us) * 1e-6)
    assert sum(found["causes"].values()) == pytest.approx(found["overlap"]["exposed_seconds"])


def test_kernels_with_no_launch_record_are_kept(real_traces):
    work = imported(real_traces / "kineto/a100-16rank/rank-0.json.gz")[0].device_work
    assert ((work["kind"] == "kernel") & (work["device_call"] < 0)).sum() == 705


@pytest.mark.parametrize(
    ("name", "kernels", "compute_ns"), [("event-sync", 3, 369_000), ("mi250", 14, 110_881)]
)
def test_no_communication_is_null_and_syncs_are_no_compute(real_traces, name, kernels, compute_ns):
    _, found = imported(real_traces / "kineto" / name / "rank-0.json.gz")
    (device,) = found["devices"]
    assert (device["kernels"], round(device["compute_seconds"] * 1e9)) == (kernels, compute_ns)
    assert (device["overlap"], found["overlap"]["hidden"]) == (None, None)


def test_nsight_with_mpi_in_nvtx_ranges(real_traces):
    trace, found = imported(real_traces / "nsys/saxpy-mpi-cuda.sqlite")
    (device,) = found["devices"]
    assert (device["kernels"], device["copies"], round(device["compute_seconds"] * 1e9)) == (5, 15, 88573480)
    calls = {name: (call["count"], round(call["seconds"] * 1e9)) for name, call in found["calls"].items()}
    assert (calls["MPI_Send"], calls["MPI_Recv"]) == ((10, 136342959), (5, 107721088))
    assert found["overlap"]["hidden"] == 0
    assert (trace.device_calls["kind"] == "launch").sum() == 5
    compute = analyse(trace).compute
    assert (compute["end_ns"] - compute["start_ns"]).sum() == 88573480


def test_nsight_with_two_processes(real_traces):
    trace, found = imported(real_traces / "nsys/h100-2gpu-nccl.sqlite")
    devices = found["devices"]
    assert [sum(device[count] for device in devices) for count in ("kernels", "copies")] == [4010, 1020]
    assert [round(device["compute_seconds"] * 1e9) for device in devices] == [253690832, 256095624]
    assert [round(device["communication_seconds"] * 1e9) for device in devices] == [17172652, 8229100]
    assert [device["overlap"] for device in devices] == [0, 0]
    launched = trace.device_work[trace.device_work["device_call"] >= 0]
    assert (trace.lanes["rank"].to_numpy()[launched["launch_lane"]] == launched["rank"]).all()
    assert (launched["launch_ns"] <= launched["start_ns"]).all()


@pytest.mark.slow
def test_import_then_report_and_view(real_traces, tmp_path):
    overlaptrace("import", *(real_traces / "kineto/sampled-128rank").iterdir(), "-o", tmp_path)
    found = json.loads(overlaptrace("report", tmp_path, "--json").stdout)
    assert [round(device["overlap"] * 100, 4) for device in found["devices"]] == [14.9460, 19.9260]
    assert found["clock_error_seconds"] < 1e-3
    assert any("10 of 20 communication kernels could not be matched" in note for note in found["notes"])
    overlaptrace("view", tmp_path, "-o", tmp_path / "view.html")
    assert (tmp_path / "view.html").stat().st_size > 10_000
