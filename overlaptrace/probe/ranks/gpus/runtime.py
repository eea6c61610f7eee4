"""What the probe needs of a GPU runtime."""

from __future__ import annotations

import ctypes
from typing import Any, Protocol

import numpy as np

from ..channel import Unavailable


class NotInstalled(Unavailable):
    """The host has no such runtime, which is worth saying only if it has none at all."""


class Gpu(Protocol):
    name: str
    versions: dict[str, str]

    def place(self, values: np.ndarray, kind: str) -> Any:
        """A copy of a flat array in pinned, device or managed memory, with the copying finished."""

    def fetch(self, array: Any) -> np.ndarray:
        """What `place` gave, in host memory."""


def load(title: str, *names: str) -> ctypes.CDLL:
    for name in names:
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    raise NotInstalled(f"{title} is not installed")


def array_at(address: int, like: np.ndarray) -> np.ndarray:
    """Tells mpi4py a buffer's address, length and type. Nothing but the runtime and MPI may read it."""
    return np.frombuffer(memoryview((ctypes.c_char * like.nbytes).from_address(address)), like.dtype)
