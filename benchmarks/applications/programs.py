"""The applications: what each needs, and how it is made ready to run."""

import os
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness import mpis
from support.processes import run

INPUTS = Path(__file__).resolve().with_name("inputs")
MELT = Path("/usr/share/lammps/examples/melt/in.melt")
CAVITY = Path("/usr/share/doc/openfoam-examples/examples/incompressible/icoFoam/cavity/cavity")
DEVITO = mpis.VENVS / "devito" / "bin"
OPEN_MPI = mpis.ALL["debian-openmpi"]
OPEN_MPI_PACKAGES = ("openmpi-bin", "libopenmpi-dev")


@dataclass(frozen=True)
class Launch:
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)


def _printed_steps(output: str) -> int:
    return int(re.search(r"^(\d+) steps", output, re.MULTILINE)[1])


@dataclass(frozen=True)
class Application:
    title: str
    prepare: Callable[[Path], Launch]  # given the empty folder that it will run in
    packages: tuple[str, ...] = ()  # Debian's
    true_steps: Callable[[str], int] = _printed_steps  # from the application's own output
    source: Path | None = None  # the user's
    leads_to_mpi: str = ""  # a pattern for the lines of it that do

    def calls_mpi(self, line: str) -> bool:
        return bool(re.search(self.leads_to_mpi, line))


def _on_open_mpi(*program: object, ranks: int = 2, **env: str) -> Launch:
    return Launch(OPEN_MPI.command(*program, ranks=ranks), OPEN_MPI.env | {"OMP_NUM_THREADS": "1"} | env)


def _lammps(ranks: int) -> Application:
    return Application(
        "LAMMPS melt",
        lambda _: _on_open_mpi("lmp", "-in", MELT, "-log", "none", ranks=ranks),
        ("lammps", "lammps-examples"),
        lambda output: int(re.search(r"Loop time .* for (\d+) steps", output)[1]),
    )


def devito_environment(mode: str, folder: Path) -> dict[str, str]:
    """Installs Devito if need be."""
    if not (ready := DEVITO.parent / ".ready").exists():
        run([sys.executable, "-m", "venv", DEVITO.parent], timeout=120)
        run([DEVITO / "pip", "install", "--quiet", "devito", "mpi4py", "mpich"], timeout=900)
        ready.touch()
    # Devito compiles its kernels with the mpicc on the PATH, and keeps them under TMPDIR.
    return {"DEVITO_MPI": mode, "PATH": f"{DEVITO}:{os.environ['PATH']}", "TMPDIR": str(folder)}


def _devito(mode: str, folder: Path) -> Launch:
    command = [str(DEVITO / "mpiexec"), "-n", "2", str(DEVITO / "python"), str(INPUTS / "acoustic.py")]
    return Launch(command, devito_environment(mode, folder))


def _petsc(folder: Path) -> Launch:
    flags = run(["pkg-config", "--cflags", "--libs", "petsc"]).stdout.split()
    run([*OPEN_MPI.cc, "-O2", "-g", INPUTS / "heat.c", "-o", folder / "heat", *flags], timeout=120)
    return _on_open_mpi("./heat")


def _hybrid(folder: Path) -> Launch:
    mpich = mpis.ALL["mpich"]
    run([*mpich.cc, "-O2", "-g", "-fopenmp", INPUTS / "jacobi.c", "-o", folder / "jacobi"], timeout=120)
    # Workers that spin would take the cores from the other rank on a small machine.
    return Launch(mpich.command("./jacobi"), {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"})


def _replace(path: Path, old: str, new: str) -> None:
    text, count = re.subn(old, new, path.read_text())
    if count != 1:
        raise SystemExit(f"{path} is not the file expected: it has {count} matches of {old}")
    path.write_text(text)


def _openfoam(folder: Path) -> Launch:
    shutil.copytree(CAVITY, folder, dirs_exist_ok=True)
    _replace(folder / "system/blockMeshDict", r"\(20 20 1\)", "(120 120 1)")
    _replace(folder / "system/controlDict", r"\ndeltaT .*", "\ndeltaT 0.0005;")
    _replace(folder / "system/controlDict", r"\nendTime .*", "\nendTime 0.01;")
    (folder / "system/decomposeParDict").write_text(
        "FoamFile { version 2.0; format ascii; class dictionary; object decomposeParDict; }\n"
        "numberOfSubdomains 2; method simple; coeffs { n (2 1 1); }\n"
    )
    launch = _on_open_mpi("icoFoam", "-parallel", WM_PROJECT_DIR="/usr/share/openfoam")
    for tool in ("blockMesh", "decomposePar"):
        run([tool], cwd=folder, env=launch.env)
    return launch


APPLICATIONS = {
    **{f"lammps-{ranks}": _lammps(ranks) for ranks in (2, 4, 8)},
    **{
        f"devito-{mode}": Application(
            f"Devito 3D wave, `{mode}`",
            partial(_devito, mode),
            source=INPUTS / "acoustic.py",
            leads_to_mpi=r"\b(Grid|Operator|apply|norm)\(",
        )
        for mode in ("basic", "full")
    },
    "petsc": Application(
        "PETSc heat equation",
        _petsc,
        ("libpetsc-real-dev", "pkg-config"),
        source=INPUTS / "heat.c",
        leads_to_mpi=r"PetscCall\(",
    ),
    "hybrid": Application(
        "Jacobi with OpenMP", _hybrid, source=INPUTS / "jacobi.c", leads_to_mpi=r"MPI_\w+\("
    ),
    "openfoam": Application(
        "OpenFOAM cavity",
        _openfoam,
        ("openfoam", "openfoam-examples"),
        lambda output: len(re.findall(r"^Time = ", output, re.MULTILINE)),
    ),
    "meep": Application(
        "Meep waveguide",
        lambda _: _on_open_mpi("/usr/bin/python3", INPUTS / "waveguide.py"),
        ("python3-meep-openmpi", "python3-mpi4py", "python3-matplotlib", "python3-scipy"),
        source=INPUTS / "waveguide.py",
        leads_to_mpi=r"simulation\.run\(",
    ),
}
