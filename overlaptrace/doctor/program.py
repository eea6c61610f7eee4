"""How a program gets its MPI, found without running it."""

import mmap
import os
import re
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path

from overlaptrace.doctor.checks import Check, Status, attempt

_MPI_LIBRARY = r"libmpi(?:ch|_abi|_cray|_gnu\w*|_intel|_nvidia|_amd)?(?:-[0-9a-f]+)?\.so[.\d]*"
_ASK_PYTHON = """
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
print(open("/proc/self/maps").read())
"""
_RELINK = (
    "Link it to the shared MPI library: leave out -static and -static-mpi, or on Cray set "
    "CRAYPE_LINK_TYPE=dynamic."
)

Inspection = tuple[list[Check], Path | None]


def _problem(finding: str, remedy: str, quoted: tuple[str, ...] = ()) -> Inspection:
    return [Check("program", Status.PROBLEM, finding, remedy, quoted)], None


def _holds(path: Path, text: bytes) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.find(text) >= 0


def _python(path: Path, timeout_seconds: float) -> Inspection:
    asked = attempt([path, "-c", _ASK_PYTHON], timeout_seconds)
    if asked.code == 0 and (found := re.search(rf"(/.*/{_MPI_LIBRARY})$", asked.output, re.MULTILINE)):
        return [Check("program", Status.OK, f"{path} has mpi4py, which loads {found[1]}")], Path(found[1])
    remedy = "Install mpi4py for it, and put your MPI's lib folder on LD_LIBRARY_PATH."
    return _problem(f"{path} cannot load an MPI through mpi4py", remedy, asked.last_lines[-2:])


def _binary(path: Path, timeout_seconds: float) -> Inspection | None:
    """None if it shows no sign of MPI."""
    needs = attempt(["ldd", path], timeout_seconds).output
    if re.search("not a dynamic executable|statically linked", needs):
        return _problem(f"{path} is statically linked, so no recorder can be loaded into it", _RELINK)
    if re.search(r" [TtW] PMPI_Init$", attempt(["nm", path], timeout_seconds).output, re.MULTILINE):
        return _problem(f"{path} has MPI statically linked into it, so its calls cannot be seen", _RELINK)
    if lost := re.findall(r"(\S+) => not found", needs):
        remedy = "Load the modules that it was built with, or set LD_LIBRARY_PATH."
        return _problem(f"{path} needs {', '.join(dict.fromkeys(lost))}, which cannot be found", remedy)
    if not (linked := re.search(rf"(/.*/{_MPI_LIBRARY}) \(", needs)):
        if not _holds(path, b"MPI_Init"):
            return None
        if _holds(path, b"dlsym") and not any(_holds(path, mark) for mark in (b"MPIR_CVAR", b"OMPI_MCA")):
            return None  # it may open one, and the trial run will tell
        return _problem(
            f"{path} names MPI_Init but is statically linked, so its calls cannot be seen", _RELINK
        )
    if path.stat().st_mode & (stat.S_ISUID | stat.S_ISGID):
        remedy = "Trace a copy without that mode bit."
        return _problem(f"{path} is setuid or setgid, so the loader may ignore LD_PRELOAD", remedy)
    library = Path(os.path.normpath(linked[1]))
    checks = [Check("program", Status.OK, f"{path} uses {library}")]
    if not _holds(path, b"debug_line") and not _holds(path, b".gnu_debuglink"):
        remedy = "Build it with -g for files and lines; reports will name functions until then."
        checks.append(Check("program", Status.NOTE, "it has no debugging information", remedy))
    return checks, library


def _executable(path: Path, timeout_seconds: float) -> Inspection | None:
    with path.open("rb") as file:
        head = file.readline(256)
    if head.startswith(b"#!"):
        python = next((word for word in map(os.fsdecode, head[2:].split()) if "python" in word), "")
        found = shutil.which(python)
        return _python(Path(found), timeout_seconds) if found else None
    if path.name.startswith(("python", "pypy")):
        return _python(path, timeout_seconds)
    return _binary(path, timeout_seconds) if head.startswith(b"\x7fELF") else None


def inspect(words: Sequence[str], timeout_seconds: float) -> Inspection:
    """The checks, and the program's MPI library. It looks past wrappers such as env and numactl."""
    if not shutil.which(words[0]):
        what = "is not executable, or not on PATH" if Path(words[0]).is_file() else "cannot be found"
        return _problem(f"{words[0]} {what}", "Give the program as you would to the launcher.")
    for path in filter(None, map(shutil.which, words)):
        try:
            if inspection := _executable(Path(path), timeout_seconds):
                return inspection
        except OSError as error:
            return [Check("program", Status.NOTE, f"{path} cannot be read: {error.strerror}")], None
    remedy = "If it starts the MPI program, name that one instead. If it loads MPI as a plug-in, all is well."
    return [Check("program", Status.NOTE, f"{words[0]} is not linked to MPI", remedy)], None
