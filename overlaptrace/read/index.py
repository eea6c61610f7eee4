"""The index of one thread's records, up to the first that cannot be right. index.c makes the pass."""

import struct
from dataclasses import dataclass, field, replace

import numpy as np

from overlaptrace import native
from overlaptrace.arrays import first_true
from overlaptrace.arrays.columns import Columns, concatenate
from overlaptrace.read import format as fmt
from overlaptrace.read.definitions import Definitions, read_definitions
from overlaptrace.read.files import Header
from overlaptrace.read.format import Definition, Kind
from overlaptrace.read.spool import Segment, SpoolKind, Stream, Summary, find_spool, read_bytes
from overlaptrace.record.folder import window_name
from overlaptrace.trace import NONE

CHUNK_RECORDS = 1 << 16
_NOTHING_DROPPED = (2**62,) * 3


@dataclass(frozen=True)
class Source:
    """Where a thread's records are. A row is a position among them."""

    stream: Stream = ()  # with the header
    # The first slot that was dropped, the slot at which the records resume, and the row of that one.
    dropped: tuple[int, int, int] = _NOTHING_DROPPED
    written_bytes: int = 0
    summary: Summary = field(default_factory=Summary)
    latest: str = ""  # "mapped" or "copied", if the file of its latest records is there

    @property
    def size(self) -> int:
        return max(sum(segment.size for segment in self.stream) - fmt.HEADER.size, 0)

    def records(self, first: int, end: int) -> np.ndarray:
        return read_bytes(self.stream, *(fmt.HEADER.size + row * fmt.RECORD_BYTES for row in (first, end)))


@dataclass(frozen=True)
class ThreadIndex:
    header: Header
    source: Source
    rows: int  # that are sound
    operations: int
    blocks: Columns  # row, tick and operation: the first of each
    links: Columns  # row, and the thread and slot of the far operation that it names
    # The records that are not about one call; MPI_Init and its like; a helper thread's ends of long calls.
    picks: np.ndarray
    definitions: Definitions
    latest_tick: int  # of its calls
    ends_open: bool
    problem: str = ""

    def rows_of_slots(self, slots: np.ndarray) -> np.ndarray:
        """NONE for a record that is not there."""
        gone, resumes, resumed_row = self.source.dropped
        rows = np.where(slots >= resumes, slots - resumes + resumed_row, slots - fmt.HEADER_SLOTS)
        return np.where((rows >= 0) & (rows < self.rows) & ((slots < gone) | (slots >= resumes)), rows, NONE)


def _latest_records(header: Header) -> tuple[int, str, Segment]:
    """The offset among all that was written at which they begin, and how their file was made."""
    path = header.path.with_name(window_name(header.run, header.process, header.thread))
    try:
        raw = path.read_bytes()
        first_slot, is_copy = fmt.WINDOW.unpack_from(raw)
    except (OSError, struct.error):
        return 0, "", Segment("", 0, 0, b"")
    kinds = np.frombuffer(raw, np.uint8)[fmt.WINDOW.size : len(raw) - fmt.RECORD_BYTES + 1 : fmt.RECORD_BYTES]
    size = first_true(kinds == 0) * fmt.RECORD_BYTES
    records = Segment(str(path), fmt.WINDOW.size, size, raw[fmt.WINDOW.size :][:size])
    return first_slot * fmt.RECORD_BYTES, "copied" if is_copy else "mapped", records


def _find_source(header: Header) -> Source:
    """The latest records come first. If a running thread starts their file anew, the spool has them."""
    offset, how, latest = _latest_records(header)
    spool = find_spool(header.path, header.summary_path, SpoolKind.CALLS, header.thread)
    stream, shared, copy = spool.stream, spool.length - offset, latest.copy or b""
    end = sum(segment.size for segment in stream)
    if 0 <= shared < latest.size and read_bytes(stream, max(end - shared, 0)).tobytes() == copy[:shared]:
        stream += (Segment(latest.path, latest.offset + shared, latest.size - shared, copy[shared:]),)
    dropped = _NOTHING_DROPPED
    if spool.resumes_at != spool.head_bytes:
        head, resumes, kept = (
            size // fmt.RECORD_BYTES for size in (spool.head_bytes, spool.resumes_at, spool.kept_bytes)
        )
        dropped = head, resumes, head + kept - fmt.HEADER_SLOTS
    return Source(stream, dropped, spool.length, spool.summary, how * (shared >= 0))


