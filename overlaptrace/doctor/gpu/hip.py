"""AMD's HIP, and rocprofiler-sdk."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from overlaptrace.doctor.checks import Check, Status
from overlaptrace.doctor.gpu.child import ask, device_check

_NAMES = ("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5")
_UNRECORDED = "so kernels and copies will not be recorded"


def _candidates() -> list[str]:
    root = os.environ.get("ROCM_PATH") or "/opt/rocm"
    return [*_NAMES, *(str(Path(root, "lib", name)) for name in _NAMES)]


def _profiler(found: Mapping[str, str]) -> Check:
    remedy = "Install ROCm's rocprofiler-sdk, or set OVERLAPTRACE_ROCPROFILER to the path of its library."
    if "register" not in found:
        finding = f"this HIP was built without rocprofiler-register, {_UNRECORDED}"
        return Check("rocprofiler", Status.NOTE, finding, "Use AMD's build of ROCm 6.2 or later.")
    if "sdk" not in found:
        return Check("rocprofiler", Status.NOTE, f"not found or not loadable, {_UNRECORDED}", remedy)
    major, minor, patch, path = found["sdk"].split(maxsplit=3)
    finding = f"{path}, version {major}.{minor}.{patch}"
    # Those whose layouts interpose/gpu/hip/abi.h has.
    if major == "1" or (major == "0" and 4 <= int(minor) <= 6):
        return Check("rocprofiler", Status.OK, finding)
    return Check("rocprofiler", Status.NOTE, f"{finding}, is not 0.4 to 0.6 or 1.x, {_UNRECORDED}", remedy)


def checks(timeout_seconds: float) -> Iterator[Check]:
    found = ask("hip", "HIP", "rocminfo", timeout_seconds, *_candidates())
    if isinstance(found, Check):
        yield found
        return
    if "hip" not in found:
        return
    version, devices, error = map(int, found["hip"].split())
    runtime = f"HIP {version // 10**7}.{version // 10**5 % 100}" if version else "HIP"
    yield device_check(runtime, devices, error, "rocminfo and ROCR_VISIBLE_DEVICES")
    yield _profiler(found)
