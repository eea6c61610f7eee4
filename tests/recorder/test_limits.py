"""When the trace cannot grow, the job goes on, one line says so, and the trace admits it."""

import os
import subprocess

import pytest
from recorder.tracing import build, own_lines, recorded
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


@WRITES
def test_max_size_caps_each_rank(mpi, plain, tmp_path):
    assert "--max-size" in the_line(mpi.run(*job(mpi, tmp_path, plain, max_bytes=100_000)))
    assert [path.stat().st_size for path in tmp_path.glob("*.otr")] == [100_000] * 2
    assert_stopped(tmp_path, "--max-size")


def test_max_size_covers_all_threads(mpich, tmp_path):
    mpich.run(*recorded(tmp_path, *build(mpich, "threads.c"), max_bytes=200_000))
    headers = 5 * 256
    assert sum(path.stat().st_size for path in tmp_path.glob("rank0.*")) <= 200_000 + headers
    assert not analyse(load(tmp_path)).trace.complete


def test_a_read_only_folder(mpi, tmp_path):
    done = on_small_disk(mpi, job(mpi, tmp_path / "disk"), tmp_path / "disk", "ro", tmp_path / "copy")
    assert "Read-only file system" in the_line(done)


@WRITES
def test_a_full_disk(mpi, plain, tmp_path):
    disk, copy = tmp_path / "disk", tmp_path / "copy"
    assert "No space left" in the_line(on_small_disk(mpi, job(mpi, disk, plain), disk, "size=512k", copy))
    assert_stopped(copy, "could not be written")


def test_a_limit_on_file_size_raises_no_signal(mpich, tmp_path):
    done = mpich.run(*recorded(tmp_path, *build(mpich, "habits.c"), "limited"))
    assert "File too large" in the_line(done)
    assert_stopped(tmp_path, "could not be written")
