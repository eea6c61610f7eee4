"""usage: opencl_child.py LAYER. child.py says what it prints."""

import ctypes
import os
import sys
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p

TYPE_CPU, TYPE_ALL, DEVICE_NAME, MOST = 2, 0xFFFFFFFF, 0x102B, 64


def devices(loader: ctypes.CDLL, kind: int) -> list[c_void_p]:
    platforms, count, found = (c_void_p * MOST)(), c_uint(), list[c_void_p]()
    loader.clGetPlatformIDs(MOST, platforms, byref(count))
    for platform in platforms[: count.value]:
        own = (c_void_p * MOST)()
        if not loader.clGetDeviceIDs(c_void_p(platform), c_uint64(kind), MOST, own, byref(count)):
            found += map(c_void_p, own[: count.value])
    return found


def name_of(loader: ctypes.CDLL, device: c_void_p) -> str:
    name = ctypes.create_string_buffer(1024)
    loader.clGetDeviceInfo(device, DEVICE_NAME, c_size_t(len(name) - 1), name, None)
    return name.value.decode(errors="replace").strip()


def main() -> None:
    os.environ["OPENCL_LAYERS"] = sys.argv[1]
    try:
        loader = ctypes.CDLL("libOpenCL.so.1")
    except OSError:
        return
    found = devices(loader, TYPE_ALL)
    print("=devices", len(found))
    print("=cpus", len(devices(loader, TYPE_CPU)))
    print("=names", ", ".join(dict.fromkeys(name_of(loader, device) for device in found)))
    with open("/proc/self/maps", errors="replace") as maps:
        if os.path.basename(sys.argv[1]) in maps.read():
            print("=layer taken")


if __name__ == "__main__":
    main()
