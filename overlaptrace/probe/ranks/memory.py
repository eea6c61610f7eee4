"""Buffers in each kind of memory. A GPU runtime provides all but ordinary host memory."""

from __future__ import annotations

import functools
import importlib
import os
from typing import Any

import numpy as np

from . import catalog
from .channel import Unavailable
from .gpus.runtime import Gpu, NotInstalled

_LOCAL_RANK_VARIABLES = (
    "MPI_LOCALRANKID",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "PALS_LOCAL_RANKID",
    "SLURM_LOCALID",
)


@functools.cache
def gpu() -> Gpu:
    """A GPU for this rank: of the vendor that was asked for, else of the first that has one."""
    local_rank = next((int(os.environ[name]) for name in _LOCAL_RANK_VARIABLES if name in os.environ), 0)
    named, reasons = os.environ.get(catalog.GPU_VARIABLE), []
    for vendor in [named] if named else catalog.GPU_VENDORS:
        module = importlib.import_module(f".gpus.{vendor.replace('-', '_')}", __package__)
        try:
            return module.open_gpu(local_rank, bool(named))
        except Unavailable as reason:
            reasons.append(reason)
    telling = [reason for reason in reasons if not isinstance(reason, NotInstalled)]
    raise Unavailable("; ".join(map(str, telling or reasons)))


def place(values: np.ndarray, kind: str) -> Any:
    """A copy of a flat array in this kind of memory, ready for MPI to read."""
    return values.copy() if kind == "host" else gpu().place(values, kind)


def fetch(array: Any, kind: str) -> np.ndarray:
    return array if kind == "host" else gpu().fetch(array)


def describe(kind: str) -> dict[str, Any]:
    """Show that this kind of memory works without MPI, and say what provides it."""
    values = np.arange(8.0)
    if not np.array_equal(fetch(place(values, kind), kind), values):
        raise Unavailable(f"{kind} memory does not keep its contents")
    return {"versions": gpu().versions, "gpu": gpu().name}
