"""How a program gets its MPI, found without running it."""

import mmap
import os
import re
import shutil
import stat
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from overlaptrace.doctor.checks import Check, Status, attempt

_MPI_LIBRARY = r"libmpi(?:ch|_abi|_cray|_gnu\w*|_intel|_nvidia|_amd)?(?:-[0-9a-f]+)?\.so[.\d]*"
_ASK_PYTHON = """
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
print(open("/proc/self/maps").read())
"""
_ASK_JULIA = """
using MPI
println("julia ", VERSION, " abi ", MPI.MPIPreferences.abi)
foreach(println, eachline("/proc/self/maps"))
"""
JULIAS_WITH_LINES = ("1.9", "1.10", "1.12")  # as in interpose/sites/julia.c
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


def _mapped_library(maps: str) -> Path | None:
    found = re.search(rf"(/.*/{_MPI_LIBRARY})$", maps, re.MULTILINE)
    return Path(found[1]) if found else None


def _python(path: Path, timeout_seconds: float) -> Inspection:
    asked = attempt([path, "-c", _ASK_PYTHON], timeout_seconds)
    if asked.code == 0 and (library := _mapped_library(asked.output)):
        return [Check("program", Status.OK, f"{path} has mpi4py, which loads {library}")], library
    remedy = "Install mpi4py for it, and put your MPI's lib folder on LD_LIBRARY_PATH."
    return _problem(f"{path} cannot load an MPI through mpi4py", remedy, asked.last_lines[-2:])


def _julia(path: Path, words: Sequence[str], timeout_seconds: float) -> Inspection:
    """Of its `words`, those that pick a project or juliaup's channel decide which MPI.jl it loads."""
    channel = [word for word in words[:1] if word.startswith("+")]
    options = takewhile(lambda word: not word.endswith(".jl") and word != "--", words)
    project = [word for word in options if word.startswith("--project")]
    asked = attempt([path, *channel, *project, "-e", _ASK_JULIA], timeout_seconds)
    about = re.search(r"^julia (\d+\.\d+)\S* abi (.*)", asked.output, re.MULTILINE)
    remedy = "Choose MPICH, Open MPI or your site's MPI with MPIPreferences."
    if about and about[2] not in ("MPICH", "OpenMPI", "MPIABI"):
        return _problem(f"MPI.jl uses the {about[2]} ABI, which the recorder does not know", remedy)
    if not about or not (library := _mapped_library(asked.output)):
        remedy = (
            "Give the job's --project option, and let `using MPI` finish precompiling there once. If the "
            "program picks its project itself, or another package loads MPI.jl, all may be well."
        )
        finding = f"{path} cannot load an MPI with `using MPI`"
        return [Check("program", Status.NOTE, finding, remedy, asked.last_lines[-2:])], None
    checks = [Check("program", Status.OK, f"{path} has MPI.jl, which loads {library}")]
    if about[1] not in JULIAS_WITH_LINES:
        remedy = f"Julia {', '.join(JULIAS_WITH_LINES)} give lines."
        checks.append(Check("program", Status.NOTE, f"Julia {about[1]} is traced without lines", remedy))
    return checks, library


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


def _executable(path: Path, arguments: Sequence[str], timeout_seconds: float) -> Inspection | None:
    with path.open("rb") as file:
        head = file.readline(256)
    if head.startswith(b"#!"):
        words = [*map(os.fsdecode, head[2:].split())]
        for at, word in enumerate(words):
            if os.path.basename(word) == "julia" and (found := shutil.which(word)):
                return _julia(Path(found), words[at + 1 :], timeout_seconds)
        found = shutil.which(next((word for word in words if "python" in word), ""))
        return _python(Path(found), timeout_seconds) if found else None
    if path.name.startswith(("python", "pypy")):
        return _python(path, timeout_seconds)
    if (
        path.name == "julia"
        and head.startswith(b"\x7fELF")
        and (_holds(path, b"libjulia") or _holds(path, b"juliaup"))
    ):
        return _julia(path, arguments, timeout_seconds)
    return _binary(path, timeout_seconds) if head.startswith(b"\x7fELF") else None


def inspect(words: Sequence[str], timeout_seconds: float) -> Inspection:
    """The checks, and the program's MPI library. It looks past wrappers such as env and numactl."""
    if not shutil.which(words[0]):
        what = "is not executable, or not on PATH" if Path(words[0]).is_file() else "cannot be found"
        return _problem(f"{words[0]} {what}", "Give the program as you would to the launcher.")
    for at, path in enumerate(map(shutil.which, words)):
        try:
            if path and (inspection := _executable(Path(path), words[at + 1 :], timeout_seconds)):
                return inspection
        except OSError as error:
            return [Check("program", Status.NOTE, f"{path} cannot be read: {error.strerror}")], None
    remedy = "If it starts the MPI program, name that one instead. If it loads MPI as a plug-in, all is well."
    return [Check("program", Status.NOTE, f"{words[0]} is not linked to MPI", remedy)], None
