"""No command replaces a file that it did not write, or leaves one half written."""

import json
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from support.mpis import overlaptrace as cli
from support.processes import run

import overlaptrace

pytestmark = pytest.mark.slow_on_openmpi

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-2"
MAIN = [sys.executable, "-m", "overlaptrace"]
MINE = {"timeline.html": b"<h1>my talk</h1>", "symbols.json": b'{"version": 1, "AAPL": 3}'}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_users_own_timeline_and_symbols_survive_every_command(mpich, tmp_path):
    for name, content in MINE.items():
        (tmp_path / name).write_bytes(content)
    for flags in ([], ["--force"]):
        done = cli("run", "-o", tmp_path, *flags, "--", *mpich.command(*mpich.build("greet.c", "-g")))
        assert f"Timeline: {tmp_path}/overlaptrace-timeline.html" in done.stderr
    assert cli("view", tmp_path).stdout == f"{tmp_path}/overlaptrace-timeline.html\n"
    found = contents(tmp_path)
    assert {name: found[name] for name in MINE} == MINE
    assert "greet.c" in str(json.loads(found["overlaptrace-symbols.json"])["frames"])


@pytest.mark.parametrize("inside", [False, True])
def test_force_keeps_the_older_trace_until_the_job_starts_mpi(mpi, tmp_path, inside):
    def launch(*program):
        force = ["run", "-o", tmp_path, "--force", "--"]
        if inside:
            return mpi.run(*MAIN, *force, *program, check=False)
        return cli(*force, *mpi.command(*program), env=mpi.env, check=False)

    mpi.trace(tmp_path, *mpi.build("greet.c"), ranks=3)
    before = contents(tmp_path)
    failed = launch("false")
    assert failed.returncode != 0 and before.items() <= contents(tmp_path).items()
    assert ("still holds the earlier trace" in failed.stderr) == (not inside)
    assert len(overlaptrace.load(tmp_path).ranks) == 3

    assert launch(*mpi.build("greet.c")).returncode == 0
    assert len(overlaptrace.load(tmp_path).ranks) == 2
    assert [name.split(".")[0] for name in contents(tmp_path) if name.startswith(("launch", "repl"))] == [
        "launch"
    ]


@pytest.mark.parametrize(
    "words",
    [["view"], ["baseline"], ["export", "--format", "perfetto"], ["export", "--format", "parquet"]],
    ids=lambda words: words[-1],
)
def test_a_write_that_fails_leaves_the_earlier_output_whole(tmp_path, words):
    trace, output = shutil.copytree(FIXTURE, tmp_path / "trace"), tmp_path / "out" / "result"
    output.parent.mkdir()
    command = [*MAIN, *words, trace, "-o", output]
    run(command)
    before = contents(output.parent)
    failed = run(["prlimit", "--fsize=512", *command], check=False)
    assert (failed.returncode, str(output) in failed.stderr) == (2, True)
    assert contents(output.parent) == before


def test_parquet_takes_any_path_and_replaces_only_its_own_files(tmp_path):
    trace, folder = shutil.copytree(FIXTURE, tmp_path / "trace"), tmp_path / os.fsdecode(b"caf\xe9")
    cli("export", trace, "--format", "parquet", "-o", folder)
    with (folder / "ranks.parquet").open("rb") as file:
        assert len(pd.read_parquet(file)) == 2
    (folder / "trace.json").write_text('{"traceEvents": []}')
    before = contents(folder)
    refused = cli("export", trace, "--format", "parquet", "-o", folder, check=False)
    assert (refused.returncode, "trace.json exists" in refused.stderr, contents(folder)) == (2, True, before)


def test_running_out_of_memory_is_no_regression(tmp_path):
    starved = "import overlaptrace.read as read, overlaptrace.cli as cli\n"
    starved += "read.find_launch = lambda *_, **__: bytearray(1 << 62)\ncli.main()"
    done = run([sys.executable, "-c", starved, "check", FIXTURE, "--min-hidden", "0.5"], check=False)
    assert (done.returncode, done.stderr.startswith("overlaptrace: ran out of memory")) == (2, True)
