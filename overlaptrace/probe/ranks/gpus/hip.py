"""AMD's GPUs, through HIP's C interface."""

from __future__ import annotations

import ctypes
import os
import shutil
import weakref
from ctypes import byref, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from ..channel import Unavailable
from .runtime import Gpu, NotInstalled, array_at, load

_NAMES = ("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5")
_COPY_BY_ADDRESSES, _ATTACH_GLOBAL = 4, 1
# kind -> the function that allocates it, its flags, and the function that frees it
_ALLOCATORS = {
    "pinned": ("hipHostMalloc", [0], "hipHostFree"),
    "device": ("hipMalloc", [], "hipFree"),
    "managed": ("hipMallocManaged", [_ATTACH_GLOBAL], "hipFree"),
}


def rocm_roots() -> list[Path]:
    hipcc = shutil.which("hipcc")
    found = [os.environ.get("ROCM_PATH"), hipcc and Path(hipcc).resolve().parents[1], "/opt/rocm"]
    return [Path(root) for root in found if root]


def library_candidates() -> list[str]:
    return [*_NAMES, *(str(root / "lib" / name) for root in rocm_roots() for name in _NAMES)]


def load_hip() -> ctypes.CDLL:
    return load("HIP", *library_candidates())


class _Hip:
    def __init__(self, library: ctypes.CDLL, local_rank: int) -> None:
        self._library = library
        library.hipGetErrorString.restype = ctypes.c_char_p
        count, version, name = c_int(), c_int(), ctypes.create_string_buffer(256)
        self._call("hipGetDeviceCount", byref(count))
        device = local_rank % max(count.value, 1)
        self._call("hipSetDevice", device)
        self._call("hipDeviceGetName", name, len(name), device)
        self._call("hipRuntimeGetVersion", byref(version))
        self.name = name.value.decode(errors="replace")
        self.versions = {"hip": f"{version.value // 10**7}.{version.value // 10**5 % 100}"}

    def _call(self, function: str, *arguments: Any) -> None:
        if error := getattr(self._library, function)(*arguments):
            reason = self._library.hipGetErrorString(error).decode(errors="replace")
            raise Unavailable(f"{function} failed: {reason}")

    def _copy(self, target: np.ndarray, source: np.ndarray) -> np.ndarray:
        addresses = (c_void_p(array.ctypes.data) for array in (target, source))
        self._call("hipMemcpy", *addresses, c_size_t(source.nbytes), _COPY_BY_ADDRESSES)
        self._call("hipDeviceSynchronize")
        return target

    def place(self, values: np.ndarray, kind: str) -> Any:
        allocate, flags, free = _ALLOCATORS[kind]
        address = c_void_p()
        self._call(allocate, byref(address), c_size_t(max(values.nbytes, 1)), *flags)
        array = array_at(address.value or 0, values)
        # Slices of the array keep it alive. At exit, HIP may be gone first.
        weakref.finalize(array, getattr(self._library, free), address).atexit = False
        return self._copy(array, np.ascontiguousarray(values))

    def fetch(self, array: Any) -> np.ndarray:
        return self._copy(np.empty(array.shape, array.dtype), array)


def open_gpu(local_rank: int, is_named: bool) -> Gpu:
    library = load_hip()
    try:
        return _Hip(library, local_rank)
    except Unavailable as error:
        # Distributions install HIP with their MPI, on hosts that have no AMD driver.
        kind = Unavailable if is_named or os.path.exists("/dev/kfd") else NotInstalled
        raise kind(f"no usable AMD GPU: {error}") from error
