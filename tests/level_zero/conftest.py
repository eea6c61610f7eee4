"""Builds the stand-in driver, and programs that run on it through Intel's real loader and PTI."""

import dataclasses
import shutil
from pathlib import Path

import pytest
from support import mpis
from support.processes import missing, run

import overlaptrace

HERE = Path(__file__).parent
INSTALLED = mpis.VENVS / "level-zero"
STRICT = (
    "-g",
    "-O1",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-Wno-unused-parameter",
    "-Wno-missing-field-initializers",
)


@dataclasses.dataclass(frozen=True)
class Double:
    folder: Path
    headers = INSTALLED / "headers/usr/include"
    libraries = INSTALLED / "loader/lib"
    pti = INSTALLED / "pti/lib/libpti_view.so.1"

    @property
    def environment(self):
        """A real driver or PTI on this machine stays out of it. PTI is found as a wheel is."""
        return {
            "LD_LIBRARY_PATH": str(self.libraries),
            "ZE_ENABLE_ALT_DRIVERS": str(self.folder / "libdriver.so"),
            "PYTHONPATH": str(next(self.pti.parent.glob("python*/site-packages"))),
            "OVERLAPTRACE_PTI": "",
        }

    def build(self, name, source, *more, cc=("cc",)):
        target = self.folder / name
        if not target.exists():
            shared = ["-shared", "-fPIC"] * name.endswith(".so")
            run([*cc, *STRICT, f"-isystem{self.headers}", *shared, HERE / source, "-o", target, *more])
        return target

    def linked(self, name, source, *more, mpi="mpich"):
        loader = [self.libraries / "libze_loader.so.1", f"-Wl,-rpath-link,{self.libraries}"]
        return self.build(f"{mpi}-{name}", source, "-pthread", *more, *loader, cc=mpis.require(mpi).cc)

    def trace(self, folder, *program, mpi="mpich", env=None, ranks=1, **options):
        """The loaded trace, and the finished job."""
        done = mpis.require(mpi).trace(
            folder, *program, env=self.environment | (env or {}), ranks=ranks, **options
        )
        return overlaptrace.load(folder), done

    def copied(self, library, folder):
        """Alone in a folder, without what lay beside it."""
        return Path(shutil.copy(library, folder))


@pytest.fixture(scope="session")
def double(tmp_path_factory):
    if not (INSTALLED / ".ready").exists():
        missing("Level Zero's loader and PTI are not installed; `make level-zero` does that, with micromamba")
    double = Double(tmp_path_factory.mktemp("level-zero"))
    double.build("libdriver.so", "double/driver.c")
    return double
