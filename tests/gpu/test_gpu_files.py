"""Stored GPU files, whole and damaged.

Version 1 is of scenes.c on the stand-in GPU, and version 2 of ../opencl/scenes.c's "commands order" on PoCL.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import overlaptrace
from overlaptrace.analysis import analyse
from overlaptrace.errors import TraceError
from overlaptrace.read.gpu_file import RECORD, Kind, checksums
from overlaptrace.record.folder import displaced

FIXTURE = Path(__file__).parents[1] / "fixtures" / "gpu-1"
SOURCE_HIP = 3


@pytest.fixture
def path(tmp_path):
    (found,) = shutil.copytree(FIXTURE, tmp_path / "trace").glob("*.otg")
    return found


def rewrite(path, change):
    records = np.fromfile(path, RECORD)
    change(records)
    records["checksum"] = checksums(records)
    records.tofile(path)


def test_version_1_still_opens(path):
    trace = overlaptrace.load(path.parent)
    assert (trace.gaps, len(trace.device_work), trace.regions["name"].tolist()) == ((), 7, ["wide é€"])
    assert analyse(trace).devices["compute_seconds"][0] == pytest.approx(0.040021, abs=2e-6)


def test_version_2_still_opens():
    trace = overlaptrace.load(FIXTURE.with_name("gpu-2"))
    work, calls = trace.device_work, trace.device_calls
    assert (trace.gaps, work["kind"].value_counts().to_dict()) == ((), {"copy": 20, "kernel": 3, "memset": 3})
    assert (work["bytes"].sum(), work["on_cpu"].sum(), (work["device_call"] < 0).sum()) == (5478, 3, 0)
    assert calls["kind"].iloc[calls["event_call"][calls["event_call"] >= 0]].tolist() == [
        "event-record",
        "launch",
    ]
    assert analyse(trace).devices["compute_seconds"][0] == pytest.approx(0.004448, abs=2e-6)


@pytest.mark.parametrize(
    ("on_cpu", "renamed", "later_ns", "count"),
    [(0, False, 20_000, 26), (1, False, 20_000, 52), (0, True, 20_000, 52), (0, False, 10**10, 52)],
    ids=["the same work", "beside a CPU device", "other kernels", "at another time"],
)
def test_work_that_opencl_and_the_runtime_below_it_both_saw_counts_once(
    tmp_path, on_cpu, renamed, later_ns, count
):
    (path,) = shutil.copytree(FIXTURE.with_name("gpu-2"), tmp_path / "trace").glob("*.otg")
    records = np.fromfile(path, RECORD)
    records["flags"][records["kind"] == Kind.KERNEL] = on_cpu
    below = records[np.isin(records["kind"], [Kind.STARTED, Kind.KERNEL, Kind.COPY, Kind.MEMSET])]
    below["small"], below["name"] = SOURCE_HIP, below["name"] + renamed
    for edge in ("start", "end"):
        below[edge] += later_ns
    np.concatenate([records, below]).tofile(path)
    rewrite(path, lambda _: None)
    work = overlaptrace.load(path.parent).device_work
    assert (len(work), (work["device_call"] >= 0).sum()) == (count, 26)


def test_a_file_cut_anywhere_is_read_and_named(path):
    whole = path.read_bytes()
    end = RECORD.itemsize * int(np.argmax(np.frombuffer(whole, RECORD)["kind"] == Kind.MPI_ENDED))
    for length in (0, 200, end * 3 // 4, end + 63):
        path.write_bytes(whole[:length])
        analysis = analyse(overlaptrace.load(path.parent))
        assert "truncated" in analysis.trace.gaps[0]
        assert analysis.overlap.hidden is None


def test_damage_costs_only_the_records_that_it_touches(path):
    records = np.fromfile(path, RECORD)
    records["start"][np.argmax(records["kind"] == Kind.KERNEL)] ^= 1 << 40
    records["small"][np.argmax(records["kind"] == Kind.TEXT)] = 9999
    records.tofile(path)
    trace = overlaptrace.load(path.parent)
    assert "2 damaged records" in trace.gaps[0]
    assert len(analyse(trace).trace.device_work) == 6


def test_a_lost_file_is_not_taken_for_a_run_with_no_gpu(path):
    path.unlink()
    trace = overlaptrace.load(path.parent)
    assert trace.ranks["gpu"].tolist() == ["absent"] and path.name in trace.gaps[0]


def test_a_clock_that_was_set_is_a_gap(path):
    def set_clock(records):
        samples = np.flatnonzero(records["kind"] == Kind.CLOCK)
        records["end"][samples] = records["start"][samples]
        records["first"][samples[-1]] += 10**9

    rewrite(path, set_clock)
    assert "was set during the run" in overlaptrace.load(path.parent).gaps[0]


def test_a_newer_version_is_refused(path):
    rewrite(path, lambda records: records["name"][:1].fill(3))
    with pytest.raises(TraceError, match="upgrade"):
        overlaptrace.load(path.parent)


def test_the_next_launch_replaces_it(path):
    assert path in displaced(path.parent, force=True, run=1)
