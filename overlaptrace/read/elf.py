"""The functions of a 64-bit ELF file, and where its debug information is."""

import mmap
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

DEBUG_FOLDER = Path("/usr/lib/debug")

_SECTION = np.dtype(
    {
        "names": ["name", "type", "offset", "size", "link"],
        "formats": ["<u4", "<u4", "<u8", "<u8", "<u4"],
        "offsets": [0, 4, 24, 32, 40],
        "itemsize": 64,
    }
)
_SYMBOL = np.dtype(
    [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("start", "<u8"), ("size", "<u8")]
)
_SHT_NOBITS, _STT_FUNC, _STT_GNU_IFUNC, _STB_LOCAL = 8, 2, 10, 0
# The kind and owner of the note that holds a build identifier.
_BUILD_ID_NOTE = re.compile(rb"\x04\0\0\0(.)\0\0\0\x03\0\0\0GNU\0", re.DOTALL)
_DAMAGE = (OSError, ValueError, LookupError, OverflowError, struct.error)


class Elf:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self._data = data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if data[:6] != b"\x7fELF\x02\x01":
            raise ValueError(f"{path} is not a little-endian 64-bit ELF file")
        offset, count, names = struct.unpack_from("<40xQ12xHH", data)
        self._headers = headers = np.frombuffer(data, _SECTION, count, offset)
        self._sections = {
            self._text(headers[names], int(header["name"])): header
            for header in headers
            if header["type"] != _SHT_NOBITS
        }

    def _text(self, table: np.void, offset: int) -> str:
        start = int(table["offset"]) + offset
        return self._data[start : self._data.find(b"\0", start)].decode(errors="replace")

    def _content(self, name: str) -> bytes:
        if (section := self._sections.get(name)) is None:
            return b""
        return self._data[int(section["offset"]) : int(section["offset"]) + int(section["size"])]

    @property
    def build_id(self) -> str:
        notes = b"".join(self._content(name) for name in self._sections if name.startswith(".note"))
        found = _BUILD_ID_NOTE.search(notes)
        return notes[found.end() : found.end() + ord(found[1])].hex() if found else ""

    @property
    def has_lines(self) -> bool:
        return ".debug_line" in self._sections or ".zdebug_line" in self._sections

    def linked_debug_files(self) -> Iterator["Elf"]:
        """Those that .gnu_debuglink names, in the places where GDB looks."""
        link, folder = self._content(".gnu_debuglink"), self.path.parent
        name = link.partition(b"\0")[0].decode(errors="surrogateescape")
        for place in (folder, folder / ".debug", DEBUG_FOLDER / str(folder).lstrip("/")) if name else ():
            other = open_elf(place / name)
            if not other or other.path == self.path or other.build_id != self.build_id:
                continue
            if self.build_id or zlib.crc32(other._data) == int.from_bytes(link[-4:], "little"):
                yield other

    def functions_at(self, addresses: Sequence[int]) -> list[str]:
        """The mangled name of the function that covers each address, or ""."""
        section = self._sections.get(".symtab", self._sections.get(".dynsym"))
        if section is None:
            return [""] * len(addresses)
        try:
            texts = self._headers[section["link"]]
            count, offset = int(section["size"]) // _SYMBOL.itemsize, int(section["offset"])
            symbols = np.frombuffer(self._data, _SYMBOL, count, offset)
        except _DAMAGE:
            return [""] * len(addresses)
        is_function = np.isin(symbols["info"] & 15, (_STT_FUNC, _STT_GNU_IFUNC))
        symbols = symbols[is_function & (symbols["section"] != 0) & (symbols["size"] != 0)]
        symbols = symbols[symbols["start"].argsort(kind="stable")]
        starts = np.ascontiguousarray(symbols["start"])
        names: dict[tuple[int, int], str] = {}

        def name_at(address: int, end: int) -> str:
            if not end or address - int(starts[end - 1]) >= (size := int(symbols["size"][end - 1])):
                return ""
            if (end, size) not in names:
                # Of several names for one function, the public one.
                aliases = symbols[starts.searchsorted(starts[end - 1]) : end]
                candidates = (
                    (symbol["info"] >> 4 == _STB_LOCAL, self._text(texts, int(symbol["name"])).split("@")[0])
                    for symbol in aliases[aliases["size"] == size]
                )
                best = min(candidates, key=lambda c: (c[0], len(c[1]) - len(c[1].lstrip("_")), len(c[1])))
                names[end, size] = best[1]
            return names[end, size]

        ends = starts.searchsorted(np.array(addresses, np.uint64), side="right").tolist()
        return list(map(name_at, addresses, ends))


def open_elf(path: Path) -> Elf | None:
    try:
        return Elf(path) if path.is_file() else None
    except _DAMAGE:
        return None


def files_of_build(path: str, build_id: str, ran_by: float) -> list[Elf]:
    """The separate debug file of a binary that ran, and the binary itself, as far as they are still here.

    Without a build identifier, a binary that was written after the time `ran_by` is taken for another.
    """
    binary = open_elf(Path(path))
    if binary and (binary.build_id != build_id or (not build_id and binary.path.stat().st_mtime > ran_by)):
        binary = None
    debug = None
    if re.fullmatch("[0-9a-f]{4,}", build_id):
        debug = open_elf(DEBUG_FOLDER / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug")
    if binary and not debug and not binary.has_lines:
        debug = next(binary.linked_debug_files(), None)
    return [file for file in (debug, binary) if file]
