"""Jobs that die, hang or are stopped: no call is lost, and the report says where each rank was."""

import contextlib
import os
import pty
import signal
import sys
import time

import pytest
from recorder.tracing import build, counts, line_of, recorded
from support import mpis
from support.cases import slow
from support.processes import start, stop

from overlaptrace.analysis import analyse
from overlaptrace.errors import TraceError
from overlaptrace.read import load
from overlaptrace.render.report_json import report
from overlaptrace.render.terminal import print_report


def printed(folder, capsys):
    print_report(analyse(load(folder)))
    return " ".join(capsys.readouterr().out.split())


def once_true(folder, condition):
    """Reads a live job's report again and again, until it meets the condition."""
    deadline, result = time.monotonic() + 90, None
    while time.monotonic() < deadline:
        with contextlib.suppress(TraceError):
            if condition(result := report(analyse(load(folder)))):
                return result
        time.sleep(0.2)
    pytest.fail(f"the job never got there: {result}")


def open_calls(result):
    return [rank["open_call"] for rank in result["ranks"]]


def is_straggling(result):
    return open_calls(result) == ["MPI_Wait", None] and result["calls"]["MPI_Irecv"]["count"] == 2


@contextlib.contextmanager
def running(mpi, command):
    # A shell leaves SIGINT ignored in what it runs in the background, which these tests may be.
    job = start(["env", "--default-signal=INT", *command], env=mpi.env)
    try:
        yield job
    finally:
        stop(job)


def hung(mpi, folder, how, ranks=2):
    return running(mpi, mpi.command(*recorded(folder, *build(mpi, "endings.c"), how), ranks=ranks))


@pytest.mark.parametrize(
    ("how", "plain"),
    [("kill", "0"), ("segfault", "0"), ("abort", "0"), ("exit", "0"), ("abort", "1")],
)
def test_every_call_that_returned_is_kept(mpi, how, plain, tmp_path, capsys):
    program = recorded(tmp_path, *build(mpi, "endings.c"), how, env={"OVERLAPTRACE_PLAIN_WRITES": plain})
    # Open MPI otherwise gives the other rank a second to end.
    assert mpi.run(*program, check=False, env={"PRTE_MCA_odls_base_sigkill_timeout": "0"}).returncode
    trace = load(tmp_path)
    made = counts(trace, rank=1)
    assert (made["MPI_Sendrecv_replace"], made["MPI_Comm_size"]) == (20, 5001)
    assert not any("damaged" in gap for gap in trace.gaps)
    dead = report(analyse(trace))["ranks"][1]
    if how == "abort":
        # MPICH's MPI_Abort can return before the launcher ends the rank.
        assert dead["ended"] == "aborted"
        assert f"MPI_Abort at {line_of('endings.c', 'MPI_Abort')}" in printed(tmp_path, capsys)
    else:
        assert (dead["ended"], dead["open_call"]) == ("unfinished", None)
        last = f"its last call was MPI_Comm_size at {line_of('endings.c', 'the last call')}"
        assert f"Rank 1 was outside MPI; {last}" in printed(tmp_path, capsys)


def test_a_kill_between_batches_and_a_lost_window_are_admitted(mpich, tmp_path):
    for plain in "01":
        env = {"OVERLAPTRACE_PLAIN_WRITES": plain}
        mpich.run(*recorded(tmp_path / plain, *build(mpich, "endings.c"), "kill", env=env), check=False)
    for path in (tmp_path / "0").glob(".latest.*"):
        path.unlink()
    assert any("are missing: they lie in hidden files" in gap for gap in load(tmp_path / "0").gaps)
    assert any("may be missing" in gap or "never written" in gap for gap in load(tmp_path / "1").gaps)


def test_a_hang_shows_in_batches_too(mpich, tmp_path):
    program = recorded(
        tmp_path, *build(mpich, "endings.c"), "straggler", env={"OVERLAPTRACE_PLAIN_WRITES": "1"}
    )
    with running(mpich, mpich.command(*program)):
        assert once_true(tmp_path, is_straggling)["ranks"][0]["waits_for"] == [1]


