"""NVIDIA's GPUs, through CuPy."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from ..channel import Unavailable
from .runtime import Gpu, NotInstalled


class _Cuda:
    def __init__(self, cupy: Any) -> None:
        self._cupy, self.versions = cupy, {"cupy": cupy.__version__}
        name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"]
        self.name = name.decode(errors="replace")

    def place(self, values: np.ndarray, kind: str) -> Any:
        cuda = self._cupy.cuda
        if kind == "pinned":
            pinned = np.frombuffer(cuda.alloc_pinned_memory(values.nbytes), values.dtype, values.size)
            pinned[:] = values
            return pinned
        allocate = cuda.malloc_managed if kind == "managed" else cuda.alloc
        array = self._cupy.ndarray(values.shape, values.dtype, allocate(values.nbytes))
        array.set(values)
        cuda.runtime.deviceSynchronize()
        return array

    def fetch(self, array: Any) -> np.ndarray:
        return array if isinstance(array, np.ndarray) else array.get()


def open_gpu(local_rank: int, is_named: bool) -> Gpu:
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        if error.name == "cupy":
            raise NotInstalled("CuPy is not installed") from error
        raise Unavailable(f"CuPy does not load: {error}") from error
    try:
        cupy.cuda.Device(local_rank % max(cupy.cuda.runtime.getDeviceCount(), 1)).use()
        cupy.cuda.runtime.deviceSynchronize()
        return _Cuda(cupy)
    except RuntimeError as error:
        raise Unavailable(f"no usable GPU: {error}") from error
