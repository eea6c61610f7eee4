"""How ranks report to the driver: marked lines on standard output.

That needs no shared file system, and no MPI call that might itself be the broken one.
"""

from __future__ import annotations

import json
import os
import signal
import zlib
from typing import Any

MARK = "@overlaptrace-probe "
# The driver normally ends a hung job. A rank ends itself this much later, in case it is out of reach.
GRACE_SECONDS = 15


class Unavailable(Exception):
    """This MPI or this machine lacks what the cell needs."""


class WrongData(Exception):
    """An operation finished, and the buffer does not hold what it should."""


class Channel:
    def __init__(self, rank: int, timeout: float) -> None:
        self._rank = rank
        self._timeout = timeout

    def send(self, event: str, **fields: Any) -> None:
        self.stay_alive()
        # One short write, so that the launcher cannot mix two ranks' lines.
        os.write(1, f"\n{MARK}{json.dumps({'event': event, 'rank': self._rank, **fields})}\n".encode())

    def stay_alive(self) -> None:
        end_self_after(self._timeout)


def end_self_after(seconds: float) -> None:
    # SIGALRM's default action works inside a stuck MPI call, where a Python handler would never run.
    signal.alarm(int(seconds) + GRACE_SECONDS)


def parse(line: str) -> dict[str, Any] | None:
    """The event on a line of a job's output, whatever label the launcher has put before it."""
    _, marked, rest = line.partition(MARK)
    try:
        return json.JSONDecoder().raw_decode(rest)[0] if marked else None
    except ValueError:
        return None


def encode_plan(plan: dict[str, Any]) -> str:
    """One short word of hex, which survives launchers that pass arguments through a remote shell."""
    return zlib.compress(json.dumps(plan).encode()).hex()


def decode_plan(word: str) -> dict[str, Any]:
    return json.loads(zlib.decompress(bytes.fromhex(word)))
