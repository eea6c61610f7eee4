"""A real Julia, with a stand-in for MPI.jl and a package that is installed in a depot."""

import shutil
from pathlib import Path

import pytest
from gpu.conftest import cuda13, doubles  # noqa: F401
from support import mpis
from support.processes import missing, run

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def julia():
    if not (found := shutil.which("julia") or shutil.which(mpis.VENVS / "julia/bin/julia")):
        missing("there is no julia on the PATH; `make julia` installs one")
    return found


@pytest.fixture(scope="session")
def environment(julia, tmp_path_factory):
    """For an MPI, the variables under which Julia finds both packages, precompiled."""
    depot = tmp_path_factory.mktemp("depot")
    halo = shutil.copytree(HERE / "Halo", depot / "packages/Halo/x7Qa2")

    def variables(name="mpich"):
        return {
            "JULIA_DEPOT_PATH": f"{depot}:",
            "JULIA_LOAD_PATH": f"{HERE / 'MPI'}:{halo}:@stdlib",
            "LIBMPI": str(min((mpis.VENVS / name / "lib").glob("libmpi.so.*"))),
            "OPENBLAS_NUM_THREADS": "1",
        }

    mpis.require("mpich")
    run([julia, "--startup-file=no", "-e", "using Halo"], env=variables(), timeout=240)
    return variables
