"""usage: cuda_child.py CUPTI... child.py says what it prints."""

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
        print("=cupti", cupti[0], flush=True)
    if found := first_that_loads("libcuda.so.1"):
        driver, version, devices = found[1], c_int(), c_int()
        driver.cuDriverGetVersion(byref(version))
        error = driver.cuInit(0) or driver.cuDeviceGetCount(byref(devices))
        print("=cuda", version.value, devices.value, error)


if __name__ == "__main__":
    main()
