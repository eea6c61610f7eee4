"""A stand-in for the part of CuPy that samples/halo_cupy.py uses, on the stand-in for CUDA."""

import ctypes
from ctypes import byref, c_float, c_size_t, c_void_p
from types import SimpleNamespace

import numpy as np

_cuda = ctypes.CDLL("libcuda.so.1")
_current = []


def _allocate(function, size):
    address = c_void_p()
    function(byref(address), c_size_t(size))
    return (ctypes.c_char * size).from_address(address.value)


class ndarray:
    def __init__(self, values):
        self._values, self.size, self.nbytes = values, values.size, values.nbytes
        self.data = SimpleNamespace(ptr=values.ctypes.data)

    def get(self):
        _cuda.cudaDeviceSynchronize()
        return self._values.copy()


def zeros(shape, dtype=float):
    memory = _allocate(_cuda.cudaMalloc, int(np.prod(shape)) * np.dtype(dtype).itemsize)
    return ndarray(np.frombuffer(memory, dtype).reshape(shape))


class RawKernel:
    def __init__(self, code, name):
        assert f"void {name}(" in code
        self._name = c_void_p(_name(name))

    def __call__(self, grid, block, arguments):
        values = [np.array(np.uint64(a.data.ptr) if isinstance(a, ndarray) else a) for a in arguments]
        pointers = (c_void_p * len(values))(*(value.ctypes.data for value in values))
        _cuda.double_launch(self._name, pointers, c_void_p(_current[-1].ptr))


def _name(text):
    """CUPTI hands a kernel's name over long after the launch, so it is never freed."""
    duplicate = ctypes.CDLL(None).strdup
    duplicate.restype = c_void_p
    return duplicate(text.encode())


class Stream:
    def __init__(self, non_blocking):
        handle = c_void_p()
        _cuda.cudaStreamCreateWithFlags(byref(handle), non_blocking)
        self.ptr = handle.value

    def __enter__(self):
        _current.append(self)

    def __exit__(self, *_):
        _current.pop()

    def synchronize(self):
        _cuda.cudaStreamSynchronize(c_void_p(self.ptr))


class Event:
    def __init__(self):
        self.handle = c_void_p()
        _cuda.cudaEventCreate(byref(self.handle))

    def record(self):
        _cuda.cudaEventRecord(self.handle, c_void_p(_current[-1].ptr))

    def synchronize(self):
        _cuda.cudaEventSynchronize(self.handle)


def _elapsed_time(first, second):
    milliseconds = c_float()
    _cuda.cudaEventElapsedTime(byref(milliseconds), first.handle, second.handle)
    return milliseconds.value


def _memcpy_async(target, source, size, kind, stream):
    _cuda.cudaMemcpyAsync(c_void_p(target), c_void_p(source), c_size_t(size), kind, c_void_p(stream))


cuda = SimpleNamespace(
    Device=lambda number: SimpleNamespace(use=lambda: _cuda.cudaSetDevice(number)),
    Stream=Stream,
    Event=Event,
    get_elapsed_time=_elapsed_time,
    alloc_pinned_memory=lambda size: _allocate(_cuda.cudaMallocHost, size),
    runtime=SimpleNamespace(
        getDeviceCount=lambda: 1,
        deviceSynchronize=_cuda.cudaDeviceSynchronize,
        memcpyAsync=_memcpy_async,
        memcpyHostToDevice=1,
        memcpyDeviceToHost=2,
    ),
)
