"""Any OpenCL device that has pointers: Intel's USM extension where there is one, else SVM."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np

from ..channel import Unavailable
from .runtime import Gpu, NotInstalled, array_at, load

_TYPE_GPU_OR_ACCELERATOR, _TYPE_ALL, _MOST = 4 | 8, 0xFFFFFFFF, 64
_DEVICE_NAME, _DRIVER_VERSION, _DEVICE_EXTENSIONS = 0x102B, 0x102D, 0x1030
_READ_WRITE, _ALLOC_HOST_PTR, _FINE_GRAIN_BUFFER, _MAP_READ_WRITE = 1, 1 << 4, 1 << 10, 1 | 2


class _OpenCl:
    def __init__(self, library: ctypes.CDLL, platform: c_void_p, device: c_void_p) -> None:
        self._library, self._platform, self._device = library, platform, device
        self._pinned: set[int] = set()
        self.name = self._text(_DEVICE_NAME)
        self._has_usm = "cl_intel_unified_shared_memory" in self._text(_DEVICE_EXTENSIONS).split()
        self.versions = {"opencl": f"{self._text(_DRIVER_VERSION)} ({'USM' if self._has_usm else 'SVM'})"}
        self._context = self._made("clCreateContext", None, c_uint(1), byref(device), None, None)
        self._queue = self._made("clCreateCommandQueue", self._context, device, c_uint64(0))

    def _text(self, which: int) -> str:
        text = ctypes.create_string_buffer(1 << 16)
        self._library.clGetDeviceInfo(self._device, which, c_size_t(len(text) - 1), text, None)
        return text.value.decode(errors="replace").strip()

    def _function(self, name: str, result: Any) -> Any:
        if name.endswith("INTEL"):
            look_up = self._function("clGetExtensionFunctionAddressForPlatform", c_void_p)
            address = look_up(self._platform, name.encode())
        else:
            address = ctypes.cast(getattr(self._library, name, 0), c_void_p).value
        if not address:
            raise Unavailable(f"this OpenCL has no {name}")
        return ctypes.CFUNCTYPE(result)(address)

    def _made(self, name: str, *arguments: Any) -> c_void_p:
        error = c_int()
        if not (made := self._function(name, c_void_p)(*arguments, byref(error))):
            raise Unavailable(f"{name} failed with error {error.value}")
        return c_void_p(made)

    def _allocate(self, kind: str, size: c_size_t) -> c_void_p:
        context = self._context
        if self._has_usm and kind == "pinned":
            return self._made("clHostMemAllocINTEL", context, None, size, c_uint(0))
        if self._has_usm:
            name = "clSharedMemAllocINTEL" if kind == "managed" else "clDeviceMemAllocINTEL"
            return self._made(name, context, self._device, None, size, c_uint(0))
        if kind == "pinned":
            buffer = self._made("clCreateBuffer", context, c_uint64(_ALLOC_HOST_PTR), size, None)
            whole = (c_uint64(_MAP_READ_WRITE), c_size_t(0), size)
            return self._made("clEnqueueMapBuffer", self._queue, buffer, 1, *whole, 0, None, None)
        flags = c_uint64(_READ_WRITE | _FINE_GRAIN_BUFFER * (kind == "managed"))
        if not (address := self._function("clSVMAlloc", c_void_p)(context, flags, size, c_uint(0))):
            raise Unavailable(f"{self.name} gives no {'fine' if kind == 'managed' else 'coarse'}-grained SVM")
        return c_void_p(address)

    def _copy(self, target: np.ndarray, source: np.ndarray) -> np.ndarray:
        name = "clEnqueueMemcpyINTEL" if self._has_usm else "clEnqueueSVMMemcpy"
        places = (c_void_p(target.ctypes.data), c_void_p(source.ctypes.data), c_size_t(source.nbytes))
        if source.nbytes and (error := self._function(name, c_int)(self._queue, 1, *places, 0, None, None)):
            raise Unavailable(f"{name} failed with error {error}")
        return target

    def place(self, values: np.ndarray, kind: str) -> Any:
        array = array_at(self._allocate(kind, c_size_t(max(values.nbytes, 1))).value or 0, values)
        if kind != "pinned":
            return self._copy(array, np.ascontiguousarray(values))
        array[:] = values
        self._pinned.add(array.ctypes.data)
        return array

    def fetch(self, array: Any) -> np.ndarray:
        return array if array.ctypes.data in self._pinned else self._copy(np.empty_like(array), array)


def _devices(library: ctypes.CDLL, kind: int) -> list[tuple[c_void_p, c_void_p]]:
    """With their platform: those of the first that has any."""
    platforms, devices, count = (c_void_p * _MOST)(), (c_void_p * _MOST)(), c_uint()
    library.clGetPlatformIDs(_MOST, platforms, byref(count))
    for platform in map(c_void_p, platforms[: count.value]):
        if not library.clGetDeviceIDs(platform, c_uint64(kind), _MOST, devices, byref(count)):
            return [(platform, c_void_p(device)) for device in devices[: count.value]]
    return []


def open_gpu(local_rank: int, is_named: bool) -> Gpu:
    """A CPU's memory says nothing of how MPI takes a GPU's, so such a device must be asked for."""
    library = load("OpenCL", "libOpenCL.so.1")
    found = _devices(library, _TYPE_GPU_OR_ACCELERATOR)
    if is_named and not found:
        found = _devices(library, _TYPE_ALL)
    if not found:
        raise (Unavailable if is_named else NotInstalled)(f"OpenCL has no {'device' if is_named else 'GPU'}")
    return _OpenCl(library, *found[local_rank % len(found)])
