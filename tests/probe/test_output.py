"""Each form of the results, and the command line's refusals."""

import contextlib
import dataclasses
import json
import os
import pty
import subprocess
import sys

import pytest
from support import processes
from support.mpis import overlaptrace

from overlaptrace.errors import OverlaptraceError
from overlaptrace.probe import results
from overlaptrace.probe.results import EagerLimit, Link, Probe, Progress, Support, System, Trial

AWKWARD = "<b id=x>|`*[red]\x1b[2J'$(echo y)</script>"
QUICK = ("--memory", "host", "--operations", "isend", "--sizes", "4KiB")

ROW = Progress(
    scope="intra-node",
    operation="isend",
    bytes=2**20,
    ranks=2,
    test_blocks=True,
    start_transfers=False,
    hidden=0.25,
    hidden_polling=None,
    work_units=100,
    **{f"{run}_seconds": 0.001 for run in ("alone", "work", "both", "polled")},
)
PROBE = Probe(
    System(f"MPI {AWKWARD}", "4.1", "/opt/libmpi.so", ["a", "a"], "CPU", "Linux", {"mpi4py": "4.1.2"}),
    command="UCX_TLS=sm overlaptrace probe --try 'X=```' -- mpiexec -n 2",
    settings={"UCX_TLS": "sm"},
    progress=[ROW, dataclasses.replace(ROW, bytes=2**23)],
    support=[Support("isend", "host", "ok"), Support("iallreduce", "device", "crash", AWKWARD)],
    links=[Link("intra-node", 8, 1e-6, 2e-6), Link("intra-node", 2**20, 1e-4, 2e-4)],
    eager_limits=[EagerLimit("intra-node", 8112, False)],
    ranking=[
        Trial({"X": AWKWARD}, "", "faster", 0.5, [0.4, 0.5, 0.7], 0.9),
        Trial({}, "", "baseline", 1.0, [0.9, 1.0, 1.1], 0.1),
        Trial({"Y": "1"}, "", "failed", None, [], None, "MPI did not start"),
    ],
    notes=[AWKWARD],
)


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "probe.json"
    path.write_text(results.to_json(PROBE))
    return path


def test_json_loads_back_unchanged(saved):
    assert results.load(saved) == PROBE


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"schema": 2}, "schema 2"),
        ({"kind": None}, "not a saved probe"),
        ({"links": [{"scope": "intra-node", "bytes": "8"}]}, r"links\[0\].bytes cannot be '8'"),
        ({"links": [{"scope": "intra-node"}]}, "damaged"),
    ],
)
def test_a_foreign_or_damaged_file_is_refused(saved, change, complaint):
    saved.write_text(json.dumps(json.loads(saved.read_text()) | change))
    with pytest.raises(OverlaptraceError, match=complaint):
        results.load(saved)


def test_terminal_table(saved):
    shown = overlaptrace("probe", "--load", saved).stdout
    rows = [" ".join(line.split()) for line in shown.splitlines()]
    assert "isend 1 MiB yes no ? 1 ms 25% ?" in rows
    assert "as launched 1.00 0.90-1.10 10% baseline" in rows
    assert "Eager limit: 8,112 bytes" in shown
    assert "[red]\\x1b[2J" in shown
    assert "\x1b" not in shown


def test_markdown_has_what_a_bug_report_needs(saved):
    shown = overlaptrace("probe", "--load", saved, "--markdown").stdout
    assert "- Versions: mpi4py 4.1.2\n- Settings: UCX_TLS=sm\n" in shown
    assert r"| iallreduce | device | crash | \<b id=x\>\|\`\*\[red\]" in shown
    assert shown.endswith(f"````sh\n{PROBE.command}\n````\n")


def test_exports_can_be_sourced(saved, tmp_path):
    overlaptrace("probe", "--load", saved, "-o", tmp_path / "mpi.sh")
    script = ". ./mpi.sh; printenv OVERLAPTRACE_PROBE_IALLREDUCE_DEVICE OVERLAPTRACE_PROBE_MPI"
    assert processes.run(["sh", "-c", script], cwd=tmp_path).stdout == f"crash\nMPI {AWKWARD}\n"


@pytest.mark.slow
def test_the_reported_command_reproduces_the_run(mpich):
    env = {"MPIR_CVAR_CH4_CMA_ENABLE": "0"}
    first = json.loads(overlaptrace("probe", "--json", *QUICK, "--", *mpich.command(), env=env).stdout)
    path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    again = processes.run(["sh", "-c", first["command"]], env=path).stdout
    assert "MPIR_CVAR_CH4_CMA_ENABLE=0" in again
    assert [line.split()[:3] for line in again.splitlines() if "KiB" in line] == [["isend", "4", "KiB"]]


@pytest.mark.slow
def test_progress_bar_is_drawn_on_a_terminal_and_stays_out_of_the_json(mpich):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "overlaptrace", "probe", "--json", *QUICK, "--", *mpich.command()]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "60", "NO_COLOR": "1"}
    drawn = b""
    with subprocess.Popen(
        ["timeout", "60", *command], stdout=subprocess.PIPE, stderr=terminal, env=env
    ) as driver:
        os.close(terminal)
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                drawn += chunk
        os.close(screen)
        assert json.load(driver.stdout)["progress"]
    assert b"intra-node timings" in drawn


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "give a launcher"),
        ("-- no-such-launcher", "cannot run no-such-launcher"),
        ("-- false", "exit code 1 before MPI started"),
        ("-- env", "a world of one rank"),
        ("--operations isendd -- false", "no operation is called 'isendd'"),
        ("--sizes 0 -- false", "from 1KiB to 1GiB"),
        ("--try X -- false", "expected NAME=VALUE"),
        ("--timeout 0s -- false", "as a timeout"),
        ("-o result.txt -- false", "end its name with .json"),
        ("-o no/such/result.md -- false", "cannot write"),
        ("--load /dev/null", "is not JSON"),
    ],
)
def test_bad_usage_names_the_remedy(arguments, complaint):
    done = overlaptrace("probe", *arguments.split(), check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_a_launcher_that_never_starts_is_given_up_on():
    done = overlaptrace("probe", "--start-timeout", "1s", "--", "sh", "-c", "sleep 60", check=False)
    assert done.returncode == 2
    assert "did not start MPI in 1 s" in done.stderr
