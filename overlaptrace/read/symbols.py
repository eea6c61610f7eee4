"""Turns call sites into files and lines, with binutils' addr2line.

What was found is kept in the trace folder, so a trace keeps its lines after the program is rebuilt or the
folder is copied to another machine.
"""

import contextlib
import json
import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from overlaptrace.read.records import SiteDefinition
from overlaptrace.record import folder as trace_folder

VERSION = 1
# Linkers put the build identifier at the start of the file.
BUILD_ID_WITHIN = 1 << 20
_BINDING_HEADER = re.compile(r"/(mpicxx\.h|ompi/mpi/cxx/|boost/mpi/)")


class Place(NamedTuple):
    label: str
    file: str
    line: int
    function: str
    module: str


Frame = tuple[str, int, str]  # file, line, function


def _key(site: SiteDefinition) -> str:
    return f"{site.path} {site.more} {site.position:#x}"


def _is_same_build(path: str, build_id: str) -> bool:
    try:
        if not Path(path).is_file():
            return False
        with open(path, "rb") as file:
            return bytes.fromhex(build_id) in file.read(BUILD_ID_WITHIN)
    except (OSError, ValueError):
        return False


def _addr2line(path: str, offsets: list[int]) -> list[Frame]:
    # A return address belongs to the instruction after the call.
    queries = "".join(f"{max(offset - 1, 0):#x}\n" for offset in offsets)
    try:
        command = ["addr2line", "--addresses", "--functions", "--inlines", "--demangle", f"--exe={path}"]
        output = subprocess.run(
            command, input=queries, capture_output=True, errors="replace", timeout=300
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    frames = []
    for answer in re.split(r"^0x[0-9a-f]+\n", output, flags=re.MULTILINE)[1:]:
        inlined = re.findall(r"(.*)\n(.*):(\d+|\?).*\n", answer) or [("??", "??", "?")]
        function, file, line = next((f for f in inlined if not _BINDING_HEADER.search(f[1])), inlined[0])
        known = line not in ("?", "0")
        frames.append(
            (file if known else "", int(line) if known else 0, "" if function == "??" else function)
        )
    return frames


def _read_saved(path: Path) -> dict[str, Frame]:
    try:
        saved = json.loads(path.read_bytes())
        frames = saved["frames"] if saved["version"] == VERSION else {}
        return {key: (str(file), int(line) % 2**31, str(name)) for key, (file, line, name) in frames.items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return {}


def _save(path: Path, frames: dict[str, Frame]) -> None:
    """Whole or not at all. Readers on two hosts may share a process number, hence the random draft."""
    draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
    with contextlib.suppress(OSError):  # the folder may be read-only
        try:
            draft.write_text(json.dumps({"version": VERSION, "frames": frames}, indent=0))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _place(site: SiteDefinition, frames: dict[str, Frame]) -> Place:
    if site.python:
        file, line, function, module = site.path, site.position % 2**31, site.more, ""
    else:
        file, line, function, module = *frames.get(_key(site), ("", 0, "")), site.path
    if line:
        label = f"{os.path.basename(file)}:{line}"
    elif function:
        label = function.replace("(anonymous namespace)::", "").split("(")[0]
    else:
        label = f"{os.path.basename(module)}+{site.position:#x}" if module else "unknown place"
    return Place(label, file, line, function, module)


def locate(sites: Iterable[SiteDefinition], folder: Path) -> dict[SiteDefinition, Place]:
    sites = list(dict.fromkeys(sites))
    frames = _read_saved(folder / trace_folder.SYMBOLS)
    known = len(frames)
    unresolved = defaultdict(list)
    for site in sites:
        if not site.python and site.path and _key(site) not in frames:
            unresolved[site.path, site.more].append(site)
    for (path, build_id), wanted in unresolved.items():
        if _is_same_build(path, build_id):
            frames |= zip(
                map(_key, wanted), _addr2line(path, [site.position for site in wanted]), strict=False
            )
    if len(frames) > known:
        _save(folder / trace_folder.SYMBOLS, frames)
    return {site: _place(site, frames) for site in sites}
