"""What this process may use: its cores, its memory, and the launch that it is part of."""

import ctypes
import importlib
import math
import os
import sys
from pathlib import Path

from overlaptrace.record.launchers import launcher_place

# Parameters of glibc's mallopt.
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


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
    """For a process that does little but take windows in turn. Call it before importing NumPy."""
    # The analysis does no linear algebra, and OpenBLAS would start a thread that spins for each core. The
    # setting must not reach a job that this process starts.
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        importlib.import_module("numpy")
        del os.environ["OPENBLAS_NUM_THREADS"]
    # Each window then reuses the memory that the last one freed, with no page faults.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, -1)


def release_memory() -> None:
    """Gives the system what `prepare_process` has kept for the next window."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
