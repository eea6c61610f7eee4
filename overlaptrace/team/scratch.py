"""Keeps a block's arrays in mapped files, so that a process can work through more ranks than fit in memory.

The kernel reads back only the pages that are used, and writes to the disk only what it has no room to cache.
"""

import contextlib
import dataclasses
import mmap
import os
import tempfile
import weakref
from typing import IO, Any

import numpy as np
import pandas as pd

from overlaptrace.errors import OverlaptraceError

# Each file holds a descriptor open, so files are few and large. They are sparse.
FILE_BYTES = 256 << 20
SMALLEST_PARKED_BYTES = 32 << 10


@contextlib.contextmanager
def using_scratch() -> Any:
    try:
        yield
    except OSError as error:
        raise OverlaptraceError(
            f"cannot use scratch files in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a local disk with room, or spread the report over more nodes."
        ) from error


def write_at(descriptor: int, data: memoryview, offset: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, offset)
        data, offset = data[written:], offset + written


def _is_parked(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(getattr(array, "obj", array), mmap.mmap)


def _is_worth_parking(array: np.ndarray) -> bool:
    is_large = array.nbytes >= SMALLEST_PARKED_BYTES and all(array.strides)  # not one value, broadcast
    return is_large and array.dtype.kind in "biuf" and not _is_parked(array)


def _give_back(mapping: mmap.mmap, offset: int, length: int) -> None:
    with contextlib.suppress(OSError):  # not every file system makes holes
        mapping.madvise(mmap.MADV_REMOVE, offset, length)


class Scratch:
    """The files have no names, so they go when the process does, however it ends."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._mappings: list[mmap.mmap] = []
        self._used = 0
        self._holders: list[weakref.ref] = []  # the dataclasses whose arrays are here

    def close(self) -> None:
        """What was parked stays readable."""
        if self._file:
            self._file.close()

    def unload(self) -> None:
        """Takes out of memory the pages that were read, and the cached properties worked out from them."""
        for holder in filter(None, (reference() for reference in self._holders)):
            for name in vars(holder).keys() - holder.__dataclass_fields__.keys():
                del vars(holder)[name]
        for mapping in self._mappings:
            mapping.madvise(mmap.MADV_DONTNEED)

    def _store(self, array: np.ndarray) -> np.ndarray:
        bits = array.view(f"u{array.itemsize}")
        if bits.flat[0] == bits.flat[-1] and (bits == bits.flat[0]).all():
            return np.broadcast_to(array.flat[0], array.shape)
        length = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
        with using_scratch():
            if not self._file or self._used + length > len(self._mappings[-1]):
                self.close()
                self._file, self._used = tempfile.TemporaryFile(buffering=0), 0  # noqa: SIM115
                self._file.truncate(max(length, FILE_BYTES))
                self._mappings.append(mmap.mmap(self._file.fileno(), 0))
            # A write reports a full disk, where a store through the mapping would raise SIGBUS.
            write_at(self._file.fileno(), np.ascontiguousarray(array).data.cast("B"), self._used)
        stored = np.frombuffer(self._mappings[-1], array.dtype, array.size, self._used)
        stored.flags.writeable = False
        weakref.finalize(stored, _give_back, self._mappings[-1], self._used, length).atexit = False
        self._used += length
        return stored.reshape(array.shape)

    def park(self, value: Any) -> Any:
        """A copy of any nest of arrays, tables, dataclasses, tuples and dictionaries."""
        stored: dict[int, tuple[np.ndarray, np.ndarray]] = {}

        def parked(item: Any) -> Any:
            if isinstance(item, np.ndarray):
                if not _is_worth_parking(item):
                    return item
                if id(item) not in stored:
                    stored[id(item)] = item, self._store(item)  # the original keeps its id in use
                return stored[id(item)][1]
            if isinstance(item, pd.DataFrame) and len(item) * 8 >= SMALLEST_PARKED_BYTES:
                return pd.DataFrame({name: parked(item[name]) for name in item}, item.index, copy=False)
            if isinstance(item, pd.Series) and item.dtype.kind in "biuf":
                return pd.Series(parked(item.to_numpy()), item.index, copy=False)
            if isinstance(item, dict):
                return {name: parked(member) for name, member in item.items()}
            if type(item) is tuple:
                return tuple(map(parked, item))
            if dataclasses.is_dataclass(item) and not isinstance(item, type):
                fields = {field.name: parked(getattr(item, field.name)) for field in dataclasses.fields(item)}
                holder = dataclasses.replace(item, **fields)
                self._holders.append(weakref.ref(holder))
                return holder
            return item

        try:
            return parked(value)
        finally:
            stored.clear()  # `parked` refers to itself, so the originals would outlive this call
