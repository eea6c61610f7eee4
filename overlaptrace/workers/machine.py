"""What this process may use: its cores, its memory, and the launch that it is part of."""

import ctypes
import math
import os
import sys
from pathlib import Path

from overlaptrace.record.launchers import launcher_place

# Parameters of glibc's mallopt.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _was_given_to_launcher(variable: str) -> bool:
    """False if this process only inherited a rank's environment, from a script or an MPI program.

    A wrapper such as `time` is told apart by its command line, which ends with this one's.
    """
    setting, process = f"{variable}={os.environ[variable]}", Path(f"/proc/{os.getppid()}")
    while setting in _read(process / "environ").split("\0"):
        if not _read(process / "cmdline").endswith("\0".join(["", *sys.argv[1:], ""])):
            return False
        process = process.with_name("".join(_read(process / "stat").rpartition(")")[2].split()[1:2]) or "0")
    return True


def is_one_of_a_launch() -> bool:
    """Whether a launcher started this very command, on several processes or on a number that only MPI knows.

    Never inside a traced job, whose trace would take in this command's own MPI calls.
    """
    place = launcher_place()
    is_traced = "OVERLAPTRACE_DIR" in os.environ
    return place is not None and place.size != 1 and not is_traced and _was_given_to_launcher(place.variable)


def _limits(controller: str, *names: str) -> list[list[int]]:
    """The numbers in these files of the process's control group, and of each group above it that sets them.

    `controller` is "" for version 2, which has one tree for all.
    """
    found = []
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            for level in (own, *own.parents):
                folder = Path("/sys/fs/cgroup", controllers, level)
                found.append([word for name in names for word in _read(folder / name).split()])
    return [list(map(int, words)) for words in found if words and all(map(str.isdecimal, words))]


def usable_cores() -> int:
    quotas = _limits("", "cpu.max") + _limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([len(os.sched_getaffinity(0)), *(math.ceil(time / period) for time, period in quotas)])


def usable_memory_bytes() -> int:
    available = _read(Path("/proc/meminfo")).partition("MemAvailable:")[2].split()[:1]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    caps = _limits("", "memory.max") + _limits("memory", "memory.limit_in_bytes")
    return min([physical, *(int(kib) << 10 for kib in available), *(cap for (cap,) in caps)])


def prepare_process() -> None:
    """For a process that does nothing but take windows in turn. Call it before importing NumPy."""
    # The analysis does no linear algebra, and a pool of threads in each process would only take memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Each window then reuses the memory that the last one freed, with no page faults.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 512 << 20)
