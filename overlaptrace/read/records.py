"""One file's records, checked: everything before the first record that cannot be right."""

import math
import struct
from array import array
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from overlaptrace.arrays import first_true
from overlaptrace.read import format as fmt
from overlaptrace.read.files import Header
from overlaptrace.read.format import Definition, Kind
from overlaptrace.read.spool import Spool, SpoolKind, Summary, read_spool
from overlaptrace.record.folder import window_name
from overlaptrace.trace import MEMORY_KINDS, OPERATION_STATES, ROLES, WATCHED_WORDS

LONGEST_RUN_NS = 120 * 86400 * 10**9
# Counters of different cores agree far better than this, so a clock that goes back further is damage.
CLOCK_SLACK_NS = 10**6
MOST_BYTES = 2**50


class Location(NamedTuple):
    """A frame as it was recorded."""

    python: bool
    path: str
    position: int  # a line, or an offset in the module
    more: str  # the Python function, or the module's build identifier


class SiteDefinition(NamedTuple):
    role: int
    function: str
    stack: tuple[Location, ...]  # from the MPI call outwards


class _Locations(dict[int, Location]):
    """By the word that stands for each in one file."""

    def __init__(self) -> None:
        self.sources: list[tuple[str, str, str]] = []  # the first has number 1

    def __missing__(self, frame: int) -> Location:
        source, position = divmod(frame, 1 << fmt.FRAME_SOURCE_SHIFT)
        if not 0 < source <= len(self.sources):
            raise ValueError
        language, path, more = self.sources[source - 1]
        return self.setdefault(frame, _location(language == "python", path, position, more))


# Most ranks have the same frames, and then share them.
_location = lru_cache(maxsize=1 << 16)(Location)


@dataclass
class ThreadRecords:
    header: Header
    records: np.ndarray
    kind: np.ndarray  # that field of the records, in one piece
    problem: str = ""
    # Slots from the first of these to the second were dropped. The third is the row of the second.
    dropped: tuple[int, int, int] | None = None
    summary: Summary = field(default_factory=Summary)
    window: str = ""  # "mapped" or "copied", if the file of its latest records is there
    sites: list[SiteDefinition] = field(default_factory=list)  # the first has number 1
    communicators: dict[int, bytes] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    facts: list[tuple[str, str]] = field(default_factory=list)


def rows_of(kind: np.ndarray, first: Kind, last: Kind | None = None) -> np.ndarray:
    """The records of one kind, or of a range of kinds."""
    # NumPy would widen every byte to compare it with a member of an enumeration.
    if last is None:
        return (kind == int(first)).nonzero()[0]
    return ((kind >= int(first)) & (kind <= int(last))).nonzero()[0]


def _first(wrong: np.ndarray, rows: np.ndarray, otherwise: int) -> int:
    return min(int(rows[wrong.argmax()]), otherwise) if np.count_nonzero(wrong) else otherwise


def _site(body: bytes, version: int, locations: _Locations) -> SiteDefinition:
    role, function, rest = body.split(b"\0", 2)
    if not 0 <= int(role) < len(ROLES):
        raise ValueError
    if version == 1:
        language, path, position, more = rest.decode(errors="replace").split("\0")
        if not 0 <= int(position) < 2**63:
            raise ValueError
        stack: tuple[Location, ...] = (_location(language == "python", path, int(position), more),) * bool(
            path
        )
    else:
        stack = tuple(map(locations.__getitem__, array("Q", rest)))
    return SiteDefinition(int(role), function.decode(errors="replace"), stack)


def _define(thread: ThreadRecords, kind: int, number: int, body: bytes, locations: _Locations) -> None:
    if kind == Definition.SITE and number == len(thread.sites) + 1:
        thread.sites.append(_site(body, thread.header.version, locations))
    elif kind == Definition.SOURCE and number == len(locations.sources) + 1:
        language, path, more = body.decode(errors="replace").split("\0")
        locations.sources.append((language, path, more))
    elif kind == Definition.COMMUNICATOR:
        thread.communicators[number] = body
    elif kind == Definition.NAME:
        thread.names[number] = body.decode(errors="replace")
    elif kind == Definition.FACT:
        name, _, value = body.decode(errors="replace").partition("=")
        thread.facts.append((name, value))
    else:
        raise ValueError


