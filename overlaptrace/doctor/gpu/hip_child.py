"""usage: hip_child.py HIP... child.py says what it prints."""

import contextlib
import ctypes
import os
import sys
from ctypes import byref, c_int, c_uint32
from pathlib import Path

SDK_NAMES = ("librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0", "librocprofiler-sdk.so")


def first_that_loads(*names: str) -> ctypes.CDLL | None:
    for name in names:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name)
    return None


def loaded(name: str) -> Path | None:
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    return next((Path(line[line.index("/") :]) for line in lines if f"/{name}" in line), None)


def describe_sdk(register: Path) -> None:
    """It is looked for where interpose/gpu/hip/sdk.c looks."""
    chosen = os.environ.get("OVERLAPTRACE_ROCPROFILER")
    usual = [*(str(register.with_name(name)) for name in SDK_NAMES), *SDK_NAMES]
    if sdk := first_that_loads(*([chosen] if chosen else usual)):
        version = c_uint32(), c_uint32(), c_uint32()
        with contextlib.suppress(AttributeError):
            sdk.rocprofiler_get_version(*map(byref, version))
        print("=sdk", *(part.value for part in version), loaded("librocprofiler-sdk") or chosen)


def main() -> None:
    # HIP would abort for a tool without the SDK, which is one of the things to find out.
    os.environ.pop("ROCP_TOOL_LIBRARIES", None)
    if hip := first_that_loads(*sys.argv[1:]):
        version, devices = c_int(), c_int()
        hip.hipRuntimeGetVersion(byref(version))
        error = hip.hipGetDeviceCount(byref(devices))
        print("=hip", version.value, devices.value, error, flush=True)
        if register := loaded("librocprofiler-register"):
            print("=register", register, flush=True)
            describe_sdk(register)


if __name__ == "__main__":
    main()
