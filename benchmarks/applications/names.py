"""Checks the function names of a trace against `nm` and Python's parser, which overlaptrace does not use."""

import ast
import json
import re
import subprocess
from functools import cache
from pathlib import Path

from support.processes import run

from overlaptrace.trace import Trace

_SYMBOL = re.compile(r"^([0-9a-f]+) ([0-9a-f]+) [tTwWi] ([^@\n]+)", re.MULTILINE)


@cache
def _symbols(module: str, build_id: str) -> list[tuple[int, int, str]]:
    debug = Path("/usr/lib/debug/.build-id", build_id[:2], f"{build_id[2:]}.debug")
    listings = (
        run(["nm", "--print-size", "--defined-only", *file], check=False).stdout
        for file in ([module], ["--dynamic", module], [debug])
    )
    # Unlike nm, c++filt writes std::istream and its like in full.
    demangled = subprocess.run(
        ["c++filt"], input="".join(listings), text=True, capture_output=True, check=True
    )
    found = _SYMBOL.findall(demangled.stdout)
    return [(int(start, 16), int(start, 16) + int(size, 16), name) for start, size, name in found]


def _is_in(name: str, place: str, before: int) -> bool:
    """`place` is a key of symbols.json. A return address lies one byte after its call."""
    module, build_id, offset = place.rsplit(" ", 2)
    address = int(offset, 16) - before
    # A symbol may add a return type, parameters, or the suffix of a compiler's copy.
    pattern = re.compile(rf"(^|[ *&]){re.escape(name)}($|[(.]| \[clone)")
    symbols = _symbols(module, build_id)
    return any(start <= address < end and pattern.search(symbol) for start, end, symbol in symbols)


@cache
def _definitions(file: str) -> list[tuple[str, int, int]]:
    kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    return [
        (node.name, min(part.lineno for part in (node, *node.decorator_list)), node.end_lineno)
        for node in ast.walk(ast.parse(Path(file).read_bytes()))
        if isinstance(node, kinds)
    ]


def check_names(folder: Path, trace: Trace) -> tuple[int, list[str]]:
    """How many names there are, and those that are wrong."""
    saved = json.loads((folder / "symbols.json").read_bytes())
    # Of functions inlined into each other, only the outermost has a symbol.
    native = [(lines[-1][2], place, 1) for place, lines in saved["frames"].items() if lines[-1][2]]
    native += [(name, place, 0) for place, name in saved["functions"].items()]
    wrong = [f"{name} at {place}" for name, place, before in native if not _is_in(name, place, before)]

    frames = {frame for stack in trace.sites["stack"] for frame in stack or () if frame.function}
    looked_up = {
        (place.rsplit(" ", 2)[0], line[2]) for place, lines in saved["frames"].items() for line in lines
    }
    wrong += [
        f"{frame.function} in {frame.module}, at no address"
        for frame in frames
        if frame.module and (frame.module, frame.function) not in looked_up
    ]
    # <module>, <lambda> and <listcomp> have no definition by name.
    python = [f for f in frames if not f.module and Path(f.file).is_file() and not f.function.endswith(">")]
    wrong += [
        f"{frame.function} at {frame.file}:{frame.line}"
        for frame in python
        if not any(
            name == frame.function.rpartition(".")[2] and first <= frame.line <= last
            for name, first, last in _definitions(frame.file)
        )
    ]
    return len(native) + len(python), wrong
