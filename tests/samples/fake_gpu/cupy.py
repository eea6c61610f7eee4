"""A stand-in for the part of CuPy that the samples and the probe use, backed by NumPy.

It is strict where a real GPU is. Its arrays do not mix with NumPy's, and MPI may not be handed one that
has been written since the last synchronization. Unless FAKE_CUPY_AWARE_MPI is set, the address of device
memory is unreadable, so MPI crashes on it as a build without GPU support does.
"""

import ctypes
import mmap
import os
from types import SimpleNamespace

import numpy as np

__version__ = "0.fake"

_UNREADABLE = np.frombuffer(mmap.mmap(-1, 2**28), np.uint8)
ctypes.CDLL(None).mprotect(ctypes.c_void_p(_UNREADABLE.ctypes.data), ctypes.c_size_t(_UNREADABLE.size), 0)
_synchronizations = 0


class _Allocation:
    def __init__(self, managed=False):
        self.managed = managed
        self.written_at = None

    def write(self):
        self.written_at = _synchronizations


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, shape, dtype=float, memptr=None):
        self._values, self._allocation = np.empty(shape, dtype), memptr or _Allocation()

    @property
    def __cuda_array_interface__(self):
        if self._allocation.written_at == _synchronizations:
            raise RuntimeError("MPI was given a device buffer that a kernel may still be writing")
        readable = self._allocation.managed or os.environ.get("FAKE_CUPY_AWARE_MPI")
        address = self._values.ctypes.data
        if not readable:
            address = _UNREADABLE.ctypes.data + address % (_UNREADABLE.size // 2)
        described = self._values.__array_interface__
        return {key: described[key] for key in ("shape", "strides", "typestr")} | {
            "data": (address, False),
            "version": 3,
        }

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, out=None):
        if out is None:
            return _result(getattr(ufunc, method)(*map(_unwrap, inputs)))
        getattr(ufunc, method)(*map(_unwrap, inputs), out=out[0]._values)
        out[0]._allocation.write()
        return out[0]

    def __getitem__(self, index):
        if isinstance(index, ndarray):
            return _result(self._values[index._values])
        return _wrap(self._values[index], self._allocation)

    def __setitem__(self, index, value):
        self._values[index] = _unwrap(value)
        self._allocation.write()

    def __getattr__(self, name):
        if name in ("shape", "size", "nbytes", "dtype"):
            return getattr(self._values, name)
        if name in ("sum", "all"):
            return lambda: _result(getattr(self._values, name)())
        raise AttributeError(name)

    def __len__(self):
        return len(self._values)

    def __float__(self):
        return float(self.get())

    def __bool__(self):
        return bool(self.get())

    def view(self, dtype):
        return _wrap(self._values.view(dtype), self._allocation)

    def get(self):
        _synchronize()
        return self._values.copy()

    def set(self, values):
        self._values[...] = values
        self._allocation.write()


def _wrap(values, allocation):
    array = object.__new__(ndarray)
    array._values, array._allocation = np.asarray(values), allocation
    return array


def _result(values):
    allocation = _Allocation()
    allocation.write()
    return _wrap(values, allocation)


def _unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return value._values if isinstance(value, ndarray) else value


def _kernel(function):
    return lambda *arguments, **options: _result(function(*map(_unwrap, arguments), **options))


def _synchronize():
    global _synchronizations
    _synchronizations += 1


def _device_count():
    if os.environ.get("FAKE_CUPY_NO_GPU_ON_RANK") == os.environ.get("PMI_RANK", ""):
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return 2


def asarray(values):
    return values if isinstance(values, ndarray) else _result(np.array(values))


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


arange, zeros, sin, minimum, searchsorted = map(
    _kernel, (np.arange, np.zeros, np.sin, np.minimum, np.searchsorted)
)

cuda = SimpleNamespace(
    Device=lambda number=0: SimpleNamespace(id=number, use=lambda: None),
    get_current_stream=lambda: SimpleNamespace(synchronize=_synchronize),
    alloc=lambda size: _Allocation(),
    malloc_managed=lambda size: _Allocation(managed=True),
    alloc_pinned_memory=bytearray,
    runtime=SimpleNamespace(
        getDeviceCount=_device_count,
        getDeviceProperties=lambda number: {"name": b"Fake GPU"},
        deviceSynchronize=_synchronize,
    ),
)
