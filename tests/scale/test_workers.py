"""However a worker or the command ends, it does so at once and leaves nothing."""

import multiprocessing
import os
import signal
import sys
import threading

import pytest
from support import processes
from support.mpis import ROOT

from overlaptrace.errors import OverlaptraceError, TraceError
from overlaptrace.workers.pools import local_workers

# The command, which waits for a signal once it has begun its output.
STUCK_EXPORT = """
import signal, time
from overlaptrace.cli import main
from overlaptrace.export.perfetto import Writer
signal.signal(signal.SIGINT, signal.default_int_handler)
def stick(self):
    print("stuck", flush=True)
    for _ in range(600):  # a signal that another thread takes does not end a sleep
        time.sleep(0.1)
Writer.flush = stick
main()
"""


def die_while_sending(parent):
    """It stops its parent, so that the result stays half in the pipe."""
    if os.getpid() != parent:
        os.kill(parent, signal.SIGSTOP)
        threading.Timer(0.2, lambda: [os.kill(parent, signal.SIGCONT), os._exit(9)]).start()
    return bytes(8 << 20)


def test_a_worker_that_dies_amid_its_result_is_an_error():
    def command():
        with pytest.raises(OverlaptraceError, match="processes was killed"), local_workers(2) as workers:
            list(workers.map("", die_while_sending, [os.getpid()] * 4, 4))

    (process := multiprocessing.get_context("fork").Process(target=command)).start()
    process.join(30)
    process.kill()
    assert process.exitcode == 0


def fail_in_a_worker(parent):
    if os.getpid() != parent:
        raise TraceError("damaged")


def test_a_workers_error_is_the_commands():
    with pytest.raises(TraceError, match="damaged"), local_workers(3) as workers:
        list(workers.map("", fail_in_a_worker, [os.getpid()] * 4, 4))
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_export_leaves_no_draft(tmp_path, number):
    trace = ROOT / "tests/fixtures/format-2"
    words = ["export", trace, "--format", "perfetto", "-o", tmp_path / "out"]
    command = processes.start([sys.executable, "-c", STUCK_EXPORT, *words])
    try:
        # Any sooner, and Python could drop the signal's exception in a finalizer.
        assert command.stdout.readline() == "stuck\n" and any(tmp_path.iterdir())
        command.send_signal(number)
        assert command.wait(30) == 128 + number
    finally:
        processes.stop(command)
    assert not any(tmp_path.iterdir())
