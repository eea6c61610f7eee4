"""PoCL, which runs kernels on threads of its own, and programs for it."""

from pathlib import Path

import pytest
from support import mpis
from support.processes import missing, run

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def pocl(tmp_path_factory):
    """The variables that keep any other driver, and the user's cache, out of it."""
    driver = Path("/etc/OpenCL/vendors/pocl.icd")
    if not driver.exists() or not Path("/usr/include/CL/cl_layer.h").exists():
        missing("the OpenCL tests need Debian's pocl-opencl-icd and ocl-icd-opencl-dev")
    vendors, cache = tmp_path_factory.mktemp("vendors"), tmp_path_factory.mktemp("kernels")
    (vendors / driver.name).write_text(driver.read_text())
    return {"OCL_ICD_VENDORS": str(vendors), "POCL_CACHE_DIR": str(cache), "POCL_MAX_PTHREAD_COUNT": "2"}


@pytest.fixture(scope="session")
def scenes(pocl):
    return lambda mpi: mpi.build(HERE / "scenes.c", "-lOpenCL")[0]


@pytest.fixture(scope="session")
def other_layer(pocl, tmp_path_factory):
    path = tmp_path_factory.mktemp("layer") / "libother.so"
    run(["cc", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", HERE / "other_layer.c", "-o", path])
    return path


@pytest.fixture(scope="session")
def old_loader(pocl, tmp_path_factory):
    """The variables that bring a loader which never reads OPENCL_LAYERS."""
    loader = Path(run(["cc", "-print-file-name=libOpenCL.so.1"]).stdout.strip()).read_bytes()
    folder = tmp_path_factory.mktemp("loader")
    (folder / "libOpenCL.so.1").write_bytes(loader.replace(b"OPENCL_LAYERS", b"UNREAD_LAYERS"))
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.fixture(scope="session")
def halo(pocl):
    return lambda mpi: mpi.build(mpis.SAMPLES / "halo_opencl.c", "-lOpenCL")[0]
