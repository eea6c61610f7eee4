"""Reads a tiny trace and then a large one, and prints what the second reading took, as JSON.

    python timed_reading.py load|report|pipit TINY LARGE

The first reading pays for the imports, so neither they nor the interpreter's start are counted.
"""

import contextlib
import io
import json
import os
import re
import sys
import time
from pathlib import Path


def load(folder: str) -> None:
    import overlaptrace

    overlaptrace.load(folder)


def report(folder: str) -> None:
    from overlaptrace.cli import group

    with contextlib.redirect_stdout(io.StringIO()):
        group(["report", folder, "--json"], standalone_mode=False)


def pipit(folder: str) -> None:
    from pipit import Trace

    Trace.from_otf2(folder, num_processes=1)


def peak_bytes() -> int:
    """Resident memory, with that of mapped files."""
    return int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) << 10


def main() -> None:
    tool, tiny, large = sys.argv[1:]
    read = {"load": load, "report": report, "pipit": pipit}[tool]
    read(tiny)
    held, used, started = peak_bytes(), os.times().user, time.perf_counter()
    read(large)
    times = {"seconds": time.perf_counter() - started, "user_seconds": os.times().user - used}
    print(json.dumps(times | {"bytes": peak_bytes() - held}))


if __name__ == "__main__":
    main()
