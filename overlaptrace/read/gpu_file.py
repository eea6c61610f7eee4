"""One process's GPU file: its sound records and texts. It mirrors interpose/gpu/format.h."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np

from overlaptrace.errors import TraceError
from overlaptrace.read.spool import SpoolKind, find_spool, read_bytes

MAGIC = b"OVLGPU\r\n"
VERSION = 2
NO_STREAM = 2**32 - 1
CALL_IN_MPI = 0x80
KERNEL_ON_CPU = 1
SOURCE_OPENCL = 1
NEXT_FIELD, NEXT_FRAME = "\x1f", "\x1e"
RECORD = np.dtype(
    [("kind", "u1"), ("flags", "u1"), ("small", "<u2")]
    + [(name, "<u4") for name in ("checksum", "correlation", "name", "device", "context", "stream", "other")]
    + [(name, "<i8") for name in ("start", "end", "first", "second")]
)
_TEXT_AT = 16


class Kind(IntEnum):
    UNWRITTEN = 0
    HEADER = 1
    TEXT = 2
    STARTED = 3
    PROBLEM = 4
    CLOCK = 5
    DROPPED = 6
    KERNEL = 7
    COPY = 8
    MEMSET = 9
    CALL = 10
    CALLER = 11
    SYNC = 12
    EVENT = 13
    RANGE_BEGIN = 14
    RANGE_END = 15
    MPI_ENDED = 16
    HOST_CALL = 17


@dataclass(frozen=True)
class GpuFile:
    records: np.ndarray
    texts: dict[int, str]
    damaged: int  # records that fail their checksum

    def of(self, *kinds: Kind) -> np.ndarray:
        return self.records[np.isin(self.records["kind"], kinds)]

    def by_source(self) -> dict[int, "GpuFile"]:
        """Each back end's records. In version 1 all are CUDA's, whose number is 0."""
        records = self.records[self.records["kind"] != Kind.TEXT]
        sources = np.unique(records["small"]).tolist()
        return {source: GpuFile(records[records["small"] == source], self.texts, 0) for source in sources}


def checksums(records: np.ndarray) -> np.ndarray:
    words = records.view("<u8").reshape(-1, RECORD.itemsize // 8)
    value = np.full(len(records), 0xCBF29CE484222325, np.uint64)
    for word in (words[:, 0] & np.uint64(0xFFFFFFFF), *words[:, 1:].T):
        value = (value ^ word) * np.uint64(0x9E3779B97F4A7C15)
        value ^= value >> np.uint64(32)
    return value.astype(np.uint32)


def _texts(parts: np.ndarray) -> dict[int, str]:
    """A text that lacks a part is left out."""
    bodies = parts.view(np.uint8).reshape(-1, RECORD.itemsize)[:, _TEXT_AT:]
    texts, begun = {}, dict[int, bytes]()
    fields = (parts[name].tolist() for name in ("name", "correlation", "small", "flags"))
    for body, number, offset, length, last in zip(bodies, *fields, strict=True):
        if len(before := begun.pop(number, b"")) == offset:
            text = before + body[:length].tobytes()
            if last:
                texts[number] = text.decode(errors="replace")
            else:
                begun[number] = text
    return texts


def read_gpu_file(path: Path, summary_path: Path) -> GpuFile:
    data = read_bytes(find_spool(path, summary_path, SpoolKind.GPU).stream)
    records = data[: len(data) - len(data) % RECORD.itemsize].view(RECORD)
    sound = checksums(records) == records["checksum"]
    if len(records) and sound[0] and records["kind"][0] == Kind.HEADER and records["name"][0] > VERSION:
        raise TraceError(
            f"{path} has format version {records['name'][0]}, newer than this overlaptrace can read; "
            "upgrade it"
        )
    records = records[sound]
    return GpuFile(records, _texts(records[records["kind"] == Kind.TEXT]), int((~sound).sum()))
