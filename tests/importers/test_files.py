"""The import command on small files of our own: the folder that it writes, and the input that it refuses."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from importers.exports import write_export
from support.built import Job
from support.mpis import overlaptrace as command

import overlaptrace
from overlaptrace.analysis import analyse
from overlaptrace.errors import LaunchError, TraceError
from overlaptrace.read.importers import import_into, nsight, read_profiles
from overlaptrace.record import folder as trace_folder
from overlaptrace.trace import SCHEMA

FIXTURE = Path(__file__).parents[1] / "fixtures" / "import-1"
PROFILE = FIXTURE / "profile.json"
TEXT = PROFILE.read_bytes()


def changed(path, change):
    document = json.loads(TEXT)
    change(document)
    path.write_text(json.dumps(document))
    return path


def test_a_folder_of_format_version_1_still_opens():
    analysis = analyse(overlaptrace.load(FIXTURE))
    assert analysis.devices[["rank", "overlap"]].to_numpy().tolist() == [[1, 0.25]]
    assert analysis.overlap.exposed_seconds == pytest.approx(150e-6)
    assert analysis.trace.regions["name"].tolist() == ["step"]


def test_a_folder_of_format_version_2_still_opens():
    """As from Score-P. Rank 1 waits 100 µs for a message, and rank 0 then 400 µs in an Allreduce."""
    trace = overlaptrace.load(FIXTURE.with_name("import-2"))
    assert trace.messages[["sender", "receiver", "tag", "bytes"]].to_numpy().tolist() == [[0, 1, 7, 4096]]
    members = [(own.name, own.members.tolist()) for own in trace.communicators.itertuples()]
    assert members == [("MPI_COMM_WORLD", [0, 1]), ("reversed", [1, 0])]
    assert trace.operations[["comm", "collective"]].to_numpy().tolist() == [[0, -1], [1, 0]] * 2
    site = trace.sites.iloc[trace.calls["site"].iat[0]]
    assert [frame.function for frame in site["stack"]] == ["MPI_Isend", "exchange", "main"]
    assert site["user_frame"] == 1 and trace.imported_from == "Score-P"
    assert analyse(trace).overlap.waiting_seconds == pytest.approx(500e-6)


def test_a_folder_holds_what_was_read(tmp_path):
    (tmp_path / "any name").write_bytes(gzip.compress(TEXT))
    written = import_into(tmp_path / "out", [tmp_path / "any name"])
    loaded = overlaptrace.load(tmp_path / "out")
    for name in SCHEMA:
        pd.testing.assert_frame_equal(
            getattr(loaded, name).astype(object), getattr(written, name).astype(object)
        )


def test_some_ranks_can_be_loaded(tmp_path):
    first = changed(tmp_path / "first.json", lambda document: document.pop("distributedInfo"))
    import_into(tmp_path, [PROFILE, first])
    trace = overlaptrace.load(tmp_path, [1])
    work = trace.device_work
    assert trace.lanes["rank"][work["lane"]].tolist() == [1, 1]
    assert trace.device_calls["start_ns"][work["device_call"]].tolist() == work["launch_ns"].tolist()
    with pytest.raises(TraceError, match="does not hold"):
        overlaptrace.load(tmp_path, [2])


def test_an_occupied_folder_is_replaced_only_by_force_and_good_input(tmp_path):
    folder = Job(2).write(tmp_path / "out", 100)
    (folder / "mine.txt").write_text("kept")
    refused = command("import", PROFILE, "-o", folder, check=False)
    assert refused.returncode == 2 and "--force" in refused.stderr
    with pytest.raises(TraceError):
        import_into(folder, [folder / "mine.txt"], force=True)
    assert len(overlaptrace.load(folder).ranks) == 2

    assert "2 kernels" in command("import", PROFILE, "-o", folder, "--force").stdout
    assert sorted(path.name for path in folder.iterdir()) == ["imported.npz", "mine.txt"]
    with pytest.raises(LaunchError, match="already holds"):
        trace_folder.prepare(folder, run=1, force=False)
    assert trace_folder.displaced(folder, force=True, run=1) == [folder / "imported.npz"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "is empty"),
        (b"\x7fELF", "none of the formats"),
        (TEXT[:60], "cut off"),
        (gzip.compress(TEXT)[:12], "cut off"),
        (gzip.compress(b"words"), "not JSON"),
        (b"[" * 100_000, "nested more deeply"),
        (b'{"traceEvents": 3}', "no traceEvents"),
        (b'{"traceEvents": [1, null, {"ph": "X", "cat": []}]}', "no GPU activity"),
        (TEXT.replace(b'"rank": 1', b'"rank": 99999999999'), "claims to be rank"),
        (TEXT.replace(b'"ts": 1150', b'"ts": 1e15'), "over 30 days"),
        (nsight.MAGIC + bytes(5000), "damaged"),
    ],
    ids=range(11),
)
def test_bad_files_get_a_clear_error_and_no_folder(tmp_path, content, complaint):
    (path := tmp_path / "input").write_bytes(content)
    with pytest.raises(TraceError, match=complaint):
        import_into(tmp_path / "out", [path])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_an_import_that_fails_while_writing_leaves_nothing(tmp_path, monkeypatch, fault):
    def fail(file, **arrays):
        file.write(b"half")
        raise fault

    monkeypatch.setattr(np, "savez_compressed", fail)
    with pytest.raises((TraceError, KeyboardInterrupt)):
        import_into(tmp_path / "new" / "out", [PROFILE])
    assert not any(tmp_path.iterdir())


def test_two_files_of_one_rank_are_refused(tmp_path):
    with pytest.raises(TraceError, match="both hold rank 1"):
        read_profiles([PROFILE, Path(shutil.copy(PROFILE, tmp_path))])


def test_a_process_with_no_rank_is_not_imported_twice(tmp_path):
    path = changed(tmp_path / "p.json", lambda document: document.pop("distributedInfo"))
    (link := tmp_path / "latest.json").symlink_to(path)
    assert len(read_profiles([path, link]).ranks) == 1
    with pytest.raises(TraceError, match="hold the same process"):
        read_profiles([path, Path(shutil.copy(path, tmp_path / "copy.json"))])
    assert "numbered in the order given" in read_profiles([path, PROFILE]).import_notes[-1]


@pytest.mark.parametrize("took", [None, "long", -5, float("nan")])
def test_an_event_with_no_valid_time_is_a_gap(tmp_path, took):
    path = changed(tmp_path / "p.json", lambda document: document["traceEvents"][4].update(dur=took))
    analysis = analyse(read_profiles([path]))
    assert "1 kernels or copies with no valid time" in analysis.trace.gaps[0]
    assert analysis.overlap.hidden is None


def test_a_damaged_or_newer_folder_is_refused(tmp_path):
    whole, path = (FIXTURE / "imported.npz").read_bytes(), tmp_path / "imported.npz"
    for length in (0, 10, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(TraceError, match="damaged"):
            overlaptrace.load(tmp_path)
    np.savez(path, manifest=np.frombuffer(b'{"version": 3}', np.uint8))
    with pytest.raises(TraceError, match="upgrade"):
        overlaptrace.load(tmp_path)


@pytest.mark.parametrize(
    ("column", "values", "complaint"),
    [
        ("operations.peer", [2, 0], "operations.peer is out of range"),
        ("operations.collective", [-(2**30), 0], "operations.collective is out of range"),
        ("operations.post_call", [-1, 1], "operations.post_call is out of range"),
        ("sites.user_frame", [0, 1], "sites.user_frame is out of range"),
        ("calls.lane", [1, 0], "out of order"),
        ("calls.end_ns", [2**62, 9], "calls.end_ns is out of range"),
        ("ranks.rank", [1, 0], "no valid ranks"),
    ],
)
def test_a_folder_with_impossible_values_is_refused(tmp_path, column, values, complaint):
    a, b = 5 << 24, 6 << 24
    tables = {
        "StringIds(id, value)": [(0, "MPI_Send"), (1, "MPI_Recv")],
        "MPI_RANKS(globalTid, rank)": [(a + 5, 0), (b + 6, 1)],
        "MPI_P2P_EVENTS(start, end, globalTid, textId, commHandle, tag, remoteRank, size)": [
            (0, 9, a + 5, 0, 77, 3, 1, 8),
            (0, 9, b + 6, 1, 88, 3, 0, 8),
        ],
    }
    import_into(folder := tmp_path / "out", [write_export(tmp_path / "export", tables)])
    assert len(overlaptrace.load(folder).messages) == 1
    arrays = dict(np.load(folder / "imported.npz"))
    arrays[column][:] = values
    np.savez(folder / "imported.npz", **arrays)
    with pytest.raises(TraceError, match=complaint):
        overlaptrace.load(folder)


def test_a_database_of_another_kind_is_refused(tmp_path):
    with pytest.raises(TraceError, match="not one from"):
        read_profiles([write_export(tmp_path / "other.db", {"people(name)": []})])


def test_nsight_mpi_tables_are_matched_and_joined_to_the_gpu_by_process(tmp_path):
    a, b, ms = 5 << 24, 6 << 24, 10**6
    names = [
        "MPI_Isend",
        "MPI_Recv_init",
        "MPI_Start",
        "MPI_Wait",
        "cuMemcpyAsync",
        "cudaLaunchKernel",
        b"k\xff",
    ]
    tables = {
        "StringIds(id, value)": list(enumerate(names)),
        "MPI_RANKS(globalTid, rank)": [(a + 5, 1), (b + 6, 0)],
        "MPI_P2P_EVENTS(start, end, globalTid, textId, commHandle, tag, remoteRank, size, requestHandle)": [
            (1 * ms, 1 * ms + 9, a + 5, 0, 77, 3, 0, 4096, 11),
            (0, 9, b + 6, 1, 88, 3, 1, 4096, 12),
        ],
        "MPI_START_WAIT_EVENTS(start, end, globalTid, textId, requestHandle)": [
            (2 * ms, 2 * ms + 9, b + 6, 2, 12),
            (3 * ms, 9 * ms, b + 6, 3, 12),
            (4 * ms, 9 * ms, a + 5, 3, 11),
        ],
        "CUPTI_ACTIVITY_KIND_RUNTIME(start, end, globalTid, correlationId, nameId)": [
            (2 * ms, 2 * ms + 5, a + 5, 1, 5),
            (4 * ms, 4 * ms + 5, b + 6, 1, 4),
        ],
        "CUPTI_ACTIVITY_KIND_KERNEL(start, end, deviceId, streamId, correlationId, globalPid, shortName)": [
            (3 * ms, 4 * ms, 0, 7, 1, a, 6)
        ],
        "CUPTI_ACTIVITY_KIND_MEMCPY(start, end, deviceId, streamId, correlationId, globalPid, copyKind)": [
            (5 * ms, 8 * ms, 1, 7, 1, b, 10)
        ],
    }
    trace = read_profiles([write_export(tmp_path / "a?b#.sqlite", tables)])
    assert trace.messages[
        ["sender", "receiver", "bytes", "posted_ns", "received_ns"]
    ].to_numpy().tolist() == [[1, 0, 4096, 2 * ms, 9 * ms]]
    assert trace.device_work[["rank", "name", "communication"]].to_numpy().tolist() == [
        [0, "copy device-to-device", True],
        [1, "k\ufffd", False],
    ]
    assert analyse(trace).devices["copy_overlap"].iat[0] == 0
