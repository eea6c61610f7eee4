"""A launcher that can be ended with all that it started on this host."""

import contextlib
import os
import signal
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_MARK = "OVERLAPTRACE_SUPERVISED"
STOP_SECONDS = 3.0


class Supervised(subprocess.Popen[bytes]):
    """It has a session of its own, so a Ctrl-C reaches only its supervisor."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], **streams: Any) -> None:
        self._identity = uuid.uuid4().hex
        try:
            super().__init__(
                command, env={**environment, _MARK: self._identity}, start_new_session=True, **streams
            )
        except (KeyboardInterrupt, SystemExit):  # the launcher may have begun already
            self._kill_survivors()
            raise

    def _survivors(self) -> list[int]:
        """Launchers put ranks in sessions of their own, so the job's processes are known by their mark."""
        mark, found = f"{_MARK}={self._identity}".encode(), []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if mark in (entry / "environ").read_bytes():
                    found.append(int(entry.name))
        return found

    def _kill_survivors(self) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        while (survivors := self._survivors()) and time.monotonic() < deadline:
            for pid in survivors:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)

    def stop(self) -> None:
        # The launcher goes first and gently, so that it can end ranks on other hosts.
        try:
            self.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wait(STOP_SECONDS)
        finally:
            self._kill_survivors()
            self.kill()
            self.wait()
