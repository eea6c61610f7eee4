"""Readable names for what the GPU recorder keeps raw: the stacks of syncs."""

import re
from collections.abc import Mapping

from overlaptrace.read.definitions import Location
from overlaptrace.read.gpu_file import NEXT_FIELD, NEXT_FRAME
from overlaptrace.trace import Frame

# Frames of a runtime that is linked into the program, or inlined from its headers.
_RUNTIME_FUNCTION = re.compile(r"_*(cu[A-Z]|cuda[A-Z]|(lib)?cudart)")


def locations(site: str) -> list[Location]:
    return [
        Location(fields[0] == "python", fields[1], int(fields[2]), fields[3])
        for fields in (frame.split(NEXT_FIELD) for frame in site.split(NEXT_FRAME))
        if len(fields) == 4 and fields[2].isdecimal() and len(fields[2]) < 19
    ]


def stack_of_sync(site: str, located: Mapping[Location, tuple[Frame, ...]]) -> tuple[Frame, ...]:
    """From its innermost frame with a source line, else with a function of the program's own."""
    frames = (frame for location in locations(site) for frame in located[location])
    own = [frame for frame in frames if not _RUNTIME_FUNCTION.match(frame.function)]
    first = min(range(len(own)), key=lambda at: (not own[at].line, not own[at].function), default=0)
    return tuple(own[first:])
