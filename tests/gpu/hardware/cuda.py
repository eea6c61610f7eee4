"""Both CUDA samples, with CUDA from a toolkit or from `make test-gpu-setup`."""

import ctypes
import os
import re
import shutil
import subprocess
import sys

from gpu import toolkits
from gpu.hardware import jobs

from overlaptrace.analysis import analyse

STEPS, TRIALS = 10, 2
# How far CUPTI's GPU times may stray from the host's.
CLOCK_SLACK_NS = 20_000
# variant, send -> findings that must appear, and findings that must not
EXPECTED = {
    ("serialized", "host-staged"): ({"host-staging", "deferred-start"}, {"early-sync"}),
    ("early-sync", "host-staged"): ({"host-staging", "early-sync"}, set()),
    ("overlapped", "host-staged"): (set(), {"early-sync"}),
    ("serialized", "gpu-aware"): (set(), {"early-sync"}),
    ("overlapped", "gpu-aware"): (set(), {"early-sync"}),
}


def recording_faults(trace, output, steps, own_gpus):
    """What is wrong with the trace of a halo sample. Events also time a wait for a GPU that ranks share."""
    faults = [*trace.gaps, *filter(None, trace.ranks["gpu_problem"])]
    if "all values correct" not in output:
        return [*faults, f"the sample printed {output!r}"]
    work = trace.device_work
    kernels = work[work["kind"] == "kernel"]
    function = kernels["name"].astype(str).str.replace(r"\(.*", "", regex=True)
    for name, count in (("pack", steps), ("interior", steps + TRIALS), ("unpack", steps)):
        if (counts := kernels["rank"][function == name].value_counts().tolist()) != [count] * len(
            trace.ranks
        ):
            faults.append(f"the ranks have {counts} {name} kernels, not {count} each")

    interior = kernels[(function == "interior") & (kernels["rank"] == 0)].tail(steps)
    traced_ms = (interior["end_ns"] - interior["start_ns"]).sum() * 1e-6
    events_ms = float(re.search(r"took ([\d.]+) ms", output)[1])
    if not (0.95 if own_gpus else 0.4) * events_ms <= traced_ms <= 1.01 * events_ms:
        faults.append(f"the interior took {traced_ms:.3f} ms in the trace, and {events_ms} ms by CUDA events")
    if unlaunched := int((work["device_call"] < 0).sum()):
        faults.append(f"{unlaunched} kernels or copies have no launch")
    if (ahead := (work["launch_ns"] - work["start_ns"]).max()) > CLOCK_SLACK_NS:
        faults.append(f"work starts up to {ahead} ns before its launch")
    return faults


def finding_faults(trace, variant, send):
    wanted, unwanted = EXPECTED[variant, send]
    kinds = {finding.kind for finding in analyse(trace).findings}
    faults = [f"no {kind} finding" for kind in wanted - kinds]
    faults += [f"a false {kind} finding" for kind in unwanted & kinds]
    messages = trace.operations[trace.operations["function"].isin(["MPI_Send_init", "MPI_Recv_init"])]
    if (memory := set(messages["memory"])) != {"device" if send == "gpu-aware" else "pinned"}:
        faults.append(f"the buffers are taken for {sorted(memory)} memory")
    return faults


def driver():
    """The CUDA version that it supports, and the number of GPUs."""
    version, count = ctypes.c_int(), ctypes.c_int()
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0, 0
    if library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return 0, 0
    library.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000, count.value


def devices():
    return driver()[1]


def environment(major):
    """Adds the wheels that are installed for this driver to what the host has."""
    majors = [m for m in (13, 12) if m <= major]
    major = next((m for m in majors if (toolkits.ROOT / f".venvs/cupy{m}").exists()), major)
    cupy = toolkits.ROOT / f".venvs/cupy{major}"
    wheels = [toolkits.WHEELS[min(major, 13)], cupy]
    libraries = [folder for wheel in wheels for folder in wheel.glob("nvidia/*/lib")]

    def extended(name, folders):
        return ":".join(filter(None, [os.environ.get(name), *map(str, folders)]))

    return {
        "PYTHONPATH": extended("PYTHONPATH", wheels),
        "LD_LIBRARY_PATH": extended("LD_LIBRARY_PATH", libraries),
    }


def build(folder):
    nvcc, mpicc = toolkits.find_nvcc(), shutil.which("mpicc", path=jobs.PATH)
    if not nvcc or not mpicc:
        sys.exit("test-gpu needs nvcc and mpicc; run `make test-gpu-setup` where there is a network")
    compiled = toolkits.compile_sample(nvcc, mpicc, folder / "halo_cuda.o", "-arch=native")
    libraries = [f"-L{nvcc.parents[1] / name}" for name in ("lib", "lib64")]
    runtime = ["-lcudart_static", "-lstdc++", "-ldl", "-lrt", "-pthread"]
    subprocess.run([mpicc, compiled, "-o", folder / "halo_cuda", *libraries, *runtime], check=True)
    return folder / "halo_cuda"


def check(program, variant, send, folder, variables, own_gpus):
    def judge(trace, output):
        return recording_faults(trace, output, STEPS, own_gpus) + finding_faults(trace, variant, send)

    options = ["--variant", variant, "--send", send, "--steps", str(STEPS)]
    return jobs.faults_of([*program, *options], folder, judge, variables)


def checks(options):
    major, gpus = driver()
    variables = environment(major)
    programs = {
        "cuda": [build(options.o.absolute())],
        "cupy": [sys.executable, toolkits.ROOT / "samples/halo_cupy.py"],
    }
    for name, program in programs.items():
        for variant, send in EXPECTED:
            if send == "host-staged" or options.gpu_aware:
                folder = options.o / f"{name}-{variant}-{send}"
                yield folder.name, check(program, variant, send, folder, variables, own_gpus=gpus > 1)
