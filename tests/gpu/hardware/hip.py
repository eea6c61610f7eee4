"""The CUDA sample in HIP's words. ROCm is under ROCM_PATH, around the hipcc on the PATH, or in /opt/rocm."""

import ctypes
import re
import shutil
import subprocess
import sys

from gpu import toolkits
from gpu.hardware import cuda, jobs

from overlaptrace.probe.ranks.gpus import hip
from overlaptrace.probe.ranks.gpus.runtime import NotInstalled


def devices():
    count = ctypes.c_int()
    try:
        return 0 if hip.load_hip().hipGetDeviceCount(ctypes.byref(count)) else count.value
    except NotInstalled:
        return 0


def translated_sample(folder):
    """Line for line, so that findings name the same lines."""
    text = (toolkits.ROOT / "samples/halo_cuda.cu").read_text()
    text = text.replace("<cuda_runtime.h>", "<hip/hip_runtime.h>").replace("cudaMallocHost", "hipHostMalloc")
    (source := folder / "halo_hip.hip").write_text(re.sub(r"\bcuda(?=[A-Z])", "hip", text))
    return source


def build(source, target, root, mpicc, *flags, libraries=()):
    compiled = target.with_suffix(".o")
    options = ["-g", "-O1", "-fPIC", "--offload-arch=native", *toolkits.mpi_flags(mpicc), *flags]
    subprocess.run([root / "bin/hipcc", *options, "-c", source, "-o", compiled], check=True)
    linked = [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", *(f"-l{name}" for name in ("amdhip64", *libraries))]
    subprocess.run([mpicc, compiled, "-rdynamic", "-o", target, *linked, "-lstdc++"], check=True)
    return target


def checks(options):
    root = next((root for root in hip.rocm_roots() if (root / "bin/hipcc").exists()), None)
    mpicc, kept = shutil.which("mpicc", path=jobs.PATH), options.o.absolute()
    if not root or not mpicc:
        sys.exit("test-gpu needs hipcc and mpicc; set ROCM_PATH, and put an MPI on the PATH")
    program, own_gpus = build(translated_sample(kept), kept / "halo_hip", root, mpicc), devices() > 1
    for variant, send in cuda.EXPECTED:
        if send == "host-staged" or options.gpu_aware:
            folder = options.o / f"hip-{variant}-{send}"
            yield folder.name, cuda.check([program], variant, send, folder, {}, own_gpus)
