"""Builds the stand-ins for CUDA and CUPTI against NVIDIA's headers, and programs that run on them."""

import dataclasses
import functools
import shutil
from pathlib import Path

import pytest
from gpu import toolkits
from support import mpis
from support.processes import missing, run

import overlaptrace

HERE = Path(__file__).parent
STRICT = ("-g", "-O1", "-Wall", "-Wextra", "-Werror")


@dataclasses.dataclass(frozen=True)
class Double:
    major: int
    folder: Path

    @property
    def includes(self):
        return [f"-isystem{folder}" for folder in toolkits.folders(self.major, "include")]

    @property
    def driver(self):
        return self.folder / "libcuda.so.1"

    @property
    def environment(self):
        """Set outright, so that a real CUDA on this machine stays out of it."""
        cupti = self.folder / f"libcupti.so.{self.major}"
        return {"LD_LIBRARY_PATH": str(self.folder), "OVERLAPTRACE_CUPTI": str(cupti)}

    def library(self, name, source, *more, cc=("cc",)):
        flags = ["-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", self.folder / name]
        run([*cc, *STRICT, *self.includes, HERE / "double" / source, *flags, *more])

    def program(self, source, *more):
        target = self.folder / Path(source).stem
        if not target.exists():
            flags = [*STRICT, *self.includes, "-pthread", "-o", target]
            run([*mpis.require("mpich").cc, HERE / source, *flags, self.driver, *more])
        return target

    def trace(self, folder, *program, env=None, **options):
        """The loaded trace, and the finished job."""
        done = mpis.require("mpich").trace(folder, *program, env=self.environment | (env or {}), **options)
        return overlaptrace.load(folder), done


@pytest.fixture(scope="session")
def doubles(tmp_path_factory):
    @functools.cache
    def build(major):
        if not (toolkits.WHEELS[major] / ".ready").exists():
            missing(f"the CUDA {major} headers are not installed; `make cuda` installs them")
        double = Double(major, tmp_path_factory.mktemp(f"cuda{major}"))
        double.library("libcuda.so.1", "cuda.c", "-ldl")
        double.library(f"libcupti.so.{major}", "cupti.c", double.driver, "-pthread")
        double.library("libaware.so", "aware_mpi.c", double.driver, "-ldl", cc=mpis.require("mpich").cc)
        return double

    return build


@pytest.fixture(params=[12, 13], ids="cuda{}".format)
def cuda(request, doubles):
    return doubles(request.param)


@pytest.fixture
def cuda13(doubles):
    return doubles(13)


@pytest.fixture(scope="session")
def halo_cuda(doubles):
    """The CUDA sample, compiled by nvcc. It runs on whichever stand-in its environment names."""
    double = doubles(13)
    if not shutil.which("g++"):
        missing("nvcc needs g++")
    mpicc = mpis.require("mpich").cc[0]
    strict = ["-Werror", "all-warnings", "-Xcompiler", "-Wall,-Wextra,-Werror"]
    compiled = toolkits.compile_sample(toolkits.NVCC, mpicc, double.folder / "halo_cuda.o", *strict)
    return double.program(compiled, "-lstdc++")
