"""When the trace cannot grow, the job goes on, one line says so, and the trace admits it."""

import os
import subprocess

import pytest
from recorder.tracing import build, counts, own_lines, recorded, trace_of
from support.processes import missing, run

from overlaptrace.analysis import analyse
from overlaptrace.read import load
from overlaptrace.render.report_json import report

WRITES = pytest.mark.parametrize("plain", ["0", "1"], ids=["mapped", "plain"])


def job(mpi, folder, plain="0", **settings):
    env = {"OVERLAPTRACE_PLAIN_WRITES": plain}
    return recorded(folder, *build(mpi, "habits.c"), "long", env=env, **settings)


def the_line(done):
    assert sorted(done.stdout.splitlines()) == ["rank 0 done", "rank 1 done"]
    (line,) = own_lines(done.stderr)
    return line


def on_small_disk(mpi, command, disk, options, copy):
    """The disk exists only for the job, so what it holds afterwards is copied out."""
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"]).returncode:
        missing("a small disk needs root and mount namespaces")
    disk.mkdir()
    script = f'mount -t tmpfs -o {options} small "{disk}" && "$@" && cp -r "{disk}" "{copy}"'
    return run(["unshare", "--mount", "sh", "-c", script, "sh", *mpi.command(*command)], env=mpi.env)


def assert_stopped(folder, reason):
    result = report(analyse(load(folder)))
    assert not result["complete"]
    assert any(reason in gap for gap in result["gaps"])
    assert not any("damaged" in gap or "truncated" in gap for gap in result["gaps"])
    assert result["calls"]["MPI_Comm_rank"]["count"] > 1000


def test_room_too_small_for_anything_stops_the_recording(mpich, tmp_path):
    program = recorded(tmp_path, *build(mpich, "habits.c"), "long", env={"OVERLAPTRACE_MAX_BYTES": "5000"})
    assert "--max-size" in the_line(mpich.run(*program))
    assert any("--max-size" in gap for gap in load(tmp_path).gaps)


@WRITES
def test_a_trace_that_is_truncated_under_the_job(mpi, plain, tmp_path):
    env = {"OVERLAPTRACE_PLAIN_WRITES": plain}
    done = mpi.run(*recorded(tmp_path, *build(mpi, "habits.c"), "truncates", env=env))
    assert "truncated or replaced" in the_line(done)
    assert any("could not be written" in gap for gap in load(tmp_path).gaps)


@WRITES
def test_a_program_with_no_descriptor_left_loses_nothing(mpi, plain, tmp_path):
    trace = trace_of(
        mpi, tmp_path, *build(mpi, "habits.c"), "hoards", env={"OVERLAPTRACE_PLAIN_WRITES": plain}
    )
    assert (trace.complete, counts(trace)["MPI_Comm_rank"]) == (True, 2 * (4 * 63990 + 1))


def test_a_file_system_that_refuses_mappings(mpich, tmp_path):
    (refusal,) = build(mpich, "no_mappings.c", "-shared", "-fPIC")
    done = mpich.run(*recorded(tmp_path, *build(mpich, "habits.c"), "long", also_preload=refusal))
    assert "written in batches" in the_line(done)
    trace = load(tmp_path)
    assert (trace.complete, counts(trace)["MPI_Comm_rank"]) == (True, 2 * (63990 + 1))


def test_a_read_only_folder(mpi, tmp_path):
    done = on_small_disk(mpi, job(mpi, tmp_path / "disk"), tmp_path / "disk", "ro", tmp_path / "copy")
    assert "Read-only file system" in the_line(done)


@WRITES
def test_a_full_disk(mpi, plain, tmp_path):
    disk, copy = tmp_path / "disk", tmp_path / "copy"
    assert "No space left" in the_line(on_small_disk(mpi, job(mpi, disk, plain), disk, "size=1500k", copy))
    assert_stopped(copy, "could not be written")


def test_a_limit_on_file_size_raises_no_signal(mpich, tmp_path):
    done = mpich.run(*recorded(tmp_path, *build(mpich, "habits.c"), "limited"))
    assert "File too large" in the_line(done)
    assert_stopped(tmp_path, "could not be written")
