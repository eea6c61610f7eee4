"""Puts a stream of records together from its head, summary and parts. It mirrors the recorder's spool.h."""

import contextlib
import os
import struct
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from overlaptrace.errors import TraceError

_MAGIC = b"OVLSUMRY"
_HEADER, _SECTION = struct.Struct("<8sqqq"), struct.Struct("<IIQQ")
# A running job may drop a part between the reading of its summary and the opening of that part.
_TRIES = 50
# It may also drop one before that is read again. Small parts go soon, so they are copied at once.
_LARGEST_COPIED_PART_BYTES = 4 << 20


class SpoolKind(IntEnum):
    CALLS = 0
    THREADS = 1
    GPU = 2


class Segment(NamedTuple):
    """Some bytes of a file."""

    path: str
    offset: int
    size: int
    copy: bytes | None = None  # of a file that a running job may change

    def read_into(self, target: memoryview, start: int) -> None:
        if self.copy is not None:
            target[:] = self.copy[start : start + len(target)]
            return
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            while target and (count := os.preadv(descriptor, [target], self.offset + start)):
                target, start = target[count:], start + count
        finally:
            os.close(descriptor)
        if target:
            raise OSError(0, "it has become shorter", self.path)


Stream = tuple[Segment, ...]


def read_into(stream: Stream, target: memoryview, start: int) -> None:
    for segment in stream:
        if (count := min(segment.size - start, len(target))) > 0:
            segment.read_into(target[:count], start)
            target = target[count:]
        start = max(start - segment.size, 0)


def read_bytes(stream: Stream, start: int = 0, end: int = 2**62) -> np.ndarray:
    data = np.empty(max(min(sum(segment.size for segment in stream), end) - start, 0), np.uint8)
    read_into(stream, data.data, start)
    return data


@dataclass(frozen=True)
class Summary:
    """What a process kept of the records that it dropped. Its times count from `began_ns`."""

    from_ns: int = 0
    to_ns: int = 0
    began_ns: int = 0  # on its host's clock
    # (kind, thread) -> the offset at which the stream resumes, and the records that stand for those before
    sections: dict[tuple[int, int], tuple[int, Segment]] = field(default_factory=dict)


@dataclass(frozen=True)
class Spool:
    stream: Stream  # the head, the summary's records, and the parts
    head_bytes: int
    kept_bytes: int  # in the summary
    resumes_at: int  # the offset of the first part among all that was written
    length: int  # of all that was written, dropped parts included
    summary: Summary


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
            sections[kind, thread] = (
                resumes_at,
                Segment(str(path), at - length, length, raw[at - length : at]),
            )
        if magic == _MAGIC and at == len(raw) and 0 <= from_ns <= to_ns < 2**60 and 0 <= began_ns < 2**60:
            return Summary(from_ns, to_ns, began_ns, sections)
    except struct.error:
        pass
    raise TraceError(f"{path} is damaged; move it away to read the start of that rank's run")


def _parts(path: Path, offset: int) -> list[Segment]:
    """Each part is named by its offset, which is where the one before it ends."""
    parts = []
    with contextlib.suppress(FileNotFoundError):
        while size := (part := Path(f"{path}.{offset}")).stat().st_size:
            copy = part.read_bytes()[:size] if size <= _LARGEST_COPIED_PART_BYTES else None
            parts.append(Segment(str(part), 0, size if copy is None else len(copy), copy))
            offset += size
    return parts


def find_spool(path: Path, summary_path: Path, kind: SpoolKind, thread: int = 0) -> Spool:
    head, summary = Segment(str(path), 0, path.stat().st_size), read_summary(summary_path)
    for _ in range(_TRIES):
        resumes_at, kept = summary.sections.get((kind, thread), (head.size, Segment("", 0, 0)))
        parts = _parts(path, resumes_at)
        if parts or (newer := read_summary(summary_path)) == summary:
            break
        summary = newer
    stream = tuple(segment for segment in (head, kept, *parts) if segment.size)
    return Spool(stream, head.size, kept.size, resumes_at, resumes_at + sum(p.size for p in parts), summary)
