"""Puts a stream of records together from its head, summary and parts. It mirrors interpose/trace/spool.h."""

import contextlib
import os
import struct
from dataclasses import dataclass, field
from enum import IntEnum
from io import FileIO
from pathlib import Path

import numpy as np

from overlaptrace.errors import TraceError

_MAGIC = b"OVLSUMRY"
_HEADER, _SECTION = struct.Struct("<8sqqq"), struct.Struct("<IIQQ")
# A running job may drop a part between the reading of its summary and the opening of that part.
_TRIES = 50


class SpoolKind(IntEnum):
    CALLS = 0
    THREADS = 1
    GPU = 2


@dataclass(frozen=True)
class Summary:
    """What a process kept of the records that it dropped. Its times count from `began_ns`."""

    from_ns: int = 0
    to_ns: int = 0
    began_ns: int = 0  # on its host's clock
    # (kind, thread) -> the offset at which the stream resumes, and the records that stand for those before
    sections: dict[tuple[int, int], tuple[int, bytes]] = field(default_factory=dict)


@dataclass(frozen=True)
class Spool:
    data: np.ndarray  # bytes: the head, the summary's records, and the parts
    head_bytes: int
    resumes_at: int  # the offset in the stream of the first part
    length: int  # of the stream, dropped parts included
    summary: Summary

    @property
    def kept_bytes(self) -> int:
        return len(self.data) - self.head_bytes - (self.length - self.resumes_at)


def read_summary(path: Path) -> Summary:
    try:
        raw = path.read_bytes()
    except FileNotFoundError:
        return Summary()
    except OSError as error:
        raise TraceError(f"{path} cannot be read: {error.strerror}") from error
    try:
        magic, from_ns, to_ns, began_ns = _HEADER.unpack_from(raw)
        sections, at = {}, _HEADER.size
        while at < len(raw):
            kind, thread, resumes_at, length = _SECTION.unpack_from(raw, at)
            at += _SECTION.size + length
            sections[kind, thread] = resumes_at, raw[at - length : at]
        if magic == _MAGIC and at == len(raw) and 0 <= from_ns <= to_ns < 2**60 and 0 <= began_ns < 2**60:
            return Summary(from_ns, to_ns, began_ns, sections)
    except struct.error:
        pass
    raise TraceError(f"{path} is damaged; move it away to read the start of that rank's run")


def _open_parts(path: Path, offset: int, files: contextlib.ExitStack) -> list[tuple[FileIO, int]]:
    """Each part is named by its offset, which is where the one before it ends."""
    parts = []
    with contextlib.suppress(FileNotFoundError):
        while size := os.fstat((file := files.enter_context(FileIO(f"{path}.{offset}"))).fileno()).st_size:
            parts.append((file, size))
            offset += size
    return parts


def read_spool(path: Path, summary_path: Path, kind: SpoolKind, thread: int = 0) -> Spool:
    head = np.fromfile(path, np.uint8)
    with contextlib.ExitStack() as files:
        summary = read_summary(summary_path)
        for _ in range(_TRIES):
            resumes_at, kept = summary.sections.get((kind, thread), (len(head), b""))
            parts = _open_parts(path, resumes_at, files)
            if parts or (newer := read_summary(summary_path)) == summary:
                break
            summary = newer
        pieces = [np.frombuffer(file.read(size), np.uint8) for file, size in parts]
    data = np.concatenate([head, np.frombuffer(kept, np.uint8), *pieces]) if pieces or kept else head
    return Spool(data, len(head), resumes_at, resumes_at + sum(map(len, pieces)), summary)
