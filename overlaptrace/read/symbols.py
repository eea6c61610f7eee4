"""Turns addresses into functions, files and lines.

What was found is kept in the trace folder, so a trace keeps its names after the program is rebuilt or the
folder is copied to another machine.
"""

import contextlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

from overlaptrace.outputs import write_text
from overlaptrace.read.binutils import Line, demangled, source_lines
from overlaptrace.read.definitions import Location
from overlaptrace.read.elf import Elf, files_of_build
from overlaptrace.record import folder as trace_folder
from overlaptrace.trace import Frame

VERSION = 2
_BINDING_HEADER = re.compile(r"/(mpicxx\.h|ompi/mpi/cxx/|boost/mpi/)")
# What compilers append to the name of a part or a specialised copy of a function.
_CLONE = re.compile(r"(\.(cold|part|isra|constprop|lto_priv|localalias|llvm)(\.\d+)?)+$")
_PARAMETERS = re.compile(r"(?<!operator)\(.*")

Module = tuple[str, str]  # path, build identifier


@dataclass
class Saved:
    """symbols.json. An address is keyed by its module's path and build identifier, and its offset."""

    frames: dict[str, list[Line]] = field(default_factory=dict)  # of return addresses, innermost first
    functions: dict[str, str] = field(default_factory=dict)  # of sampled addresses
    packages: dict[str, str] = field(default_factory=dict)  # of folders; see packages.py


def _read(path: Path) -> Saved:
    def line(file: object, number: int, function: object) -> Line:
        return str(file), int(number) % 2**31, str(function)

    try:
        content = json.loads(path.read_bytes())
        if content["version"] == 1:
            # There a name with no line is that of the nearest symbol, which may be another function.
            return Saved({key: [line(*frame)] for key, frame in content["frames"].items() if frame[1]})
        if content["version"] == VERSION:
            return Saved(
                {key: [line(*frame) for frame in frames] for key, frames in content["frames"].items()},
                *({k: str(v) for k, v in content[part].items()} for part in ("functions", "packages")),
            )
    except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        pass
    return Saved()


@contextlib.contextmanager
def saved_in(folder: Path) -> Iterator[Saved]:
    """What is added to it is written back, whole or not at all."""
    path = trace_folder.SYMBOLS.path_in(folder)
    saved = _read(path)
    before = Saved(*(dict(part) for part in vars(saved).values()))
    yield saved
    if saved == before:
        return
    with contextlib.suppress(OSError):  # the folder may be read-only
        write_text(path, json.dumps({"version": VERSION, **asdict(saved)}))


def _key(module: Module, offset: int) -> str:
    return f"{module[0]} {module[1]} {offset:#x}"


def _files(module: Module, folder: Path) -> list[Elf]:
    ran_by = float("inf")
    if not module[1]:
        with contextlib.suppress(OSError, StopIteration):
            ran_by = next(folder.glob("*.otr")).stat().st_mtime
    return files_of_build(*module, ran_by)


def _covering(files: list[Elf], addresses: list[int]) -> list[str]:
    """Mangled names, each from the first file that has one."""
    found = zip(*(file.functions_at(addresses) for file in files), strict=True)
    return [_CLONE.sub("", next(filter(None, names), "")) for names in found]


def _look_up(module: Module, offsets: list[int], folder: Path) -> dict[str, list[Line]]:
    if not (files := _files(module, folder)):
        return {}
    # A return address belongs to the instruction after the call.
    addresses = [max(offset - 1, 0) for offset in offsets]
    debug = next((file for file in files if file.has_lines), None)
    found = source_lines(debug.path, addresses) if debug else [[] for _ in addresses]
    found = [lines or [("", 0, name)] for lines, name in zip(found, _covering(files, addresses), strict=True)]
    plain = demangled(_CLONE.sub("", name) for lines in found for *_, name in lines)
    return {
        _key(module, offset): [(file, line, plain[_CLONE.sub("", name)]) for file, line, name in lines]
        for offset, lines in zip(offsets, found, strict=True)
    }


def _frame(file: str, line: int, function: str, module: str, offset: int) -> Frame:
    if line:
        label = f"{os.path.basename(file)}:{line}"
    elif function:
        label = _PARAMETERS.sub("", function.replace("(anonymous namespace)::", ""))
    else:
        label = f"{os.path.basename(module)}+{offset:#x}" if module else "unknown place"
    return Frame(label, file, line, function, module)


def _frames(place: Location, saved: Saved) -> tuple[Frame, ...]:
    if place.by_line:
        return (_frame(place.path, place.position % 2**31, place.more, "", 0),)
    lines = saved.frames.get(_key((place.path, place.more), place.position)) or [("", 0, "")]
    lines = [line for line in lines if not _BINDING_HEADER.search(line[0])] or lines
    return tuple(_frame(*line, place.path, place.position) for line in lines)


def locate(places: Iterable[Location], folder: Path, saved: Saved) -> dict[Location, tuple[Frame, ...]]:
    """The frames at each place, innermost first: several where functions were inlined."""
    places = list(dict.fromkeys(places))
    wanted = defaultdict(list)
    for place in places:
        if not place.by_line and place.path:
            known = saved.frames.get(_key((place.path, place.more), place.position))
            # Debug information may have been installed since.
            if not known or (place.more and not known[0][1]):
                wanted[place.path, place.more].append(place.position)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda module: _look_up(module, wanted[module], folder), wanted):
            saved.frames |= {
                key: lines for key, lines in found.items() if any(lines[0]) or key not in saved.frames
            }
    return {place: _frames(place, saved) for place in places}


def function_names(
    modules: dict[tuple[str, str], list[int]], folder: Path
) -> dict[tuple[str, str], list[str]]:
    """For each offset of an instruction in a (path, build identifier), the function that holds it, or "".

    Names are demangled, and have no parameter list.
    """
    with saved_in(folder) as saved:
        for module, offsets in modules.items():
            wanted = sorted({offset for offset in offsets if _key(module, offset) not in saved.functions})
            wanted = [offset for offset in wanted if 0 <= offset < 2**63]
            if wanted and module[0] and (files := _files(module, folder)):
                names = _covering(files, wanted)
                plain = demangled(names, parameters=False)
                saved.functions |= {
                    _key(module, offset): plain[name]
                    for offset, name in zip(wanted, names, strict=True)
                    if name
                }
    return {
        module: [saved.functions.get(_key(module, offset), "") for offset in offsets]
        for module, offsets in modules.items()
    }
