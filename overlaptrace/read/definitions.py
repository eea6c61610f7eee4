"""What one file defines for its other records: sites, communicators, the names of regions, and facts."""

from array import array
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from overlaptrace.read import format as fmt
from overlaptrace.read.format import Definition, Kind
from overlaptrace.trace import ROLES


class Location(NamedTuple):
    """A frame as it was recorded."""

    by_line: bool  # a frame of Python or Julia, whose path is its source file
    path: str
    position: int  # a line, or an offset in the module
    more: str  # the function, or the module's build identifier


class SiteDefinition(NamedTuple):
    role: int
    function: str
    stack: tuple[Location, ...]  # from the MPI call outwards


# Most ranks have the same frames, and then share them.
_location = lru_cache(maxsize=1 << 16)(Location)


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


@dataclass
class Definitions:
    sites: list[SiteDefinition] = field(default_factory=list)  # the first has number 1
    communicators: dict[int, bytes] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    facts: list[tuple[str, str]] = field(default_factory=list)
    damaged_row: int | None = None  # the first that cannot be right; those after it were not read


def _site(body: bytes, version: int, locations: _Locations) -> SiteDefinition:
    role, function, rest = body.split(b"\0", 2)
    if not 0 <= int(role) < len(ROLES):
        raise ValueError
    stack: tuple[Location, ...]
    if version == 1:
        language, path, position, more = rest.decode(errors="replace").split("\0")
        if not 0 <= int(position) < 2**63:
            raise ValueError
        stack = (_location(language == "python", path, int(position), more),) * bool(path)
    else:
        stack = tuple(map(locations.__getitem__, array("Q", rest)))
    return SiteDefinition(int(role), function.decode(errors="replace"), stack)


def _define(found: Definitions, kind: int, number: int, body: bytes, version: int, at: _Locations) -> None:
    if kind == Definition.SITE and number == len(found.sites) + 1:
        found.sites.append(_site(body, version, at))
    elif kind == Definition.SOURCE and number == len(at.sources) + 1:
        language, path, more = body.decode(errors="replace").split("\0")
        at.sources.append((language, path, more))
    elif kind == Definition.COMMUNICATOR:
        found.communicators[number] = body
    elif kind == Definition.NAME:
        found.names[number] = body.decode(errors="replace")
    elif kind == Definition.FACT:
        name, _, value = body.decode(errors="replace").partition("=")
        found.facts.append((name, value))
    else:
        raise ValueError


def read_definitions(records: np.ndarray, rows: np.ndarray, row_count: int, version: int) -> Definitions:
    """`records` are those at `rows`, among a file's `row_count`. They include all definitions and texts."""
    found, locations = Definitions(), _Locations()
    raw, size = records.view(np.uint8).data, fmt.RECORD_BYTES
    heads = np.flatnonzero(records["kind"] == int(Kind.DEFINITION))
    columns = (records[name][heads].tolist() for name in ("flags", "large", "medium"))
    for head, row, kind, number, length in zip(heads.tolist(), rows[heads].tolist(), *columns, strict=True):
        wanted = -(-length // (size - 1))
        there = min(wanted, row_count - row - 1)
        text = bytearray(raw[(head + 1) * size : (head + 1 + there) * size])
        try:
            if text[::size].count(Kind.TEXT) < there or rows[head + there] != row + there:
                raise ValueError
            if there < wanted:  # the process died while writing it
                break
            del text[::size]
            _define(found, kind, number, bytes(text[:length]), version, locations)
        except ValueError:
            found.damaged_row = row
            break
    return found
