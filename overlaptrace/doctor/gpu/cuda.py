"""NVIDIA's driver, and CUPTI."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from overlaptrace.doctor.checks import Check, Status
from overlaptrace.doctor.gpu.child import ask, device_check


def _cupti_candidates() -> list[str]:
    wheels = (path for folder in sys.path for path in sorted(Path(folder).glob("nvidia/*/lib/libcupti.so.*")))
    chosen = filter(None, [os.environ.get("OVERLAPTRACE_CUPTI")])
    return [*chosen, *map(str, wheels), "libcupti.so", "libcupti.so.13", "libcupti.so.12"]


def checks(timeout_seconds: float) -> Iterator[Check]:
    found = ask("cuda", "CUDA", "nvidia-smi", timeout_seconds, *_cupti_candidates())
    if isinstance(found, Check):
        yield found
        return
    if "cuda" not in found:
        return
    version, devices, error = map(int, found["cuda"].split())
    driver = f"CUDA {version // 1000}.{version % 1000 // 10} driver"
    yield device_check(driver, devices, error, "nvidia-smi and CUDA_VISIBLE_DEVICES")
    if "cupti" in found:
        yield Check("cupti", Status.OK, found["cupti"])
    else:
        remedy = f"pip install nvidia-cuda-cupti{'-cu12' * (version < 13000)}, or load the CUDA toolkit."
        yield Check("cupti", Status.NOTE, "not found, so kernels and copies will not be recorded", remedy)
