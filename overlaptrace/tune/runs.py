"""One launch of the user's job, timed from outside."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from overlaptrace.errors import LaunchError
from overlaptrace.record import folder as trace_folder
from overlaptrace.record import settings as recording
from overlaptrace.record.job import require_program
from overlaptrace.record.launchers import forwarding
from overlaptrace.record.supervised import Supervised
from overlaptrace.units import format_seconds

KEPT_OUTPUT_BYTES = 2000


@dataclass(frozen=True)
class Outcome:
    seconds: float
    failure: str = ""
    output: str = ""  # the end of it, if the run failed


class Job:
    def __init__(self, command: Sequence[str]) -> None:
        require_program(command[0])
        # The analysis sets variables for its own process, which the job must not inherit.
        self._command, self._environment = tuple(command), dict(os.environ)
        # Each run reads a redirected file from the same place. A pipe or a terminal cannot be read again.
        self._input_at = os.lseek(0, 0, os.SEEK_CUR) if sys.stdin and os.path.isfile(0) else None

    def run(self, variables: Mapping[str, str], timeout_seconds: float | None) -> Outcome:
        words, environment = forwarding(self._command, variables, self._environment)
        if self._input_at is not None:
            os.lseek(0, self._input_at, os.SEEK_SET)
        stdin = subprocess.DEVNULL if self._input_at is None else None
        with tempfile.TemporaryFile() as output:
            began = time.monotonic()
            try:
                process = Supervised(words, environment, stdin=stdin, stdout=output, stderr=output)
            except OSError as error:
                raise LaunchError(f"cannot start {words[0]}: {error.strerror}") from error
            try:
                code = _wait(process, timeout_seconds)
            finally:
                if process.returncode != 0:
                    process.stop()
            seconds = time.monotonic() - began
            if code == 0:
                return Outcome(seconds)
            output.seek(max(output.seek(0, os.SEEK_END) - KEPT_OUTPUT_BYTES, 0))
            last_words = output.read().decode(errors="replace").strip()
        if code is None:
            return Outcome(seconds, f"ended after {format_seconds(timeout_seconds or 0)}", last_words)
        return Outcome(seconds, f"exit code {code if code > 0 else 128 - code}", last_words)

    def trace(self, folder: Path, timeout_seconds: float | None) -> Outcome:
        run = int.from_bytes(os.urandom(8))
        variables = recording.variables(recording.Settings(), folder, run, self._environment)
        return self.run(variables | trace_folder.prepare(folder, run, force=False), timeout_seconds)


def _wait(process: Supervised, timeout_seconds: float | None) -> int | None:
    """The exit code, or None for a hang. Popen's own timeout polls, and would blur the time by 50 ms."""
    ended = threading.Event()

    def notice() -> None:
        with contextlib.suppress(ChildProcessError):  # `stop` was first
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        ended.set()

    threading.Thread(target=notice, daemon=True).start()
    return process.wait() if ended.wait(timeout_seconds) else None
