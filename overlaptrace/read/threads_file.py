"""A process's threads file. It mirrors interpose/threads/file.h."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np

from overlaptrace.arrays import first_true
from overlaptrace.errors import TraceError
from overlaptrace.read.format import LONGEST_RUN_NS
from overlaptrace.read.spool import SpoolKind, find_spool, read_bytes

VERSION = 1
RECORD = np.dtype(
    [("kind", "u1"), ("flags", "u1"), ("slot", "<u2"), ("tid", "<u4"), ("time", "<i8"), ("values", "<i8", 3)]
)


class Kind(IntEnum):
    HEADER = 1
    SPAN = 2
    SAMPLE = 3
    UNSAMPLED = 4
    LOOK = 5
    MODULE = 6
    TEXT = 7
    END = 8


@dataclass(frozen=True)
class ThreadsFile:
    records: np.ndarray  # all before the first that cannot be right
    modules: list[tuple[str, str]]  # path and build identifier; the first stands for no module
    sampled: bool
    whole: bool

    def of(self, kind: Kind) -> np.ndarray:
        return self.records[self.records["kind"] == int(kind)]


def _first_bad(records: np.ndarray) -> int:
    kind, values = records["kind"], records["values"]
    most = np.zeros((256, 3), np.int64)
    most[[Kind.SPAN, Kind.UNSAMPLED]] = LONGEST_RUN_NS
    most[Kind.SAMPLE] = 2**16, 2**62, LONGEST_RUN_NS
    most[Kind.LOOK] = 2**60, 3, 0
    most[Kind.MODULE] = 2**16, 2**16, 0
    wrong = (kind < int(Kind.HEADER)) | (kind > int(Kind.END))
    astray = ((values < 0) | (values > most[kind])).any(axis=1) | (records["time"] >> 60 != 0)
    wrong |= astray & (kind != int(Kind.HEADER)) & (kind != int(Kind.TEXT))
    wrong |= (kind == int(Kind.SAMPLE)) & (values[:, 0] > np.cumsum(kind == int(Kind.MODULE)))
    return first_true(wrong)


def _modules(records: np.ndarray) -> list[tuple[str, str]]:
    bodies, modules = records.view(np.uint8).reshape(-1, RECORD.itemsize)[:, 1:], [("", "")]
    for row in np.flatnonzero(records["kind"] == int(Kind.MODULE)).tolist():
        length = int(records["values"][row, 1])
        text = bodies[row + 1 : row + 2 + length // bodies.shape[1]].tobytes()[:length]
        path, _, build_id = text.decode(errors="replace").partition("\0")
        modules.append((path, build_id))
    return modules


def read_threads_file(path: Path, summary_path: Path) -> ThreadsFile:
    data = read_bytes(find_spool(path, summary_path, SpoolKind.THREADS).stream)
    records = data[: len(data) - len(data) % RECORD.itemsize].view(RECORD)
    if not len(records) or records["kind"][0] != Kind.HEADER:
        return ThreadsFile(records[:0], [("", "")], False, False)
    if (version := records["slot"][0]) > VERSION:
        raise TraceError(
            f"{path} has format version {version}, newer than this overlaptrace can read; upgrade it"
        )
    good = records[: _first_bad(records)]
    whole = len(good) == len(records) and good["kind"][-1] == Kind.END
    return ThreadsFile(good, _modules(good), bool(records["flags"][0]), bool(whole))
