"""rocprofv3's JSON: a built file with exact answers, and a real one."""

import gzip
import json

import pytest

from overlaptrace.analysis import analyse
from overlaptrace.errors import TraceError
from overlaptrace.read.importers import read_profiles

MS = 10**6
NAMES = ["void stencil(double*)", "ncclDevKernel_Generic_1(ncclDevKernelArgs)", "__amd_rocclr_copyBuffer.kd"]
KINDS = {
    "HIP_RUNTIME_API": ["hipLaunchKernel", "hipStreamSynchronize", "hipGetDevice"],
    "MEMORY_COPY": ["MEMORY_COPY_NONE", "MEMORY_COPY_DEVICE_TO_HOST"],
    "MARKER_CORE_API": ["roctxMarkA", "roctxRangePushA"],
}


def process(host="node", booted_ms=1000, has_streams=True):
    """Each step has 3 ms of compute, and a collective of 2 ms whose first half runs beside it."""
    records = {name: [] for name in ("kernel_dispatch", "hip_api", "marker_api", "memory_copy", "hsa_api")}

    def add(section, start, end, correlation, **more):
        times = {
            "start_timestamp": int((booted_ms + start) * MS),
            "end_timestamp": int((booted_ms + end) * MS),
        }
        records[section].append(
            {"thread_id": 9, "correlation_id": {"internal": correlation}, **times, **more}
        )

    for step in range(4):
        now, first = 10 * step, 10 * step + 1
        add("marker_api", now, now + 10, first + 9, kind=2, operation=1)
        add("marker_api", now, now, first + 8, kind=2, operation=0)
        for kernel, (start, end) in enumerate([(1, 4), (3, 5), (6, 7)]):
            add("hip_api", now + 0.1 * kernel, now + 0.1 * kernel + 0.05, first + kernel, kind=0, operation=0)
            where = {"agent_id": {"handle": 2**63 - 1}, "queue_id": {"handle": kernel}, "kernel_id": kernel}
            stream = {"stream_id": {"handle": kernel + 5}} if has_streams else {}
            add("kernel_dispatch", now + start, now + end, first + kernel, dispatch_info=where, **stream)
        add("hip_api", now + 0.5, now + 7, first + 3, kind=0, operation=1)
        ends = {"src_agent_id": {"handle": 2**63 - 1}, "dst_agent_id": {"handle": 1}}
        add("memory_copy", now + 8, now + 9, first + 4, kind=1, operation=1, bytes=4096, **ends)
    return {
        "metadata": {"node": {"hostname": host}, "pid": 9, "command": ["app", "--password=x"]},
        "agents": [
            {"id": {"handle": 1}, "type": 1},
            {"id": {"handle": 2**63 - 1}, "type": 2, "gpu_index": 3},
        ],
        "strings": {
            "buffer_records": [{"kind": kind, "operations": names} for kind, names in KINDS.items()],
            "marker_api": [{"key": 10 * step + 10, "value": f"step {step}"} for step in range(4)],
        },
        "kernel_symbols": [{"kernel_id": n, "formatted_kernel_name": name} for n, name in enumerate(NAMES)],
        "buffer_records": records,
    }


def written(path, *processes):
    path.write_bytes(gzip.compress(json.dumps({"rocprofiler-sdk-tool": processes}).encode()))
    return path


@pytest.mark.parametrize("has_streams", [True, False])
def test_kernels_copies_calls_and_ranges(tmp_path, has_streams):
    analysis = analyse(read_profiles([written(tmp_path / "results", process(has_streams=has_streams))]))
    (device,), trace = analysis.devices.to_dict("records"), analysis.trace
    assert (device["device"], device["overlap"]) == (3, 0.5)
    assert (device["compute_seconds"], device["communication_seconds"]) == pytest.approx((0.012, 0.008))
    copies = trace.device_work[trace.device_work["bytes"] > 0]
    assert copies[["direction", "bytes"]].to_numpy().tolist() == [["device-to-host", 4096]] * 4
    assert trace.device_work["lane"].nunique() == 4
    assert trace.device_calls["kind"].value_counts()[["launch", "stream-sync"]].tolist() == [12, 4]
    assert trace.regions["name"].tolist() == [f"step {step}" for step in range(4)]
    assert analysis.typical_step["total"] == 4
    assert "records no MPI calls" in " ".join(analysis.notes)


def test_hosts_that_booted_months_apart_are_one_run(tmp_path):
    empty = {"metadata": {"pid": 8}, "buffer_records": {"kernel_dispatch": []}}
    paths = [written(tmp_path / "a", process("a"), empty), written(tmp_path / "b", process("b", 10**10))]
    ranks = read_profiles(paths).ranks
    assert ranks["host"].tolist() == ["a", "b"] and ranks["end_ns"].max() < 50 * MS


def test_a_file_cut_short_is_partial_or_names_the_cause(tmp_path):
    text = json.dumps({"rocprofiler-sdk-tool": [process()]})
    (path := tmp_path / "results.json").write_text(text[: text.index('"hip_api"') - 20])
    trace = read_profiles([path])
    assert len(trace.device_work) == 11 and "cut short" in trace.gaps[0]
    path.write_text(text[: text.index('"kernel_dispatch"')])
    with pytest.raises(TraceError, match="cut off before its first kernel"):
        read_profiles([path])


def test_kernels_with_no_time_are_counted(tmp_path):
    own = process()
    own["buffer_records"]["kernel_dispatch"][0] |= {"start_timestamp": 0, "end_timestamp": 0}
    own["buffer_records"]["kernel_dispatch"][1] |= {"end_timestamp": "soon"}
    analysis = analyse(read_profiles([written(tmp_path / "results", own)]))
    assert "2 kernels or copies" in " ".join([*analysis.trace.gaps, *analysis.notes])


@pytest.mark.parametrize(("kind", "communicating"), [(float, 4), (str, 0)])
def test_kernels_get_their_own_names_or_are_a_gap(tmp_path, kind, communicating):
    own = process()
    own["kernel_symbols"].pop()
    own["kernel_symbols"].insert(0, {"kernel_id": 2, "formatted_kernel_name": "fill"})
    dispatches = [record["dispatch_info"] for record in own["buffer_records"]["kernel_dispatch"]]
    for record in (*own["kernel_symbols"], *dispatches):
        record["kernel_id"] = kind(record["kernel_id"])
    trace = read_profiles([written(tmp_path / "results", own)])
    assert trace.device_work["communication"].sum() == communicating
    assert ("no name for 12 kernels" in " ".join(trace.gaps)) == (kind is str)


def test_a_file_with_no_work_says_how_to_record(tmp_path):
    with pytest.raises(TraceError, match="--runtime-trace"):
        read_profiles([written(tmp_path / "results", {"buffer_records": 3, "agents": None}, 7)])


def test_a_real_file(real_traces):
    analysis = analyse(read_profiles([real_traces / "rocprof/908_results.json.gz"]))
    (device,), work = analysis.devices.to_dict("records"), analysis.trace.device_work
    assert round(device["compute_seconds"] * 1e9) == 258663816
    assert round(device["communication_seconds"] * 1e9) == 4158756678
    assert device["overlap"] == pytest.approx(196046994 / 4158756678, abs=1e-12)
    assert (len(work), work["communication"].sum(), (work["kind"] != "kernel").sum()) == (43915, 1310, 6366)
