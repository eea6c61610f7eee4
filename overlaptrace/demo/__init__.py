"""The demo: the halo reproducer under a setting that fails to overlap, and under one that does better."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from overlaptrace.errors import LaunchError
from overlaptrace.record.job import run_around
from overlaptrace.record.settings import Settings
from overlaptrace.resources import samples_folder

# Two ranks and the receiver's progress thread.
CORES_WANTED = 3
ASK_VERSION = """
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
print(MPI.Get_library_version())
"""
NO_MPI = (
    "the demo needs an MPI that mpi4py can load, with its mpiexec. Load your cluster's MPI and mpi4py, "
    "or `pip install mpich mpi4py` into this environment."
)


@dataclass(frozen=True)
class DemoRun:
    name: str
    title: str
    command: list[str]

    @property
    def shown(self) -> str:
        return "overlaptrace run --calibrate -- " + shlex.join(map(os.path.basename, self.command))


def _find_mpi() -> tuple[str, str]:
    """The launcher, and the version text of the library that mpi4py loads."""
    search = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    launcher = shutil.which("mpiexec", path=search)
    answer = subprocess.run([sys.executable, "-c", ASK_VERSION], capture_output=True, errors="replace")
    if not launcher or answer.returncode:
        raise LaunchError(NO_MPI)
    return launcher, answer.stdout


def _runs(launcher: str, version: str) -> list[DemoRun]:
    program = [sys.executable, str(samples_folder() / "halo.py"), "--one-way", "--receive-first"]
    aside = ""
    if len(os.sched_getaffinity(0)) < CORES_WANTED:
        program.append("--idle")
        aside = "\n    With so few cores, the ranks sleep through their work, as if a GPU did it."
    options = ["--oversubscribe", *["--allow-run-as-root"] * (os.geteuid() == 0)] * ("Open MPI" in version)
    before = DemoRun("default", f"MPI's default settings{aside}", [launcher, *options, "-n", "2", *program])
    if "Open MPI" in version:
        setting = ["--mca", "smsc", "^cma", "--mca", "btl_vader_single_copy_mechanism", "none"]
        title = "no single-copy, so Test does not block. Open MPI has no progress thread to hide the copy."
        return [before, DemoRun("no-single-copy", title, [launcher, *options, *setting, "-n", "2", *program])]
    variable = "I_MPI_ASYNC_PROGRESS" if "Intel" in version else "MPIR_CVAR_ASYNC_PROGRESS"
    command = [launcher, "-n", "1", *program, ":", "-n", "1", "-env", variable, "1", *program]
    return [before, DemoRun("progress-thread", "a progress thread on the receiving rank", command)]


def trace_demo(folder: Path, force: bool) -> Iterator[tuple[DemoRun, Path]]:
    """Yields each run once it is traced, with its trace's folder."""
    for run in _runs(*_find_mpi()):
        with tempfile.TemporaryFile() as output:
            code, _ = run_around(
                run.command, folder / run.name, Settings(calibrate=True), force, output=output
            )
            output.seek(0)
            if code:
                said = output.read().decode(errors="replace").strip()
                raise LaunchError(f"`{shlex.join(run.command)}` exited with code {code}:\n{said}")
        yield run, folder / run.name
