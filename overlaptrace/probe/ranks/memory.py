"""Buffers in each kind of memory. CuPy provides all but ordinary host memory."""

from __future__ import annotations

import functools
import importlib
import os
from typing import Any

import numpy as np

from .channel import Unavailable

_LOCAL_RANK_VARIABLES = (
    "MPI_LOCALRANKID",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "PALS_LOCAL_RANKID",
    "SLURM_LOCALID",
)


@functools.cache
def gpu() -> Any:
    """The cupy module, with one of the host's GPUs chosen for this rank."""
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        reason = "is not installed" if error.name == "cupy" else f"does not load: {error}"
        raise Unavailable(f"CuPy {reason}") from error
    local_rank = next((int(os.environ[name]) for name in _LOCAL_RANK_VARIABLES if name in os.environ), 0)
    try:
        cupy.cuda.Device(local_rank % max(cupy.cuda.runtime.getDeviceCount(), 1)).use()
        cupy.cuda.runtime.deviceSynchronize()
    except RuntimeError as error:
        raise Unavailable(f"no usable GPU: {error}") from error
    return cupy


def place(values: np.ndarray, kind: str) -> Any:
    """A copy of a flat array in this kind of memory, ready for MPI to read."""
    if kind == "host":
        return values.copy()
    cupy = gpu()
    if kind == "pinned":
        pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(values.nbytes), values.dtype, values.size)
        pinned[:] = values
        return pinned
    allocate = cupy.cuda.malloc_managed if kind == "managed" else cupy.cuda.alloc
    array = cupy.ndarray(values.shape, values.dtype, allocate(values.nbytes))
    array.set(values)
    cupy.cuda.runtime.deviceSynchronize()
    return array


def fetch(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()


def describe(kind: str) -> dict[str, str]:
    """Show that this kind of memory works without MPI, and say what provides it."""
    values = np.arange(8.0)
    if not np.array_equal(fetch(place(values, kind)), values):
        raise Unavailable(f"{kind} memory does not keep its contents")
    cupy = gpu()
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"]
    return {"cupy": cupy.__version__, "gpu": name.decode(errors="replace")}
