"""Point mpi4py at the MPI that the launcher belongs to.

mpi4py's wheels load whichever libmpi they find first. Under another MPI's launcher that gives worlds of
one rank, or quietly probes the wrong library.
"""

import contextlib
import os
import shutil
import sysconfig
import tempfile
from collections.abc import Iterator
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


@contextlib.contextmanager
def environment_for(launcher: tuple[str, ...]) -> Iterator[dict[str, str]]:
    """Variables for the ranks, valid inside the block. The user's own MPI4PY_LIBMPI wins."""
    library = None if "MPI4PY_LIBMPI" in os.environ else library_beside(launcher)
    if library is None:
        yield {}
    elif library.name != "libmpich.so.12":
        yield {"MPI4PY_LIBMPI": str(library)}
    else:
        # Debian renames MPICH's library, and mpi4py's wheel asks the loader for the usual name.
        with tempfile.TemporaryDirectory(prefix="overlaptrace-probe-") as folder:
            Path(folder, "libmpi.so.12").symlink_to(library)
            search = os.pathsep.join(filter(None, (folder, os.environ.get("LD_LIBRARY_PATH"))))
            yield {"MPI4PY_LIBMPI": str(library), "LD_LIBRARY_PATH": search}
