"""The OpenCL sample, which needs the host's OpenCL headers."""

import re
import shutil
import subprocess
import sys

from gpu import toolkits
from gpu.hardware import jobs

from overlaptrace.analysis import analyse
from overlaptrace.doctor.gpu.opencl import answers

STEPS, TRIALS = 6, 3
# variant -> its finding, and a kernel's length in ms at which that stands out even on a busy host
EXPECTED = {"overlapped": (None, 200), "serialized": ("early-sync", 100), "host-staged": ("host-staging", 60)}


def arguments(variant):
    return [
        "--variant",
        variant,
        "--steps",
        str(STEPS),
        "--work-ms",
        str(EXPECTED[variant][1]),
        "--bytes",
        "33554432",
    ]


def recording_faults(trace, output):
    faults = [*trace.gaps, *filter(None, trace.ranks["gpu_problem"])]
    if "all values correct" not in output:
        return [*faults, f"the sample printed {output!r}"]
    work, interior = trace.device_work, "native kernel" if "slept" in output else "interior"
    for name, count in (("pack", STEPS + 1), (interior, STEPS + TRIALS), ("unpack", STEPS + 1)):
        if (counts := work["rank"][work["name"] == name].value_counts().tolist()) != [count] * len(
            trace.ranks
        ):
            faults.append(f"the ranks have {counts} {name} kernels, not {count} each")
    own = work[(work["name"] == interior) & (work["rank"] == 0)].tail(STEPS)
    traced_ms = (own["end_ns"] - own["start_ns"]).sum() * 1e-6
    if abs(traced_ms - (events_ms := float(re.search(r"for ([\d.]+) ms", output)[1]))) > 0.01 * events_ms:
        faults.append(f"the interior took {traced_ms:.3f} ms in the trace, and {events_ms} ms by its events")
    if unlaunched := int((work["device_call"] < 0).sum()):
        faults.append(f"{unlaunched} kernels or copies have no launch")
    return faults


def verdict_faults(trace, variant):
    """Where a device has memory of its own, a map stages the data too."""
    analysis, wanted = analyse(trace), EXPECTED[variant][0]
    kinds, overlap = {finding.kind for finding in analysis.findings}, analysis.overlap
    unwanted = {"early-sync", *["host-staging"] * bool(trace.device_work["on_cpu"].any())} - {wanted}
    faults = [f"no {wanted} finding"] * (wanted not in {None, *kinds})
    faults += [f"a false {kind} finding" for kind in sorted(unwanted & kinds)]
    if variant == "serialized" and overlap.hidden_high > 0.1:
        faults.append(f"up to {overlap.hidden_high:.0%} is said to be hidden")
    if variant == "overlapped" and "host-staging" not in kinds and overlap.hidden_low < 0.8:
        faults.append(f"only {overlap.hidden_low:.0%} is sure to be hidden")
    return faults


def devices(is_named=False):
    """A CPU counts only if OpenCL was asked for."""
    found = answers(60)
    if not isinstance(found, dict) or "devices" not in found:
        return 0
    return int(found["devices"]) - int(found["cpus"]) * (not is_named)


def checks(options):
    program, mpicc = options.o.absolute() / "halo_opencl", shutil.which("mpicc", path=jobs.PATH)
    source = toolkits.ROOT / "samples/halo_opencl.c"
    if not mpicc or subprocess.run([mpicc, "-g", "-O2", source, "-o", program, "-lOpenCL"]).returncode:
        sys.exit("test-gpu needs mpicc and OpenCL's headers; on Debian, those of ocl-icd-opencl-dev")
    for variant in EXPECTED:

        def judge(trace, output, variant=variant):
            return recording_faults(trace, output) or verdict_faults(trace, variant)

        folder = options.o / f"opencl-{variant}"
        yield folder.name, jobs.faults_of([program, *arguments(variant)], folder, judge)