def _index(header: Header, source: Source, block_records: int, rows: int, sites: int) -> ThreadIndex:
    """Whenever a pass finds damage, the next one stops short of it."""
    parts, picks, state = [], [], np.zeros(0, np.uint8)
    for first in range(0, max(rows, 1), CHUNK_RECORDS):
        chunk = source.records(first, min(first + CHUNK_RECORDS, rows))
        found = native.run(
            "index_records",
            chunk=chunk,
            state_before=state,
            first_row=first,
            block_records=block_records,
            sites=sites,
            thread=header.thread,
            is_main=header.thread_role == fmt.ThreadRole.MAIN,
            ticks_per_ns=header.ticks_per_ns,
            dropped=source.dropped,
        )
        if (bad_row := int(found["bad_row"][0])) != NONE:
            return _index(header, source, block_records, bad_row, sites)
        parts.append(found)
        picks.append(chunk.reshape(-1, fmt.RECORD_BYTES)[found["picks"]["row"] - first].ravel())
        state = found["state_after"]
    picked = np.concatenate(picks).view(fmt.RECORD)
    picked_rows = np.concatenate([part["picks"]["row"] for part in parts])
    defined = read_definitions(picked, picked_rows, rows, header.version)
    if defined.damaged_row is not None:
        return _index(header, source, block_records, defined.damaged_row, sites)
    if max(part["highest_site"][0] for part in parts) > len(defined.sites):
        return _index(header, source, block_records, rows, len(defined.sites))
    return ThreadIndex(
        header,
        source,
        rows,
        operations=int(parts[-1]["operations"][0]),
        blocks=concatenate([part["blocks"] for part in parts]),
        links=concatenate([part["links"] for part in parts]),
        picks=picked,
        definitions=defined,
        latest_tick=int(max(part["latest_tick"][0] for part in parts)),
        ends_open=bool(parts[-1]["ends_open"][0]),
    )


def _facts_in(records: np.ndarray) -> list[tuple[str, str]]:
    """The short ones that look whole, among records that follow damage. They tell how the rank ended."""
    is_fact = (records["kind"] == Kind.DEFINITION) & (records["flags"] == Definition.FACT)
    rows = np.flatnonzero(
        (is_fact & (records["medium"] < fmt.RECORD_BYTES))[:-1] & (records["kind"][1:] == Kind.TEXT)
    )
    pairs = (read_definitions(records[row : row + 2], np.arange(2), 2, fmt.VERSION) for row in rows.tolist())
    return [fact for found in pairs for fact in found.facts]


def _read_the_rest(index: ThreadIndex) -> str:
    """Adds the facts that it finds there to the index, and returns what is wrong with the file."""
    header, source, is_damaged = index.header, index.source, False
    whole, rest = divmod(source.size, fmt.RECORD_BYTES)
    for first in range(index.rows, whole, CHUNK_RECORDS):
        records = source.records(first, min(first + CHUNK_RECORDS, whole)).view(fmt.RECORD)
        is_damaged |= bool(records["kind"].any())
        index.definitions.facts += _facts_in(records)
    if is_damaged:
        offset = fmt.HEADER.size + index.rows * fmt.RECORD_BYTES
        return f"{header.path} is damaged near byte {offset:,}; the records before it were read."
    if index.rows == whole and rest:
        return f"{header.path} is truncated; its whole records were read."
    if source.written_bytes < header.length:
        return (
            f"{header.path} lacks what follows byte {source.written_bytes:,}: a part or its summary is lost."
        )
    return ""


def index_thread(header: Header, block_records: int) -> ThreadIndex:
    try:
        source = _find_source(header)
        index = _index(header, source, block_records, source.size // fmt.RECORD_BYTES, 0xFFFF)
        return replace(index, problem=_read_the_rest(index))
    except OSError:  # a rank that is starting renames its file
        nothing = _index(header, Source(), block_records, 0, 0)
        return replace(nothing, problem=f"{header.path} could no longer be read.")
