"""`run` and `report`, as a user types them."""

import json
import shutil
import sys

import pytest
from support import mpis
from support.built import MIB, Job
from support.mpis import overlaptrace as cli

import overlaptrace
from overlaptrace.record import settings

INSIDE = [sys.executable, "-m", "overlaptrace", "run"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def refusal(result):
    assert result.returncode == 2
    assert "Traceback" not in result.stderr
    (line,) = (line for line in result.stderr.splitlines() if line.startswith("overlaptrace:"))
    return line


@pytest.mark.slow_on_openmpi
def test_around_a_launcher_the_output_and_exit_code_are_the_jobs(mpi, tmp_path):
    result = cli("run", "--", *mpi.command(*mpi.build("greet.c"), 7), env=mpi.env, cwd=tmp_path, check=False)
    assert (result.returncode, result.stdout) == (7, "total 1\n")
    assert result.stderr.count("apparent 0%, hidden 0%") == 1
    (folder,) = tmp_path.iterdir()
    assert (folder / "timeline.html").read_text().lower().startswith("<!doctype html>")


@pytest.mark.slow_on_openmpi
def test_inside_a_launcher_the_ranks_share_one_folder(mpi, tmp_path):
    result = mpi.run(*INSIDE, "--", *mpi.build("greet.c"), ranks=3, cwd=tmp_path)
    assert result.stdout == "total 3\n"
    (folder,) = tmp_path.iterdir()
    assert folder.name in result.stderr
    summary = json.loads(cli("report", folder, "--json").stdout)
    assert [rank["ended"] for rank in summary["ranks"]] == ["finalized"] * 3
    assert summary["calls"]["MPI_Allreduce"]["count"] == 3


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.slow_on_openmpi
def test_another_launchs_trace_is_replaced_only_with_force(mpi, tmp_path, inside):
    def launch(ranks, *flags):
        if inside:
            return mpi.run(
                *INSIDE, "-o", tmp_path, *flags, "--", *mpi.build("greet.c"), ranks=ranks, check=False
            )
        return mpi.trace(tmp_path, *mpi.build("greet.c"), ranks=ranks, flags=flags, check=False)

    assert launch(3).returncode == 0
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    refused = launch(2)
    assert refused.returncode != 0
    assert (refused.stdout.count("total"), refused.stderr.count("already holds a trace")) == (0, 1)
    assert contents(tmp_path) == before

    assert launch(2, "--force").returncode == 0
    trace = overlaptrace.load(tmp_path)
    assert (len(trace.ranks), trace.complete, (tmp_path / "notes.txt").read_text()) == (2, True, "mine")


def test_sites_have_lines_with_debug_information_and_functions_without(mpich, tmp_path):
    def site(name, *flags):
        mpich.trace(tmp_path / name, *mpich.build("greet.c", *flags))
        trace = overlaptrace.load(tmp_path / name)
        return trace.sites["label"][trace.calls["site"][trace.calls["function"] == "MPI_Allreduce"].iloc[0]]

    assert site("debug") == "greet.c:8"
    assert site("plain", "-g0", "-O0") == "total_of_ranks"


def test_lines_survive_a_rebuild_and_are_never_taken_from_the_wrong_binary(mpich, tmp_path):
    program = shutil.copy(*mpich.build("greet.c"), tmp_path / "app")
    for name in ("read", "unread"):
        mpich.trace(tmp_path / name, program)
    assert "greet.c:8" in set(overlaptrace.load(tmp_path / "read").sites["label"])
    shutil.copy(*mpich.build("misleading.c"), program)
    assert "greet.c:8" in set(overlaptrace.load(tmp_path / "read").sites["label"])
    assert all(label.startswith("app+0x") for label in overlaptrace.load(tmp_path / "unread").sites["label"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "mpiexec.absent", "-n", "2", "app"], "cannot find the launcher mpiexec.absent"),
        (["--", "./absent"], "cannot find the program ./absent"),
        (["--", "./file"], "./file is not executable"),
        (["-o", "file", "--", "true"], "file is a file"),
        (["--max-size", "big", "--", "true"], "cannot read 'big'"),
        (["--watch-every", "100", "--", "true"], "a time with its unit"),
        (["--watch", "off", "--watch-every", "1ms", "--", "true"], "--watch-every needs"),
    ],
)
def test_bad_input_to_run_gets_one_message_and_leaves_nothing(tmp_path, arguments, message):
    (tmp_path / "file").touch()
    assert message in refusal(cli("run", *arguments, cwd=tmp_path, check=False))
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_program_that_the_launcher_cannot_find_gets_one_message(mpi, tmp_path):
    result = cli("run", "-o", tmp_path, "--", *mpi.command("./absent"), env=mpi.env, check=False)
    assert result.returncode != 0
    assert result.stderr.count("overlaptrace:") == 1
    assert "before it started MPI" in result.stderr


