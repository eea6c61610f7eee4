"""Builds a stand-in for ROCm, laid out as an install of it is, and programs that run on it."""

import dataclasses
import functools
import shutil
from pathlib import Path

import pytest
from gpu.hardware import hip as on_hardware
from support import mpis
from support.processes import missing, run

import overlaptrace

HERE = Path(__file__).parent
DOUBLE = HERE / "double"


@dataclasses.dataclass(frozen=True)
class Rocm:
    major: int
    root: Path

    @property
    def sdk(self):
        return self.root / f"lib/librocprofiler-sdk.so.{int(self.major >= 7)}"

    @property
    def environment(self):
        """Set outright, so that a real ROCm on this machine stays out of it."""
        return {"LD_LIBRARY_PATH": str(self.root / "lib"), "ROCM_PATH": str(self.root)}

    def library(self, name, source, *needed):
        flags = ["-g", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", f"-DROCM={self.major}", "-pthread"]
        shared = ["-shared", "-fPIC", f"-Wl,-soname,{name},-rpath,$ORIGIN", "-o", self.root / "lib" / name]
        run(["cc", *flags, f"-I{DOUBLE}/include", DOUBLE / source, *shared, *needed, "-ldl"])
        (self.root / "lib" / name.rsplit(".", 1)[0]).symlink_to(name)
        return self.root / "lib" / name

    def program(self, source, mpi):
        target = self.root / f"{source.stem}-{mpi.name}"
        if not target.exists():
            on_hardware.build(source, target, self.root, mpi.cc[0], f"-I{HERE}", libraries=["hsa-runtime64"])
        return target

    def without_sdk(self, folder):
        shutil.copytree(self.root / "lib", folder / "lib", ignore=shutil.ignore_patterns("*-sdk.*"))
        return Rocm(self.major, folder)

    def trace(self, folder, *program, mpi=None, env=None, ranks=1, **options):
        """The loaded trace, and the finished job."""
        mpi = mpi or mpis.require("mpich")
        done = mpi.trace(folder, *program, env=self.environment | (env or {}), ranks=ranks, **options)
        return overlaptrace.load(folder), done


@pytest.fixture(scope="session")
def rocms(tmp_path_factory):
    @functools.cache
    def build(major):
        if not shutil.which("g++"):
            missing("the stand-in's hipcc needs g++")
        rocm = Rocm(major, tmp_path_factory.mktemp(f"rocm{major}"))
        for folder in ("bin", "lib"):
            (rocm.root / folder).mkdir()
        shutil.copy(DOUBLE / "hipcc", rocm.root / "bin")
        (rocm.root / "include").symlink_to(DOUBLE / "include")
        register = rocm.library("librocprofiler-register.so.0", "register.c")
        hsa = rocm.library("libhsa-runtime64.so.1", "hsa.c", register)
        rocm.library(f"libamdhip64.so.{major}", "hip.c", hsa, register)
        rocm.library(rocm.sdk.name, "sdk.c")
        return rocm

    return build


@pytest.fixture(scope="session")
def rocm(rocms):
    return rocms(7)


@pytest.fixture
def scene(rocm, tmp_path):
    def trace(name, on=rocm, mpi=None, built_with=None, **options):
        program = (built_with or on).program(HERE / "scenes.hip", mpi or mpis.require("mpich"))
        return on.trace(tmp_path / name, program, name, mpi=mpi, **options)

    return trace