def test_a_crash_inside_a_call_names_it(mpi, tmp_path, capsys):
    assert mpi.run(*recorded(tmp_path, *build(mpi, "endings.c"), "inside"), check=False).returncode
    assert f"in MPI_Allreduce at {line_of('endings.c', 'MPI_Allreduce')}, on host memory" in printed(
        tmp_path, capsys
    )


def test_a_deadlock_shows_its_cycle_alive_and_dead(mpi, tmp_path, capsys):
    with hung(mpi, tmp_path, "cycle", ranks=4):
        result = once_true(tmp_path, lambda result: result["deadlock"])
        assert [(rank["running"], rank["waits_for"]) for rank in result["ranks"]] == [
            (True, [(rank + 1) % 4]) for rank in range(4)
        ]
    text = printed(tmp_path, capsys)
    assert "rank 0 -> rank 1 -> rank 2 -> rank 3 -> rank 0" in text
    assert f"MPI_Ssend at {line_of('endings.c', 'the cycle')}" in text


def test_ranks_in_different_collectives(mpich, tmp_path, capsys):
    with hung(mpich, tmp_path, "mismatch"):
        assert once_true(tmp_path, lambda result: result["deadlock"])["deadlock"] == [0, 1]
    assert "waiting for rank 1, which called MPI_Barrier instead" in printed(tmp_path, capsys)


@pytest.mark.parametrize("number", [signal.SIGINT, slow(signal.SIGTERM)], ids=["SIGINT", "SIGTERM"])
def test_a_signal_reaches_a_hung_job(mpi, number, tmp_path, capsys):
    job = mpi.command(*build(mpi, "endings.c"), "straggler")
    with running(mpi, [sys.executable, "-m", "overlaptrace", "run", "-o", tmp_path, "--", *job]) as process:
        result = once_true(tmp_path, is_straggling)
        assert (result["deadlock"], result["ranks"][0]["waits_for"]) == ([], [1])
        assert "Rank 0 is in MPI_Wait" in printed(tmp_path, capsys)
        process.send_signal(number)
        verdict = " ".join(process.communicate(timeout=90)[1].split())
    assert "waiting for rank 1 to send (tag 4, 1 MiB)" in verdict
    result = once_true(tmp_path, lambda result: not any(rank["running"] for rank in result["ranks"]))
    assert result["calls"]["MPI_Sendrecv_replace"]["count"] == 40


# It counts interrupts until it is told to end.
COUNTER = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [2, 15])
print("ready", flush=True)
while signal.sigwait([2, 15]) == 2:
    print("interrupted", flush=True)
print("ended")
"""


@pytest.mark.alone
def test_in_a_terminal_each_interrupt_arrives_once(tmp_path):
    wrapped = [sys.executable, "-m", "overlaptrace", "run", "--no-report", "-o", str(tmp_path), "--"]
    keyboard, terminal = pty.openpty()
    shell = f'exec "$@" < {os.ttyname(terminal)}'  # the first terminal that a session opens becomes its own
    command = ["setsid", "--wait", "sh", "-c", f"echo $$; {shell}", "sh", *wrapped, sys.executable]
    with running(mpis.ALL["mpich"], ["timeout", "90", *command, "-c", COUNTER]) as process:
        pid = int(process.stdout.readline())
        try:
            assert process.stdout.readline() == "ready\n"
            os.write(keyboard, b"\x03")
            assert process.stdout.readline() == "interrupted\n"
            time.sleep(0.3)
            os.kill(pid, signal.SIGINT)
            time.sleep(0.3)
        finally:
            os.kill(pid, signal.SIGTERM)
        assert process.stdout.read() == "interrupted\nended\n"
    os.close(keyboard)
    os.close(terminal)
