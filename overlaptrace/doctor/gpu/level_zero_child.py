"""usage: level_zero_child.py [ALIAS PTI...]. child.py says what it prints.

With arguments it starts the first PTI that loads, as the recorder's pti_load.c would. That needs a driver.
"""

import contextlib
import ctypes
import os
import sys
from ctypes import byref, c_uint32, c_void_p
from typing import Any

GPU_ONLY, TRACER_DESCRIPTION, KERNEL_VIEW = 1, 1, 1
OLDEST = (0, 13)
BUFFER = ctypes.create_string_buffer(4096)


def load(name: str) -> ctypes.CDLL | None:
    with contextlib.suppress(OSError):
        return ctypes.CDLL(name)
    return None


def survey(loader: ctypes.CDLL) -> tuple[int, int]:
    """The number of GPUs, and the first driver's version of the API."""
    drivers, count, total, version = (c_void_p * 16)(), c_uint32(16), 0, c_uint32()
    if loader.zeInit(GPU_ONLY) or loader.zeDriverGet(byref(count), drivers) or not count.value:
        return 0, 0
    for driver in drivers[: count.value]:
        devices = c_uint32()
        loader.zeDeviceGet(c_void_p(driver), byref(devices), None)
        total += devices.value
    loader.zeDriverGetApiVersion(c_void_p(drivers[0]), byref(version))
    return total, version.value


@ctypes.CFUNCTYPE(None, ctypes.POINTER(c_void_p), ctypes.POINTER(ctypes.c_size_t))
def provide(buffer: Any, size: Any) -> None:
    buffer[0], size[0] = ctypes.addressof(BUFFER), len(BUFFER)


class Version(ctypes.Structure):
    _fields_ = (("major", c_uint32), ("minor", c_uint32), ("patch", c_uint32))


def release(pti: ctypes.CDLL) -> tuple[int, int]:
    if not hasattr(pti, "ptiVersion"):
        return 0, 0
    pti.ptiVersion.restype = Version
    version = pti.ptiVersion()
    return version.major, version.minor


def enable(pti: ctypes.CDLL) -> int:
    """The buffer comes back at exit, when Python has ended, so a harmless function of C's takes it."""
    return int(pti.ptiViewSetCallbacks(provide, ctypes.CDLL(None).getpid) or pti.ptiViewEnable(KERNEL_VIEW))


def start_pti(alias: str, *names: str) -> None:
    for name in names:
        if not (pti := load(name)):
            continue
        print("=pti", name)
        if not OLDEST <= release(pti) < (2, 0):
            return
        if not load("libxptifw.so"):
            load(os.path.join(os.path.dirname(name), "libxptifw.so"))
            print("=xpti", int(bool(load("libxptifw.so") or load(alias))))
        print("=error", enable(pti))
        return


def main() -> None:
    os.environ["ZE_ENABLE_TRACING_LAYER"] = "1"
    if not (loader := load("libze_loader.so.1")):
        return
    devices, version = survey(loader)
    print("=devices", devices)
    print("=version", version)
    if devices:
        description = (c_void_p * 3)(TRACER_DESCRIPTION, None, 1)
        print("=tracer", int(not loader.zelTracerCreate(description, byref(c_void_p()))))
    if devices and sys.argv[1:]:
        start_pti(*sys.argv[1:])


if __name__ == "__main__":
    main()
