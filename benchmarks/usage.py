"""What a command takes, with all the processes that it starts: time, memory and scratch files."""

import contextlib
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from overlaptrace.workers.machine import usable_memory_bytes

LONGEST_SECONDS = 1800


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    output: bytes
    memory_bytes: int  # the sum of each process's peak resident size, so shared pages count in each
    scratch_bytes: int
    at_once_bytes: int  # the most that they held at one time, with shared pages counted once; 0 if not asked


def _family(process: int) -> Iterator[int]:
    yield process
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{process}/task").iterdir():
            for child in (task / "children").read_text().split():
                yield from _family(int(child))


def _sizes(root: int) -> tuple[int, int]:
    """Of memory and of scratch files. Those have no names, so they are found by their descriptors."""
    memory, files = 0, {}
    for process in _family(root):
        with contextlib.suppress(OSError, IndexError):  # it has just ended
            memory += int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) << 10
            for descriptor in Path(f"/proc/{process}/fd").iterdir():
                if (status := descriptor.stat()).st_nlink == 0:
                    files[status.st_dev, status.st_ino] = status.st_blocks * 512
    return memory, sum(files.values())


def _proportional_bytes(root: int) -> int:
    total = 0
    for process in _family(root):
        with contextlib.suppress(OSError, IndexError):
            total += int(Path(f"/proc/{process}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) << 10
    return total


def measure(*command: object, one_core: bool = False, at_once: bool = False) -> Usage:
    """A process that would exhaust the machine's memory fails instead. `at_once` slows the command."""
    most_bytes = usable_memory_bytes() * 3 // 4

    def confine() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))
        if one_core:
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    words = ["timeout", "--foreground", str(LONGEST_SECONDS), *map(str, command)]
    with tempfile.NamedTemporaryFile() as output:
        started, memory, scratch, held = time.perf_counter(), 0, 0, 0
        process = subprocess.Popen(words, stdout=output, preexec_fn=confine)
        try:
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                memory, scratch = map(max, (memory, scratch), _sizes(process.pid))
                held = max(held, _proportional_bytes(process.pid)) if at_once else 0
                time.sleep(min((time.perf_counter() - started) / 200, 0.1))
            seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(ended[1])
        finally:
            process.terminate()
            process.wait()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, " ".join(words))
        cpu_seconds, largest = ended[2].ru_utime + ended[2].ru_stime, ended[2].ru_maxrss << 10
        return Usage(
            seconds, cpu_seconds, Path(output.name).read_bytes(), max(memory, largest), scratch, held
        )
