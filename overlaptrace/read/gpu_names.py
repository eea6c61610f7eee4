"""Readable names for what the GPU recorder keeps raw: mangled kernels, and the stacks of syncs."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from overlaptrace.read.gpu_file import NEXT_FIELD, NEXT_FRAME
from overlaptrace.read.records import SiteDefinition
from overlaptrace.read.symbols import Place, locate

_MANGLED = re.compile(r"_Z[\w.$]+", re.ASCII)
# Frames of a runtime that is linked into the program, or inlined from its headers.
_RUNTIME_FUNCTION = re.compile(r"_*(cu[A-Z]|cuda[A-Z]|(lib)?cudart)")


def demangled(names: Iterable[str]) -> dict[str, str]:
    """By binutils' c++filt. Without it, names stay as they are."""
    plain = {name: name for name in names}
    if mangled := [name for name in plain if _MANGLED.fullmatch(name)]:
        try:
            done = subprocess.run(
                ["c++filt"], input="\n".join(mangled), capture_output=True, errors="replace", timeout=60
            )
        except (OSError, subprocess.TimeoutExpired):
            return plain
        if len(lines := done.stdout.splitlines()) == len(mangled):
            plain |= zip(mangled, lines, strict=True)
    return plain


def _frames(site: str) -> list[SiteDefinition]:
    frames = []
    for fields in (frame.split(NEXT_FIELD) for frame in site.split(NEXT_FRAME)):
        if len(fields) == 4 and fields[2].isdecimal() and len(fields[2]) < 19:
            frames.append(SiteDefinition(0, "", fields[0] == "python", fields[1], int(fields[2]), fields[3]))
    return frames


def places(sites: Iterable[str], folder: Path) -> dict[str, Place]:
    """For each site, its innermost frame with a source line, else with a function of the program's own."""
    stacks = {site: _frames(site) for site in sites}
    located = locate((frame for frames in stacks.values() for frame in frames), folder)
    found = {}
    for site, frames in stacks.items():
        own = [located[frame] for frame in frames if not _RUNTIME_FUNCTION.match(located[frame].function)]
        if own:
            found[site] = min(own, key=lambda place: (not place.line, not place.function))
    return found
