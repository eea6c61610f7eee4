"""Intel's GPUs, through Level Zero's loader."""

from __future__ import annotations

import ctypes
import weakref
from ctypes import byref, c_size_t, c_uint32, c_void_p
from typing import Any

import numpy as np

from ..channel import Unavailable
from .runtime import NotInstalled, array_at, load

GPU_ONLY, SYNCHRONOUS = 1, 1
# Of ze_structure_type_t.
DEVICE_PROPERTIES, CONTEXT_DESC, COMMAND_QUEUE_DESC = 0x3, 0xD, 0xE
DEVICE_MEM_ALLOC_DESC, HOST_MEM_ALLOC_DESC = 0x15, 0x16
# In ze_device_properties_t, which ends with it.
NAME_OFFSET, NAME_BYTES = 112, 256
MOST_HANDLES = 64


def structure(kind: int, *fields: int) -> Any:
    """One of Level Zero's, with its 32-bit fields after `pNext`, and zeros enough for any."""
    return (c_uint32 * 128)(kind, 0, 0, 0, *fields)


class LevelZero:
    """Copies go through a synchronous list of the first group of engines, which is for compute and copies."""

    def __init__(self, loader: ctypes.CDLL, driver: c_void_p, device: c_void_p) -> None:
        self.loader, self.device = loader, device
        properties, version = structure(DEVICE_PROPERTIES), c_uint32()
        self.call("zeDeviceGetProperties", device, properties)
        self.name = bytes(properties)[NAME_OFFSET:][:NAME_BYTES].partition(b"\0")[0].decode(errors="replace")
        self.call("zeDriverGetApiVersion", driver, byref(version))
        self.versions = {"level-zero": f"{version.value >> 16}.{version.value & 0xFFFF}"}
        self.context = self.create("zeContextCreate", driver, structure(CONTEXT_DESC))
        description = structure(COMMAND_QUEUE_DESC, 0, 0, 0, SYNCHRONOUS)
        self._list = self.create("zeCommandListCreateImmediate", self.context, device, description)

    def call(self, function: str, *arguments: Any) -> None:
        if error := getattr(self.loader, function)(*arguments):
            raise Unavailable(f"{function} failed with {error:#x}")

    def create(self, function: str, *arguments: Any) -> c_void_p:
        made = c_void_p()
        self.call(function, *arguments, byref(made))
        return made

    def _copy(self, target: np.ndarray, source: np.ndarray) -> np.ndarray:
        ends = (c_void_p(array.ctypes.data) for array in (target, source))
        if source.nbytes:
            self.call(
                "zeCommandListAppendMemoryCopy", self._list, *ends, c_size_t(source.nbytes), None, 0, None
            )
        return target

    def place(self, values: np.ndarray, kind: str) -> Any:
        on_host, on_device = structure(HOST_MEM_ALLOC_DESC), structure(DEVICE_MEM_ALLOC_DESC)
        size = c_size_t(max(values.nbytes, 1)), c_size_t(64)
        if kind == "pinned":
            memory = self.create("zeMemAllocHost", self.context, on_host, *size)
        elif kind == "managed":
            memory = self.create("zeMemAllocShared", self.context, on_device, on_host, *size, self.device)
        else:
            memory = self.create("zeMemAllocDevice", self.context, on_device, *size, self.device)
        array = array_at(memory.value or 0, values)
        weakref.finalize(array, self.loader.zeMemFree, self.context, memory).atexit = False
        return self._copy(array, np.ascontiguousarray(values))

    def fetch(self, array: Any) -> np.ndarray:
        return self._copy(np.empty(array.shape, array.dtype), array)


def _handles(get: Any, *owner: c_void_p) -> list[c_void_p]:
    count, handles = c_uint32(MOST_HANDLES), (c_void_p * MOST_HANDLES)()
    return [] if get(*owner, byref(count), handles) else [c_void_p(one) for one in handles[: count.value]]


def devices_of(loader: ctypes.CDLL) -> list[tuple[c_void_p, c_void_p]]:
    """Each GPU's driver and handle."""
    drivers = [] if loader.zeInit(GPU_ONLY) else _handles(loader.zeDriverGet)
    return [(driver, device) for driver in drivers for device in _handles(loader.zeDeviceGet, driver)]


def open_gpu(local_rank: int, is_named: bool) -> LevelZero:
    loader = load("Level Zero", "libze_loader.so.1")
    if not (devices := devices_of(loader)):
        # Distributions install the loader with MPI, on hosts that have no such GPU.
        raise (Unavailable if is_named else NotInstalled)("Level Zero has no usable GPU")
    return LevelZero(loader, *devices[local_rank % len(devices)])
