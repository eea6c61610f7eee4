"""Running commands from tests: always with a timeout, and leaving no process behind."""

import contextlib
import itertools
import os
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

MARK = "STARTED_BY_TESTS"
# Outside pytest too, so that two benchmarks never end each other's jobs.
_OWN_MARK = uuid.uuid4().hex
_numbers = itertools.count()


def missing(what):
    """Skip for want of a tool, except in CI, where every tool must be there."""
    if os.environ.get("CI"):
        pytest.fail(what)
    pytest.skip(what)


def start(command, env=None, cwd=None):
    """Its descendants inherit a mark, by which they are found even if they leave its group."""
    mark = f"{os.environ.get(MARK, _OWN_MARK)}/{next(_numbers)}/"
    process = subprocess.Popen(
        [str(word) for word in command],
        env=os.environ | (env or {}) | {MARK: mark},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        process_group=0,
    )
    process.mark = mark
    return process


def marked(mark):
    """The other processes whose mark begins so."""
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if f"{MARK}={mark}".encode() in Path("/proc", name, "environ").read_bytes():
                found.append(int(name))
    return [pid for pid in found if pid != os.getpid()]


def signal_marked(mark, number):
    for pid in marked(mark):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def stop(process):
    """Ends a started command and all that it started. With SIGTERM first, a launcher can tidy up."""
    output = "", ""
    for number in (signal.SIGTERM, signal.SIGKILL):
        process.send_signal(number)
        signal_marked(process.mark, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            output = process.communicate(timeout=10)
            break
    signal_marked(process.mark, signal.SIGKILL)
    return output


def run(command, env=None, cwd=None, timeout=90, check=True):
    process = start(command, env, cwd)
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        stdout, stderr = stop(process)
        pytest.fail(f"still running after {timeout} s: {process.args}\n{stdout}\n{stderr}")
    finally:
        signal_marked(process.mark, signal.SIGKILL)
    if check and process.returncode != 0:
        pytest.fail(f"exit code {process.returncode}: {process.args}\n{stdout}\n{stderr}")
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
