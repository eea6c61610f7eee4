"""What differs between launchers: how settings reach remote ranks, and what they tell a rank.

The table of their variables is interpose/core/launcher.c.
"""

import contextlib
import ctypes
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from overlaptrace.record.launch_line import find_launcher, option_ranges
from overlaptrace.resources import recorder_library

_OPEN_MPI_PROGRAMS = ("orterun", "prterun", "ompirun_wrapper")
_NARROW_HYDRA = ("genvnone", "envnone", "genvlist", "envlist")
# From here on, Slurm's step numbers stand for a batch script, an interactive shell and the like.
_FIRST_SPECIAL_STEP = 0xFFFFFFF0


class RankContext(NamedTuple):
    rank: int
    size: int  # 0 if the launcher does not say
    world: int  # the same in all ranks of this launch; 0 if the launcher does not say
    variable: str  # that holds the rank


def _is_slurm_task(size: int) -> bool:
    """Slurm gives the variables of a rank 0 to batch scripts, and the shells of salloc and `srun --pty`."""
    step = os.environ.get("SLURM_STEP_ID", "0" if size else "")
    if not step.isdecimal() or int(step) >= _FIRST_SPECIAL_STEP:
        return False
    if "SLURM_PTY_PORT" not in os.environ:
        return True
    # A step that is started from such a shell inherits that variable, but not the terminal.
    with contextlib.suppress(OSError):  # /proc may hide other users' processes
        if Path(f"/proc/{os.getppid()}/comm").read_bytes().startswith(b"slurmstepd"):
            return True
    return size > 1 and not any(map(os.isatty, range(3)))


def launcher_place() -> RankContext | None:
    """What the environment says of this process's place in a launch."""
    recorder = ctypes.CDLL(str(recorder_library()))
    recorder.overlaptrace_launcher_world.restype = ctypes.c_uint64
    recorder.overlaptrace_launcher_variable.restype = ctypes.c_char_p
    if (rank := recorder.overlaptrace_launcher_rank()) < 0:
        return None
    variable, size = recorder.overlaptrace_launcher_variable().decode(), recorder.overlaptrace_launcher_size()
    if variable.startswith("SLURM_") and not _is_slurm_task(size):
        return None
    return RankContext(rank, size, recorder.overlaptrace_launcher_world(), variable)


def rank_context(command: Sequence[str]) -> RankContext | None:
    """This process's place in a launch, or None if it is to run a launcher itself."""
    return launcher_place() if find_launcher(command) is None else None


def _is_open_mpi(launcher: str) -> bool:
    path = Path(shutil.which(launcher) or launcher).resolve()
    if path.name in _OPEN_MPI_PROGRAMS:
        return True
    return path.name in ("mpiexec", "mpirun") and path.with_name("ompi_info").exists()


def _widened(exported: str, names: Sequence[str]) -> str:
    """A value of Slurm's --export that lets these variables through too."""
    kept = [] if exported.upper() in ("NONE", "NIL") else [exported]
    return exported if "ALL" in exported.upper().split(",") else ",".join([*kept, *names])


def forwarding(
    command: Sequence[str], values: Mapping[str, str], base: Mapping[str, str] = os.environ
) -> tuple[list[str], dict[str, str]]:
    """The command and environment that get `values` to ranks on other hosts.

    Hydra, Slurm and PALS pass the whole environment on unless told not to. Open MPI passes only what it is
    asked to, by -x or by a list in a variable, and refuses a mix of the two.
    """
    words, environment, names = list(command), {**base, **values}, list(values)
    listed = "".join(f";{name}" for name in names)
    # A script may hide the launcher that reads these.
    for name in environment.keys() & {"SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"}:
        environment[name] = _widened(environment[name], names)
    if has_list := "OMPI_MCA_mca_base_env_list" in environment:
        environment["OMPI_MCA_mca_base_env_list"] += listed
    if (launcher := find_launcher(words)) is None:
        return words, environment

    ranges = option_ranges(words, launcher)
    options = [at for own in ranges for at in own]
    if _is_open_mpi(words[launcher]):
        if lists := [at for at in options if words[at - 1] == "mca_base_env_list"]:
            words[lists[0]] += listed
        elif not has_list:
            for own in reversed(ranges):
                words[own.start : own.start] = [word for name in names for word in ("-x", name)]
    elif any(words[at].lstrip("-") in _NARROW_HYDRA for at in options):
        given = [word for name, value in values.items() for word in ("-genv", name, value)]
        words[launcher + 1 : launcher + 1] = given
    elif Path(words[launcher]).name == "srun":
        for at in options:
            if words[at].startswith("--export="):
                words[at] = "--export=" + _widened(words[at].removeprefix("--export="), names)
            elif words[at - 1] == "--export":
                words[at] = _widened(words[at], names)
    return words, environment
