"""Which GPU libraries this host has."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from overlaptrace.doctor.checks import Check, Status, attempt


def _cupti_candidates() -> list[str]:
    wheels = (path for folder in sys.path for path in sorted(Path(folder).glob("nvidia/*/lib/libcupti.so.*")))
    chosen = filter(None, [os.environ.get("OVERLAPTRACE_CUPTI")])
    return [*chosen, *map(str, wheels), "libcupti.so", "libcupti.so.13", "libcupti.so.12"]


def checks(timeout_seconds: float) -> Iterator[Check]:
    child = [sys.executable, "-I", str(Path(__file__).with_name("gpu_child.py")), *_cupti_candidates()]
    outcome = attempt(child, timeout_seconds)
    found = dict(re.findall(r"^(cuda|cupti|hip) (.*)", outcome.output, re.MULTILINE))
    if outcome.code != 0:
        finding = f"loading the GPU libraries {'hung' if outcome.code is None else 'crashed'}"
        yield Check("gpu", Status.NOTE, finding, "Check the driver with nvidia-smi. MPI tracing needs none.")
        return
    if "hip" in found:
        yield Check(
            "gpu", Status.NOTE, f"{found['hip']}: AMD kernels and copies are not recorded; MPI calls are"
        )
    if "cuda" not in found:
        yield Check("gpu", Status.OK, "no CUDA driver on this host")
        return
    version, devices, error = map(int, found["cuda"].split())
    driver = f"CUDA {version // 1000}.{version % 1000 // 10} driver"
    if error:
        remedy = "That is usual on a login node. Otherwise check nvidia-smi and CUDA_VISIBLE_DEVICES."
        yield Check("gpu", Status.NOTE, f"{driver}, but no usable device (error {error})", remedy)
    else:
        yield Check("gpu", Status.OK, f"{driver}, {devices} device{'s' * (devices != 1)}")
    if "cupti" in found:
        yield Check("cupti", Status.OK, found["cupti"])
    else:
        remedy = f"pip install nvidia-cuda-cupti{'-cu12' * (version < 13000)}, or load the CUDA toolkit."
        yield Check("cupti", Status.NOTE, "not found, so kernels and copies will not be recorded", remedy)
