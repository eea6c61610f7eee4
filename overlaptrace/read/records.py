"""One file's records, checked: everything before the first record that cannot be right."""

from dataclasses import dataclass, field

import numpy as np

from overlaptrace.read import format as fmt
from overlaptrace.read.files import Header
from overlaptrace.read.format import Definition, Kind
from overlaptrace.trace import MEMORY_KINDS, OPERATION_STATES, ROLES

LONGEST_RUN_NS = 120 * 86400 * 10**9
# Counters of different cores agree far better than this, so a clock that goes back further is damage.
CLOCK_SLACK_NS = 10**6
MOST_BYTES = 2**50


@dataclass(frozen=True)
class SiteDefinition:
    role: int
    function: str
    python: bool
    path: str
    position: int  # a line, or an offset in the module
    more: str  # the Python function, or the module's build identifier


@dataclass
class ThreadRecords:
    header: Header
    records: np.ndarray
    problem: str = ""
    sites: list[SiteDefinition] = field(default_factory=list)  # the first has number 1
    communicators: dict[int, bytes] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    facts: list[tuple[str, str]] = field(default_factory=list)


def is_call(kind: np.ndarray) -> np.ndarray:
    return (kind >= Kind.CALL) & (kind <= Kind.FOLD)


def _first(wrong: np.ndarray, rows: np.ndarray, otherwise: int) -> int:
    return int(rows[wrong.argmax()]) if wrong.any() else otherwise


def _define(thread: ThreadRecords, kind: int, number: int, body: bytes) -> None:
    text = body.decode(errors="replace")
    if kind == Definition.SITE:
        role, function, language, path, position, more = text.split("\0")
        if (
            number != len(thread.sites) + 1
            or not 0 <= int(role) < len(ROLES)
            or not 0 <= int(position) < 2**63
        ):
            raise ValueError
        thread.sites.append(
            SiteDefinition(int(role), function, language == "python", path, int(position), more)
        )
    elif kind == Definition.COMMUNICATOR:
        thread.communicators[number] = body
    elif kind == Definition.NAME:
        thread.names[number] = text
    elif kind == Definition.FACT:
        name, _, value = text.partition("=")
        thread.facts.append((name, value))
    else:
        raise ValueError


