"""Point mpi4py at the MPI that the launcher belongs to.

mpi4py's wheels load whichever libmpi they find first. Under another MPI's launcher that gives worlds of
one rank, or quietly probes the wrong library.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from overlaptrace.record.mpi_library import library_beside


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
