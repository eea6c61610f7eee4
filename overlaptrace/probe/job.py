"""One launch of the probe's ranks: start it, hear its events, and leave no process behind."""

import collections
import contextlib
import os
import select
import shlex
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from overlaptrace.errors import LaunchError
from overlaptrace.probe.ranks import channel
from overlaptrace.record import settings as recording
from overlaptrace.record.launchers import forwarding
from overlaptrace.record.supervised import Supervised

Cell = dict[str, Any]

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Launch:
    """How to start the ranks."""

    launcher: tuple[str, ...]
    python: str = sys.executable
    environment: Mapping[str, str] = field(default_factory=dict)
    # Seconds without a sign of life: once MPI has started, and before.
    timeout: float = 10.0
    start_timeout: float = 60.0
    # Given a folder, each job is recorded into a new one inside it.
    traces: Path | None = None
    calibrate: bool = False


class Job:
    """A context manager. On leaving it, nothing that the job started is still running on this host."""

    def __init__(self, launch: Launch, cells: Sequence[Cell]) -> None:
        plan = {
            "cells": list(cells),
            "environment": dict(launch.environment),
            "timeout": launch.timeout,
            "start_timeout": launch.start_timeout,
        }
        script = Path(__file__).with_name("enter.py")
        self._launch = launch
        self._identity = uuid.uuid4().hex
        self.timed_out = False
        self.output: collections.deque[str] = collections.deque(maxlen=200)
        self.trace = launch.traces / self._identity if launch.traces else None
        command = [*launch.launcher, launch.python, str(script), channel.encode_plan(plan)]
        variables = dict(launch.environment)
        environment = os.environ | variables
        if self.trace:
            settings, run = recording.Settings(calibrate=launch.calibrate), int(self._identity[:16], 16)
            variables |= recording.variables(settings, self.trace, run, environment)
            command, environment = forwarding(command, variables)
        try:
            self._process = Supervised(
                command, environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
            )
        except OSError as error:
            raise LaunchError(
                f"cannot run {shlex.quote(launch.launcher[0])}: {error.strerror}; "
                "give the launcher as you would for a program, such as `-- mpiexec -n 2`"
            ) from error

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.stop()

    def wait(self, seconds: float) -> int | None:
        """The launcher's exit code, if it ends in time."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode

    def events(self) -> Iterator[dict[str, Any]]:
        """The ranks' events, until the launcher ends or they fall silent, which sets `timed_out`."""
        unfinished = {pipe.fileno(): b"" for pipe in (self._process.stdout, self._process.stderr) if pipe}
        deadline = time.monotonic() + self._launch.start_timeout
        while unfinished:
            ended = self._process.poll() is not None
            readable = select.select(list(unfinished), [], [], _POLL_SECONDS)[0]
            for pipe in readable:
                chunk = os.read(pipe, 65536)
                *lines, rest = (unfinished.pop(pipe) + (chunk or b"\n")).split(b"\n")
                if chunk:
                    unfinished[pipe] = rest[-65536:]
                for line in (line.decode(errors="replace").strip() for line in lines):
                    if event := channel.parse(line):
                        deadline = time.monotonic() + self._launch.timeout
                        yield event
                    elif line:
                        self.output.append(line)
            if ended and not readable:
                return
            if time.monotonic() > deadline:
                self.timed_out = True
                return