def test_a_run_with_no_mpi_call_says_so_and_its_folder_can_be_used_again(tmp_path):
    for _ in range(2):
        result = cli("run", "-o", tmp_path, "--", "echo", "hello")
        assert (result.stdout, result.stderr.count("no MPI calls seen")) == ("hello\n", 1)
    assert "no MPI calls seen" in refusal(cli("report", tmp_path, check=False))


@pytest.mark.parametrize(
    ("name", "message"), [("absent", "does not exist"), ("file", "is a file"), (".", "is not a trace")]
)
@pytest.mark.parametrize("command", ["report", "view"])
def test_a_folder_that_is_no_trace_gets_one_message(tmp_path, command, name, message):
    (tmp_path / "file").touch()
    assert message in refusal(cli(command, tmp_path / name, check=False))


def test_the_report_fits_one_screen_and_shows_hostile_names_as_text(tmp_path):
    job = Job(2, file="[red]\x1b[2Jx.c")
    for line in range(1, 12):
        job[0].send(10_000 * line, 1, 1, MIB, line=line)
        job[1].recv(10_000 * line - 5000, 5100, 0, MIB, line=100 + line)
    output = cli("report", job.write(tmp_path, 120_000)).stdout
    assert len(output.splitlines()) <= 30
    assert "[red]\\x1b[2Jx.c:101" in output
    assert "\x1b" not in output
    assert cli("report", tmp_path, "--all", "--by", "peer").stdout.count("late-sender at") == 11
    assert "By phase" in cli("report", tmp_path, "--by", "phase").stdout


def test_an_existing_preload_is_kept_behind_the_recorder(tmp_path):
    values = settings.variables(settings.Settings(), tmp_path, 1, {"LD_PRELOAD": "/a/one.so /b/two.so"})
    recorder, *others = values["LD_PRELOAD"].split(":")
    assert (recorder.endswith("liboverlaptrace.so"), others) == (True, ["/a/one.so", "/b/two.so"])
    assert settings.variables(settings.Settings(), tmp_path, 1, values)["LD_PRELOAD"] == values["LD_PRELOAD"]


@pytest.mark.parametrize("name", ["debian-openmpi", "mpich"])
def test_settings_reach_a_rank_that_inherits_no_environment(tmp_path, name):
    """A stand-in for ssh starts the launcher's daemon on this machine with an empty environment.

    The Open MPI wheel is left out: its daemon crashes when started this way, traced or not.
    """
    mpi = mpis.require(name)
    mpis.require_namespaces()
    loopback_only = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    remote_shell = tmp_path / "rsh"
    remote_shell.write_text(
        '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\nshift\nexec env -i PATH="$PATH" sh -c "$*"\n'
    )
    remote_shell.chmod(0o755)
    if name == "mpich":
        options = [
            "-launcher",
            "ssh",
            "-launcher-exec",
            remote_shell,
            "-iface",
            "lo",
            "-hosts",
            "elsewhere",
            "-genvnone",
        ]
    else:
        options = ["--mca", "plm_rsh_agent", remote_shell, "--host", "elsewhere:2"]
    cli(
        "run",
        "-o",
        tmp_path / "trace",
        "--no-report",
        "--watch",
        "mark",
        "--",
        *loopback_only,
        *mpi.mpiexec,
        *options,
        "-n",
        2,
        *mpi.build("greet.c"),
        env=mpi.env,
    )
    trace = overlaptrace.load(tmp_path / "trace")
    assert (len(trace.ranks), trace.complete, trace.watch) == (2, True, "mark")


@pytest.mark.alone
def test_the_demo_shows_a_failure_to_overlap_and_then_its_cure(mpich, tmp_path):
    first, second = cli("demo", "-o", tmp_path, timeout=180).stdout.split("=== Run 2 of 2")
    assert "Start begins transfer: no" in first
    assert "Start begins transfer: yes" in second
    assert len(list(tmp_path.glob("*/timeline.html"))) == 2
