"""Walks a JSON file of any size, plain or gzip, holding one small value at a time.

The values themselves are parsed by the standard library, which unlike the streaming parsers takes what
profilers really write: control characters in names, NaN, and integers of 64 bits without a sign.
"""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from overlaptrace.errors import TraceError
from overlaptrace.units import format_bytes

GZIP_MAGIC = b"\x1f\x8b"
MOST_BYTES = 64 << 30  # after decompression
# Real traces shrink by 10 to 40 times, and gzip can reach 1,000. A small file may shrink by any amount.
MOST_EXPANSION, FREE_BYTES = 250, 1 << 20
MOST_VALUE_BYTES = 8 << 20
DEEPEST = 64
_CHUNK_BYTES = 1 << 20
# Few enough for their values to stay in the cache.
_BATCH_CHARACTERS = 1 << 14
# An error this near the end of the text may be a number, a keyword or an escape that goes on.
_LONGEST_TOKEN = 64
_BLANK = re.compile(r"\s*")
_COMMA = re.compile(r"\s*,\s*")


class CutShort(Exception):
    """The file ended inside a value."""


class JsonStream:
    """A cursor. Whoever is given a key or an element must take its value before asking for the next."""

    def __init__(self, path: Path, stored: BinaryIO, on_progress: Callable[[float], None]) -> None:
        self._path, self._stored, self._on_progress = path, stored, on_progress
        self._stored_bytes, is_gzip = path.stat().st_size, stored.read(2) == GZIP_MAGIC
        stored.seek(0)
        self._file: Any = gzip.GzipFile(fileobj=stored) if is_gzip else stored
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._parse = json.JSONDecoder(strict=False).raw_decode
        self._text, self._at, self._passed, self._bytes = "", 0, 0, 0
        # Where the text is not JSON, this is given all that is in hand, for a second try.
        self.mend: Callable[[str], str] = str

    def _refuse(self, what: str) -> TraceError:
        return TraceError(f"{self._path} {what}, the most that import reads")

    def _damaged(self, why: object, at: int) -> TraceError:
        where = f"near character {self._passed + at + 1:,}"
        return TraceError(f"{self._path} is damaged ({why}, {where}); copy or export it again")

    def _read_more(self) -> bool:
        try:
            # Unlike `read`, it keeps what it has decompressed when the file then proves cut off.
            data = self._file.read1(_CHUNK_BYTES)
        except EOFError:
            return False
        except (gzip.BadGzipFile, zlib.error) as error:
            raise self._damaged(error, len(self._text)) from error
        self._bytes += len(data)
        if max(self._bytes, self._stored_bytes) > MOST_BYTES:
            raise self._refuse(f"holds over {format_bytes(MOST_BYTES)} of JSON")
        if self._bytes > FREE_BYTES + MOST_EXPANSION * self._stored.tell():
            raise self._refuse(f"expands over {MOST_EXPANSION} times")
        self._on_progress(self._stored.tell() / max(self._stored_bytes, 1))
        self._passed += self._at
        self._text, self._at = self._text[self._at :] + self._decoder.decode(data), 0
        return bool(data)

    def _double(self) -> bool:
        """Reads as much again as is in hand, so that a long value is parsed only a few times."""
        if (held := len(self._text) - self._at) > MOST_VALUE_BYTES:
            raise self._refuse(f"has one value of over {format_bytes(MOST_VALUE_BYTES)}")
        while len(self._text) - self._at <= 2 * held and self._read_more():
            pass
        return len(self._text) - self._at > held

    def peek(self) -> str:
        """The first character of what comes next."""
        while (at := _BLANK.match(self._text, self._at).end()) == len(self._text):  # type: ignore[union-attr]
            self._at = at
            if not self._read_more():
                raise CutShort
        self._at = at
        return self._text[at]

    def _take(self, expected: str) -> str:
        if (found := self.peek()) not in expected:
            raise self._damaged(f"expecting {' or '.join(expected)}", self._at)
        self._at += 1
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._parse(self._text, self._at)
            except RecursionError as error:
                raise TraceError(f"{self._path} is nested more deeply than import reads") from error
            except json.JSONDecodeError as error:
                at = self._passed + error.pos
                may_go_on = error.pos >= len(self._text) - _LONGEST_TOKEN or error.msg.startswith(
                    "Unterminated"
                )
                # A small value must be in hand whole to be mended.
                if (may_go_on or len(self._text) - self._at < _BATCH_CHARACTERS) and self._double():
                    continue
                if (mended := self.mend(rest := self._text[self._at :])) != rest:
                    self._text = self._text[: self._at] + mended
                    continue
                if may_go_on:
                    raise CutShort from error
                raise self._damaged(error.msg.removesuffix(" at").lower(), at - self._passed) from error
            except ValueError as error:
                raise self._damaged("a number is too long", self._at) from error
            # A number may go on in the next chunk.
            length, is_near_end = end - self._at, end > len(self._text) - _LONGEST_TOKEN
            if not (is_near_end and isinstance(value, int | float) and self._double()):
                self._at += length
                return value

    def _parts(self, brackets: str) -> Iterator[None]:
        self._take(brackets[0])
        while self.peek() != brackets[1]:
            yield
            if comma := _COMMA.match(self._text, self._at):
                self._at = comma.end()
            elif self._take("," + brackets[1]) != ",":
                return
        self._at += 1

    def keys(self) -> Iterator[str]:
        """Of the object that comes next."""
        for _ in self._parts("{}"):
            if self.peek() != '"':
                raise self._damaged("expecting a name", self._at)
            key = self.value()
            self._take(":")
            yield key

    def elements(self) -> Iterator[None]:
        """Stops before each one of the array that comes next."""
        return self._parts("[]")

    def values(self) -> Iterator[Any]:
        return (self.value() for _ in self.elements())

    def batches(self, element_end: re.Pattern[str]) -> Iterator[list[Any]]:
        """As `values`, but quicker. The pattern finds where an element probably ends, with more to follow."""
        singly_until = 0
        for _ in self.elements():
            batch = None
            if self._passed + self._at >= singly_until:
                found = element_end.search(self._text, self._at + _BATCH_CHARACTERS)
                singly_until = self._passed + (found.end() if found else len(self._text))
                batch = found and self._elements_until(found.end())
            yield batch or [self.value()]

    def _elements_until(self, end: int) -> list[Any] | None:
        try:
            elements, length = self._parse(array := f"[{self._text[self._at : end]}]")
        except (ValueError, RecursionError):
            return None
        if length != len(array):
            return None
        self._at = end
        return elements

    def skip(self, depth: int = 0) -> None:
        """Passes over a value of any size."""
        if depth > DEEPEST:
            raise TraceError(f"{self._path} is nested more deeply than import reads")
        try:
            # Most lie wholly in the text that is in hand.
            if self.peek() in "{[":
                self._at = self._parse(self._text, self._at)[1]
                return
        except (ValueError, RecursionError):
            for _ in self.keys() if self.peek() == "{" else self.elements():
                self.skip(depth + 1)
            return
        self.value()


@contextmanager
def open_json(path: Path, on_progress: Callable[[float], None]) -> Iterator[JsonStream]:
    with path.open("rb") as stored:
        yield JsonStream(path, stored, on_progress)


def integer(value: Any, otherwise: int = -1) -> int:
    """A tool that rewrites a file may write 7 as 7.0."""
    if type(value) is float and value.is_integer():
        value = int(value)
    return value if type(value) is int and abs(value) < 2**63 else otherwise


def text(value: Any) -> str:
    """JSON can hold half of a surrogate pair, which cannot be written out again."""
    if not isinstance(value, str):
        return ""
    return value if value.isascii() else value.encode(errors="replace").decode()
