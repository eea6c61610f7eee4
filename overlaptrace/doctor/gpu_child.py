"""usage: gpu_child.py CUPTI... Prints a line for each GPU library that loads.

A broken driver can crash or hang whoever loads it, so this runs in a process of its own.
"""

import contextlib
import ctypes
import sys
from ctypes import byref, c_int


def first_that_loads(*names: str) -> tuple[str, ctypes.CDLL] | None:
    for name in names:
        with contextlib.suppress(OSError):
            return name, ctypes.CDLL(name)
    return None


def main() -> None:
    if cupti := first_that_loads(*sys.argv[1:]):
        print("cupti", cupti[0], flush=True)
    if hip := first_that_loads("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6"):
        print("hip", hip[0], flush=True)
    if found := first_that_loads("libcuda.so.1"):
        driver, version, devices = found[1], c_int(), c_int()
        driver.cuDriverGetVersion(byref(version))
        error = driver.cuInit(0) or driver.cuDeviceGetCount(byref(devices))
        print("cuda", version.value, devices.value, error)


if __name__ == "__main__":
    main()
