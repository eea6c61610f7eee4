"""Finds the MPI library that a launcher belongs to."""

import shutil
import sysconfig
from pathlib import Path

_LAUNCHERS = ("mpiexec", "mpirun", "orterun", "prterun")
_MPICH_LIBRARIES = ("libmpi.so.12", "libmpich.so.12")
_OPEN_MPI_LIBRARIES = ("libmpi.so.40",)


def library_beside(launcher: tuple[str, ...]) -> Path | None:
    """The libmpi installed with the first MPI launcher in the command. None for srun and the like."""
    word = next((word for word in launcher if Path(word).name.startswith(_LAUNCHERS)), None)
    if word is None or (found := shutil.which(word)) is None:
        return None
    program = Path(found).resolve()
    # A distribution can hold both families under one prefix; the launcher's real name tells them apart.
    names: tuple[str, ...] = (*_MPICH_LIBRARIES, *_OPEN_MPI_LIBRARIES)
    if program.name.endswith((".hydra", ".gforker", ".mpich")):
        names = _MPICH_LIBRARIES
    elif program.name.endswith(("orterun", "prterun", ".openmpi")):
        names = _OPEN_MPI_LIBRARIES
    folders = ("lib", "lib64", "lib/release", f"lib/{sysconfig.get_config_var('MULTIARCH')}")
    candidates = (program.parent.parent / folder / name for folder in folders for name in names)
    libraries = {path.resolve(): path for path in candidates if path.is_file()}
    families = {path.name in _MPICH_LIBRARIES for path in libraries.values()}
    return next(iter(libraries.values())) if len(families) == 1 else None