def _read_definitions(thread: ThreadRecords, raw: np.ndarray) -> int:
    """Returns the row of the first damaged one, or the number of rows."""
    records = thread.records
    rows = np.flatnonzero(records["kind"] == Kind.DEFINITION)
    columns = (records[name][rows].tolist() for name in ("flags", "large", "medium"))
    for row, kind, number, length in zip(rows.tolist(), *columns, strict=True):
        wanted = -(-length // (fmt.RECORD_BYTES - 1))
        text = raw[row + 1 : min(row + 1 + wanted, len(records))]
        if (text[:, 0] != Kind.TEXT).any():
            return row
        if len(text) < wanted:  # the process died while writing it
            break
        try:
            _define(thread, kind, number, text[:, 1:].tobytes()[:length])
        except ValueError:
            return row
    return len(records)


def _first_bad_time(records: np.ndarray, kind: np.ndarray, ticks_per_ns: float) -> int:
    anchors = np.flatnonzero(kind == Kind.ANCHOR)
    calls = np.flatnonzero(is_call(kind))
    if not len(anchors):
        return int(calls[0]) if len(calls) else len(records)
    ticks, clock = records["large"][anchors].astype(float), records["first"][anchors].astype(float)
    ticks_ns, clock_ns = (ticks - ticks[0]) / ticks_per_ns, clock - clock[0]
    astray = (clock < 0) | (clock > 2**60) | (ticks < 0) | (clock_ns > LONGEST_RUN_NS)
    astray |= abs(ticks_ns - clock_ns) > CLOCK_SLACK_NS + 0.05 * clock_ns
    bad = _first(astray, anchors, len(records))

    earliest = ticks[0] - CLOCK_SLACK_NS * ticks_per_ns
    latest = ticks[0] + LONGEST_RUN_NS * ticks_per_ns
    timed = np.flatnonzero(np.isin(kind, [Kind.SLOW, Kind.REGION, Kind.PAUSE]))
    for rows in (calls, timed):
        tick = records["large"][rows]
        bad = min(bad, _first((tick < earliest) | (tick > latest), rows, bad))
    # Of two calls that are out of order, either may be the damaged one.
    backwards = np.diff(records["large"][calls].astype(float)) < -CLOCK_SLACK_NS * ticks_per_ns
    bad = min(bad, _first(backwards, calls, bad))
    paired = np.flatnonzero((kind == Kind.LANDING) | (kind == Kind.PING))
    for name in ("first", "second"):
        tick = records[name][paired]
        bad = min(bad, _first((tick < 0) | (tick > latest), paired, bad))
    return bad


def _first_bad_field(records: np.ndarray, kind: np.ndarray, site_count: int) -> int:
    rows = np.arange(len(records))
    flags, small = records["flags"], records["small"]
    calls, has_operation = is_call(kind), (kind >= Kind.CALL) & (kind <= Kind.OPERATION)
    wrong = (kind > max(Kind)) | (calls & (small == 0)) | (has_operation & (small > site_count))
    operation = flags & 15
    wrong |= has_operation & (operation > fmt.Op.SYNC) & (operation != fmt.Op.AWAITS)
    wrong |= has_operation & (flags >> fmt.MEMORY_SHIFT & 7 >= len(MEMORY_KINDS))
    wrong |= (kind == Kind.COMPLETION) & ((operation >= len(OPERATION_STATES)) | (small > 16))
    wrong |= (kind == Kind.FOLD) & ((records["count"] == 0) | (records["count"] > records["medium"]))
    wrong |= (kind == Kind.LANDING) & (small == 0)
    wrong |= (kind == Kind.LINK) & (flags > 1)
    # These belong to the call before them.
    wrong |= (kind >= Kind.OPERATION) & (kind <= Kind.SLOW) & ~np.logical_or.accumulate(calls)
    sized = np.flatnonzero(np.isin(kind, [Kind.DETAIL, Kind.LINK, Kind.COMPLETION]))
    sizes = records["second"][sized], np.where(kind[sized] == Kind.COMPLETION, 0, records["first"][sized])
    for size in sizes:
        wrong[sized] |= (size < 0) | (size > MOST_BYTES)
    return _first(wrong, rows, len(records))


def read_thread(header: Header) -> ThreadRecords:
    try:
        data = np.fromfile(header.path, np.uint8, offset=fmt.HEADER.size)
    except (OSError, ValueError):  # a rank that is starting renames its file
        return ThreadRecords(header, np.zeros(0, fmt.RECORD), f"{header.path} could no longer be read.")
    whole = len(data) // fmt.RECORD_BYTES
    raw = data[: whole * fmt.RECORD_BYTES].reshape(whole, fmt.RECORD_BYTES)
    kind = raw[:, 0].copy()
    written = _first(kind == Kind.UNWRITTEN, np.arange(whole), whole)
    thread = ThreadRecords(header, raw[:written].reshape(-1).view(fmt.RECORD))

    good = _read_definitions(thread, raw)
    good = _first_bad_field(thread.records[:good], kind[:good], len(thread.sites))
    good = _first_bad_time(thread.records[:good], kind[:good], header.ticks_per_ns)
    thread.records = thread.records[:good]
    if good < written or kind[written:].any():
        offset = fmt.HEADER.size + good * fmt.RECORD_BYTES
        thread.problem = f"{header.path} is damaged near byte {offset:,}; the records before it were read."
    elif written == whole and len(data) % fmt.RECORD_BYTES:
        thread.problem = f"{header.path} is truncated; its whole records were read."
    return thread
