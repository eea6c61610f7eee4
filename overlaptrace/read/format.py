"""The trace file's layout. It mirrors interpose/trace/format.h."""

import struct
from enum import IntEnum

import numpy as np

MAGIC = b"OVLTRACE"
VERSION = 5
HEADER = struct.Struct("<8sIIQQQQdiiiBBBxI68s108xI")
HEADER_STARTED = struct.Struct("<144xQQ")
WINDOW = struct.Struct("<Q?23x")
RECORD_BYTES = 32
HEADER_SLOTS = HEADER.size // RECORD_BYTES
SATURATED = 2**32 - 1
LONGEST_RUN_NS = 120 * 86400 * 10**9


class Kind(IntEnum):
    UNWRITTEN = 0
    CALL = 1
    FAILED_CALL = 2
    EMPTY_POLL = 3
    FOLD = 4
    OPERATION = 5
    DETAIL = 6
    COMPLETION = 7
    SLOW = 8
    LANDING = 9
    ANCHOR = 10
    DEFINITION = 11
    TEXT = 12
    PROBED_BY = 13
    REGION = 14
    PAUSE = 15
    SKIPPED = 16
    PING = 17
    LINK = 18
    RECOUNT = 19
    COUNT = 20
    TOTAL = 21
    GRAIN = 22
    READY = 23
    WIRE = 24
    HOLD = 25
    ROUND = 26


class Op(IntEnum):
    NONE = 0
    SEND = 1
    RECEIVE = 2
    COLLECTIVE = 3
    PROBE = 4
    PUT = 5
    GET = 6
    IO = 7
    OTHER = 8
    PARTITIONED_SEND = 9
    PARTITIONED_RECEIVE = 10
    SYNC = 11
    AWAITS = 15


class Definition(IntEnum):
    SITE = 1
    COMMUNICATOR = 2
    FACT = 3
    NAME = 4
    SOURCE = 5


class ThreadRole(IntEnum):
    OTHER = 0
    MAIN = 1
    RECORDER = 2


class Origin(IntEnum):
    UNSEEN = 0
    WORLD = 1
    SELF = 2
    DERIVED = 3
    COPY = 4


STOP_REASONS = {
    1: "it reached --max-size",
    2: "its file could not be written",
    3: "memory ran out",
    4: "too many user-level threads were inside MPI at once",
}
MEMORY_SHIFT = 4
OUTLIVES_CALL = 0x80
HAS_STATUS = 0x80
PEER_IS_SELF = -2
LIST_ENTRIES = 8
FRAME_SOURCE_SHIFT = 48
COMMUNICATOR = struct.Struct("<IIIII4xQ")

# The last 16 bytes mean different things by kind, so their fields overlap.
_FIELDS = {
    "kind": ("u1", 0),
    "flags": ("u1", 1),
    "head": ("<u2", 0),  # kind and flags together
    "small": ("<u2", 2),
    "medium": ("<u4", 4),
    "large": ("<i8", 8),
    "peer": ("<i4", 16),
    "tag": ("<i4", 20),
    "bytes": ("<u4", 24),
    "comm": ("<u4", 28),
    "awaits": (("<u2", LIST_ENTRIES), 16),
    "list": ("V16", 16),  # `awaits` as one value, which is far quicker to pick out
    "count": ("<u4", 16),
    "busy": ("<u4", 20),
    "longest": ("<u4", 24),
    "spin": ("<u4", 28),
    "first": ("<i8", 16),
    "second": ("<i8", 24),
}
RECORD = np.dtype(
    {
        "names": list(_FIELDS),
        "formats": [layout for layout, _ in _FIELDS.values()],
        "offsets": [offset for _, offset in _FIELDS.values()],
        "itemsize": RECORD_BYTES,
    }
)


def header_checksum(header: bytes) -> int:
    value = 0x811C9DC5
    for byte in header[: HEADER.size - 4]:
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return value
