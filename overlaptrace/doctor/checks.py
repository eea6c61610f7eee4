"""The result of one check, and how checks run other programs."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

GRACE_SECONDS = 5
QUOTED_LINES = 8


class Status(StrEnum):
    OK = "ok"
    NOTE = "note"  # tracing works, with less to show
    PROBLEM = "problem"


@dataclass(frozen=True)
class Check:
    subject: str
    status: Status
    finding: str
    remedy: str = ""
    quoted: tuple[str, ...] = ()  # what another program said


@dataclass(frozen=True)
class Outcome:
    code: int | None  # None: it ran out of time
    output: str

    @property
    def last_lines(self) -> tuple[str, ...]:
        return tuple(line for line in self.output.splitlines() if line.strip(" -="))[-QUOTED_LINES:]


def _stop(process: subprocess.Popen[str]) -> str:
    """SIGTERM comes first, so that a launcher takes its ranks with it."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=GRACE_SECONDS)[0]
    return ""


def attempt(command: Sequence[str | os.PathLike[str]], timeout_seconds: float) -> Outcome:
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        return Outcome(127, f"{command[0]}: {error.strerror}")
    try:
        output = process.communicate(timeout=timeout_seconds)[0]
    except subprocess.TimeoutExpired:
        return Outcome(None, _stop(process))
    except KeyboardInterrupt:
        _stop(process)
        raise
    return Outcome(process.returncode, output)
