"""What differs between launchers: how settings reach remote ranks, and what they tell a rank."""

import ctypes
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from overlaptrace.resources import recorder_library

LAUNCHERS = ("mpiexec", "mpirun", "prterun", "orterun", "srun", "aprun", "jsrun", "lrun", "ibrun", "flux")
_OPEN_MPI_PROGRAMS = ("orterun", "prterun", "ompirun_wrapper")


class RankContext(NamedTuple):
    rank: int
    world: int  # the same in all ranks of this launch; 0 if the launcher does not say


def is_launcher(program: str) -> bool:
    return Path(program).name.split(".")[0] in LAUNCHERS


def rank_context(command: Sequence[str]) -> RankContext | None:
    """This process's place in a launch, or None if it is to run a launcher itself."""
    if is_launcher(command[0]):
        return None
    # Slurm gives a batch script, and salloc's shell, the variables of a rank 0.
    step = os.environ.get("SLURM_STEP_ID", "")
    slurm_only = not any(
        name in os.environ for name in ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PALS_RANKID")
    )
    if slurm_only and "SLURM_PROCID" in os.environ and not (step.isdigit() and int(step) < 0xFFFFFFF0):
        return None
    recorder = ctypes.CDLL(str(recorder_library()))
    recorder.overlaptrace_launcher_world.restype = ctypes.c_uint64
    rank = recorder.overlaptrace_launcher_rank()
    return RankContext(rank, recorder.overlaptrace_launcher_world()) if rank >= 0 else None


def _is_open_mpi(launcher: str) -> bool:
    path = Path(shutil.which(launcher) or launcher).resolve()
    if path.name in _OPEN_MPI_PROGRAMS:
        return True
    return path.name in ("mpiexec", "mpirun") and path.with_name("ompi_info").exists()


def forwarding(command: Sequence[str], values: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The command and environment that get `values` to ranks on other hosts.

    Hydra, Slurm and PALS pass the whole environment on unless told not to. Open MPI passes only what it is
    asked to, by -x or by a list in a variable, and refuses a mix of the two.
    """
    words, environment = list(command), os.environ | dict(values)
    at = next((i for i, word in enumerate(words) if is_launcher(word)), None)
    if at is not None and _is_open_mpi(words[at]):
        if "OMPI_MCA_mca_base_env_list" in environment:
            environment["OMPI_MCA_mca_base_env_list"] += "".join(f";{name}" for name in values)
        elif "mca_base_env_list" in words[:-1]:
            words[words.index("mca_base_env_list") + 1] += "".join(f";{name}" for name in values)
        else:
            options = [word for name in values for word in ("-x", name)]
            # Each program of a launch, after its colon, has options of its own.
            for start in reversed([at, *(i for i, word in enumerate(words) if word == ":" and i > at)]):
                words[start + 1 : start + 1] = options
    elif at is not None and any(
        word.lstrip("-") in ("genvnone", "envnone", "genvlist", "envlist") for word in words
    ):
        words[at + 1 : at + 1] = [word for name, value in values.items() for word in ("-genv", name, value)]
    elif at is not None and Path(words[at]).name == "srun":
        _widen_slurm_export(words, environment, list(values))
    return words, environment


def _widen_slurm_export(words: list[str], environment: dict[str, str], names: list[str]) -> None:
    def widened(exported: str) -> str:
        kept = [] if exported.upper() in ("NONE", "NIL") else [exported]
        return exported if "ALL" in exported.upper().split(",") else ",".join(kept + names)

    if "SLURM_EXPORT_ENV" in environment:
        environment["SLURM_EXPORT_ENV"] = widened(environment["SLURM_EXPORT_ENV"])
    for i, word in enumerate(words):
        if word.startswith("--export="):
            words[i] = "--export=" + widened(word.removeprefix("--export="))
        elif i and words[i - 1] == "--export":
            words[i] = widened(word)
