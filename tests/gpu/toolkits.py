"""The CUDA headers and compiler that `make cuda` installs, and building the CUDA sample with them."""

import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WHEELS = {major: ROOT / ".venvs" / f"cuda{major}" for major in (12, 13)}
NVCC = WHEELS[13] / "nvidia/cu13/bin/nvcc"


def folders(major, name):
    """The "include" or "lib" folders of one CUDA version's wheels."""
    return sorted(WHEELS[major].glob(f"nvidia/*/{name}"))


def mpi_flags(mpicc):
    """For C++ that uses MPI's C interface, under another compiler."""
    shown = subprocess.run([mpicc, "-show"], capture_output=True, text=True, check=True).stdout.split()
    return ["-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX", *(word for word in shown if word.startswith("-I"))]


def compile_sample(nvcc, mpicc, target, *flags):
    """Compiles samples/halo_cuda.cu. Linking is left to the caller, who chooses the runtime."""
    source = ROOT / "samples/halo_cuda.cu"
    command = [nvcc, "-g", "-O1", *mpi_flags(mpicc), *flags, "-c", source, "-o", target]
    subprocess.run(command, check=True, timeout=300)
    return target


def find_nvcc():
    """A toolkit's own suits the host's driver better than the wheel's."""
    found = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc") or shutil.which(NVCC)
    return Path(found).resolve() if found else None
