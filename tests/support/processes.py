"""Running commands from tests: always with a timeout, and leaving no process behind."""

import contextlib
import os
import signal
import subprocess

import pytest


def missing(what):
    """Skip for want of a tool, except in CI, where every tool must be there."""
    if os.environ.get("CI"):
        pytest.fail(what)
    pytest.skip(what)


def start(command, env=None, cwd=None):
    return subprocess.Popen(
        [str(word) for word in command],
        env=os.environ | (env or {}),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        process_group=0,
    )


def stop(process):
    """End a started command. SIGTERM comes first, so that a launcher takes its ranks with it."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=10)
    return "", ""


def run(command, env=None, cwd=None, timeout=90, check=True):
    process = start(command, env, cwd)
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        stdout, stderr = stop(process)
        pytest.fail(f"still running after {timeout} s: {process.args}\n{stdout}\n{stderr}")
    if check and process.returncode != 0:
        pytest.fail(f"exit code {process.returncode}: {process.args}\n{stdout}\n{stderr}")
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