def _read_definitions(thread: ThreadRecords) -> int:
    """Returns the row of the first damaged one, or the number of rows."""
    records, raw, size = thread.records, thread.records.view(np.uint8).data, fmt.RECORD_BYTES
    rows, locations = rows_of(thread.kind, Kind.DEFINITION), _Locations()
    columns = (records[name][rows].tolist() for name in ("flags", "large", "medium"))
    for row, kind, number, length in zip(rows.tolist(), *columns, strict=True):
        wanted = -(-length // (size - 1))
        text = bytearray(raw[(row + 1) * size : (row + 1 + wanted) * size])
        if text[::size].count(Kind.TEXT) < len(text) // size:
            return row
        if len(text) < wanted * size:  # the process died while writing it
            break
        del text[::size]
        try:
            _define(thread, kind, number, bytes(text[:length]), locations)
        except ValueError:
            return row
    return len(records)


def _first_outside(values: np.ndarray, rows: np.ndarray, least: float, most: float, otherwise: int) -> int:
    if not len(rows):
        return otherwise
    values = values[rows]
    return _first((values < math.ceil(least)) | (values > math.floor(min(most, 2**63 - 1))), rows, otherwise)


def _first_bad_time(records: np.ndarray, kind: np.ndarray, ticks_per_ns: float) -> int:
    anchors, calls = rows_of(kind, Kind.ANCHOR), rows_of(kind, Kind.CALL, Kind.FOLD)
    if not len(anchors):
        return int(calls[0]) if len(calls) else len(records)
    ticks, clock = records["large"][anchors].astype(float), records["first"][anchors].astype(float)
    ticks_ns, clock_ns = (ticks - ticks[0]) / ticks_per_ns, clock - clock[0]
    astray = (clock < 0) | (clock > 2**60) | (ticks < 0) | (clock_ns > LONGEST_RUN_NS)
    astray |= abs(ticks_ns - clock_ns) > CLOCK_SLACK_NS + 0.05 * clock_ns
    bad = _first(astray, anchors, len(records))

    slack, latest = CLOCK_SLACK_NS * ticks_per_ns, ticks[0] + LONGEST_RUN_NS * ticks_per_ns
    earliest = ticks[0] - slack
    entry = records["large"][calls].astype(float)
    bad = _first((entry < earliest) | (entry > latest), calls, bad)
    # Of two calls that are out of order, either may be the damaged one.
    bad = _first(entry[1:] - entry[:-1] < -slack, calls, bad)
    for rows in (rows_of(kind, Kind.SLOW), rows_of(kind, Kind.REGION, Kind.PAUSE)):
        bad = _first_outside(records["large"], rows, earliest, latest, bad)
    for rows in (rows_of(kind, Kind.LANDING), rows_of(kind, Kind.PING)):
        for name in ("first", "second"):
            bad = _first_outside(records[name], rows, 0, latest, bad)
    return bad


@cache
def _ranges_of_small() -> tuple[np.ndarray, np.ndarray]:
    """For each value of a record's first two bytes, the least and the most that `small` can be.

    Where the kind and the flags cannot be right, nothing lies between the two. Sites have a further limit.
    """
    flags, kind = np.divmod(np.arange(1 << 16), 256)
    operation, has_operation = flags & 15, (kind >= Kind.CALL) & (kind <= Kind.OPERATION)
    wrong = (kind > max(Kind)) | ((kind == Kind.LINK) & (flags > 1))
    wrong |= has_operation & (operation > fmt.Op.SYNC) & (operation != fmt.Op.AWAITS)
    wrong |= has_operation & (flags >> fmt.MEMORY_SHIFT & 7 >= len(MEMORY_KINDS))
    wrong |= (kind == Kind.COMPLETION) & (operation >= len(OPERATION_STATES))
    least = wrong | (kind <= Kind.FOLD) | (kind == Kind.LANDING)
    most = np.where(kind == Kind.COMPLETION, WATCHED_WORDS, 0xFFFF) * ~wrong
    return least.astype(np.uint16), most.astype(np.uint16)


def _first_bad_field(records: np.ndarray, kind: np.ndarray, site_count: int) -> int:
    head, small = records["head"].astype(np.intp), records["small"].copy()
    least, most = _ranges_of_small()
    wrong = (small < least.take(head)) | (small > most.take(head))
    wrong |= ((kind <= int(Kind.OPERATION)) | (kind == int(Kind.TOTAL))) & (small > min(site_count, 0xFFFF))
    bad = first_true(wrong)

    # These belong to the call before them.
    orphans = rows_of(kind[: first_true(kind <= int(Kind.FOLD))], Kind.OPERATION, Kind.SLOW)
    bad = min([bad, *orphans[:1].tolist()])
    if len(folds := rows_of(kind, Kind.FOLD)):
        count = records["count"][folds]
        bad = _first((count == 0) | (count > records["medium"][folds]), folds, bad)
    for rows in (rows_of(kind, Kind.DETAIL), rows_of(kind, Kind.LINK)):
        for name in ("first", "second"):
            bad = _first_outside(records[name], rows, 0, MOST_BYTES, bad)
    return _first_outside(records["second"], rows_of(kind, Kind.COMPLETION), 0, MOST_BYTES, bad)


def _read_window(header: Header) -> tuple[int, str, np.ndarray]:
    """The offset in the stream at which it begins, how it was made, and its records as bytes."""
    try:
        raw = header.path.with_name(window_name(header.run, header.process, header.thread)).read_bytes()
        first_slot, is_copy = fmt.WINDOW.unpack_from(raw)
    except (OSError, struct.error):
        return 0, "", np.zeros(0, np.uint8)
    data = np.frombuffer(raw, np.uint8, offset=fmt.WINDOW.size)
    count = first_true(data[: len(data) - len(data) % fmt.RECORD_BYTES : fmt.RECORD_BYTES] == 0)
    return first_slot * fmt.RECORD_BYTES, "copied" if is_copy else "mapped", data[: count * fmt.RECORD_BYTES]


def _read_stream(header: Header) -> tuple[Spool, str, np.ndarray]:
    """The window comes first. If a running thread starts it anew meanwhile, the spool has what it held."""
    offset, window, latest = _read_window(header)
    spool = read_spool(header.path, header.summary_path, SpoolKind.CALLS, header.thread)
    data, shared = spool.data[fmt.HEADER.size :], spool.length - offset
    if 0 <= shared < len(latest) and np.array_equal(data[len(data) - shared :], latest[:shared]):
        data = np.concatenate([data, latest[shared:]])
    return spool, window if shared >= 0 else "", data


def read_thread(header: Header) -> ThreadRecords:
    try:
        spool, window, data = _read_stream(header)
    except (OSError, ValueError):  # a rank that is starting renames its file
        nothing = np.zeros(0, fmt.RECORD)
        return ThreadRecords(header, nothing, nothing["kind"], f"{header.path} could no longer be read.")
    whole = len(data) // fmt.RECORD_BYTES
    records = data[: whole * fmt.RECORD_BYTES].view(fmt.RECORD)
    kind = records["kind"].copy()
    written = first_true(kind == int(Kind.UNWRITTEN))
    thread = ThreadRecords(header, records[:written], kind[:written], summary=spool.summary, window=window)
    if spool.resumes_at != spool.head_bytes:
        head, resumes, kept = (
            n // fmt.RECORD_BYTES for n in (spool.head_bytes, spool.resumes_at, spool.kept_bytes)
        )
        thread.dropped = head, resumes, head + kept - fmt.HEADER_SLOTS

    good = _read_definitions(thread)
    good = _first_bad_field(records[:good], kind[:good], len(thread.sites))
    good = _first_bad_time(records[:good], kind[:good], header.ticks_per_ns)
    thread.records, thread.kind = records[:good], kind[:good]
    if good < written or np.count_nonzero(kind[written:]):
        offset = fmt.HEADER.size + good * fmt.RECORD_BYTES
        thread.problem = f"{header.path} is damaged near byte {offset:,}; the records before it were read."
    elif written == whole and len(data) % fmt.RECORD_BYTES:
        thread.problem = f"{header.path} is truncated; its whole records were read."
    elif spool.length < header.length:
        thread.problem = (
            f"{header.path} lacks what follows byte {spool.length:,}: a part or its summary is lost."
        )
    return thread
