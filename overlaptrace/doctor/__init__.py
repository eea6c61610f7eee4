"""Checks whether a job can be traced here, and says what to do if not. It never runs the user's program."""

import shutil
from collections.abc import Iterator, Sequence

from overlaptrace.doctor import gpu, trial
from overlaptrace.doctor.checks import Check, Status
from overlaptrace.doctor.program import inspect
from overlaptrace.errors import OverlaptraceError
from overlaptrace.record.launch_line import default_launcher, split
from overlaptrace.resources import recorder_library

__all__ = ["Check", "Status", "examine"]


def _launcher_check(launcher: tuple[str, ...], has_program: bool) -> Check:
    if not launcher and has_program:
        return Check("launcher", Status.OK, "none given, so the trial has one rank")
    if not launcher:
        remedy = "Load your site's MPI module, or name the launcher: overlaptrace doctor -- srun -n 2"
        return Check("launcher", Status.PROBLEM, "no mpiexec, mpirun or srun on PATH", remedy)
    if path := shutil.which(launcher[0]):
        return Check("launcher", Status.OK, " ".join([path, *launcher[1:]]))
    remedy = "Load your site's MPI module, or give the launcher's full path."
    return Check("launcher", Status.PROBLEM, f"cannot find {launcher[0]}", remedy)


def _line_numbers_check() -> Check:
    if path := shutil.which("addr2line"):
        return Check("lines", Status.OK, path)
    remedy = "Install binutils, or reports on compiled programs will give addresses in place of lines."
    return Check("lines", Status.NOTE, "addr2line is not on PATH", remedy)


def examine(command: Sequence[str], timeout_seconds: float) -> Iterator[Check]:
    """`command` is a launcher with its options, a program with its arguments, both, or empty."""
    try:
        yield Check("recorder", Status.OK, str(recorder_library()))
    except OverlaptraceError as error:
        yield Check("recorder", Status.PROBLEM, str(error))
        return
    launcher, program = split(command) if command else (default_launcher(), ())
    if len(launcher) == 1:
        launcher += ("-n", "2")
    yield (found := _launcher_check(launcher, bool(program)))
    library = None
    if program:
        checks, library = inspect(program, timeout_seconds)
        yield from checks
    if found.status != Status.PROBLEM:
        yield from trial.checks(launcher, library, timeout_seconds)
    yield _line_numbers_check()
    yield from gpu.checks(timeout_seconds)
