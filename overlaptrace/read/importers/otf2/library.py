"""Reads an archive through the OTF2 C library, in a child process.

The library trusts its files. On a damaged one it prints at length, and may abort. The otf2 package brings the
library; its own readers are left aside, since they take microseconds for an event and refuse EZTrace's files.
"""

import contextlib
import ctypes
import enum
import faulthandler
import functools
import os
import pickle
import resource
import shutil
import signal
import tempfile
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from ctypes import POINTER, byref, c_char_p, c_int64, c_uint8, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from overlaptrace.errors import TraceError
from overlaptrace.resources import loops_library

# As in events.c.
Kind = enum.IntEnum(
    "Kind",
    "ENTER LEAVE ATTRIBUTE SEND ISEND RECV IRECV IRECV_REQUEST ISEND_COMPLETE CANCELLED COLLECTIVE "
    "COLLECTIVE_REQUEST COLLECTIVE_COMPLETE COPY COPY_COMPLETE FLUSH SWITCH",
    start=0,
)
_FIELDS = ("kind", "time", "subject", "peer", "comm", "tag", "bytes", "received", "request")
EVENT = np.dtype([(name, np.int64) for name in _FIELDS])
FIRST_CONTEXT = 1 << 32
_EVENTS = (
    *("Enter", "Leave", "CallingContextEnter", "CallingContextLeave", "BufferFlush", "MeasurementOnOff"),
    *("MpiSend", "MpiRecv", "MpiIsend", "MpiIrecv", "MpiIrecvRequest", "MpiIsendComplete"),
    *("MpiRequestCancelled", "MpiCollectiveEnd", "NonBlockingCollectiveRequest"),
    *("NonBlockingCollectiveComplete", "RmaPut", "RmaGet", "RmaOpCompleteBlocking"),
)
# The leading arguments of each definition's callback, in the codes of the struct module.
_DEFINITIONS = {
    "ClockProperties": "QQ",
    "String": "Is",
    "Attribute": "II",
    "SystemTreeNode": "IIII",
    "LocationGroup": "IIBII",
    "Location": "QIBQI",
    "Region": "IIIIBBIII",
    "Group": "IIBBIIP",
    "Comm": "III",
    "InterComm": "IIII",
    "SourceCodeLocation": "III",
    "CallingContext": "IIII",
}
_TYPES: dict[str, Any] = {"B": c_uint8, "I": c_uint32, "Q": c_uint64, "s": c_char_p, "P": POINTER(c_uint64)}
BATCH_EVENTS = 1 << 16
_MOST_ATTRIBUTES = 12
_END_OF_FILE, _END_OF_BUFFER = b"\2", b"\1"
# A file of local definitions that holds none: a chunk's header, and those two marks.
_EMPTY_BYTES = 20
_POSIX = 1


class Failed(Exception):
    """The library gave an error, or ended the process."""


class _Batch(ctypes.Structure):
    _fields_ = (
        ("events", c_void_p),
        ("count", c_int64),
        ("most_attributes", c_int64),
        ("count_attributes", c_void_p),
        ("get_attribute", c_void_p),
    )


@functools.cache
def load() -> ctypes.CDLL:
    try:
        from _otf2.Config import conf  # type: ignore[import-untyped]
    except (ImportError, OSError) as error:
        raise TraceError(
            "reading an OTF2 archive needs the otf2 package; install it with: pip install otf2"
        ) from error
    # A handle of our own, so that the package's idea of each signature stays apart from ours.
    return ctypes.CDLL(conf.lib._name)


def _call(name: str, *arguments: Any) -> None:
    if getattr(load(), f"OTF2_{name}")(*arguments):
        raise Failed(name)


def _handle(name: str, *arguments: Any) -> c_void_p:
    function = getattr(load(), f"OTF2_{name}")
    function.restype = c_void_p
    if not (address := function(*arguments)):
        raise Failed(name)
    return c_void_p(address)


def _in_child(produce: Callable[[], Iterator[Any]]) -> Generator[Any, None, None]:
    """What `produce` yields there. Its OSError is raised here, and any other end as Failed."""
    load()
    source, sink = os.pipe()
    if not (child := os.fork()):
        try:
            os.close(source)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            with open(sink, "wb") as pipe:
                try:
                    for item in produce():
                        pickle.dump(item, pipe, pickle.HIGHEST_PROTOCOL)
                        pipe.flush()
                    pickle.dump(None, pipe)
                except OSError as error:
                    pickle.dump(error, pipe)
        finally:
            os._exit(0)
    os.close(sink)
    try:
        with open(source, "rb") as answers:
            while (item := pickle.load(answers)) is not None:
                if isinstance(item, OSError):
                    raise item
                yield item
    except (EOFError, pickle.UnpicklingError) as error:
        raise Failed from error
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def is_whole(path: Path) -> bool:
    if not path.is_file() or path.stat().st_size < _EMPTY_BYTES:
        return False
    with path.open("rb") as file:
        file.seek(-2, os.SEEK_END)
        return file.read() == _END_OF_FILE + _END_OF_BUFFER


def part(anchor: Path, location: int, suffix: str) -> Path:
    return anchor.with_suffix("") / f"{location}{suffix}"


def has_definitions(anchor: Path, location: int) -> bool:
    return is_whole(path := part(anchor, location, ".def")) and path.stat().st_size > _EMPTY_BYTES


@contextlib.contextmanager
def _mended(anchor: Path, cut: Path, *others: Path) -> Iterator[Path]:
    """An archive with a copy of the file that is cut short, and end marks behind that.

    The library would read on into stale memory. Now it stops, though its last record may be partly marks.
    """
    with tempfile.TemporaryDirectory(prefix="overlaptrace-") as folder:
        Path(folder, anchor.stem).mkdir()
        for path in (anchor, *others):
            Path(folder, path.relative_to(anchor.parent)).symlink_to(path.absolute())
        with open(shutil.copyfile(cut, Path(folder, cut.relative_to(anchor.parent))), "ab") as file:
            file.write(_END_OF_FILE * (1 << 16))
        yield Path(folder, anchor.name)


def _open(anchor: Path) -> c_void_p:
    reader = _handle("Reader_Open", os.fsencode(anchor))
    _call("Reader_SetSerialCollectiveCallbacks", reader)
    return reader


def _text(name: str, reader: c_void_p, *arguments: Any) -> str:
    text = c_char_p()
    with contextlib.suppress(Failed):
        _call(name, reader, *arguments, byref(text))
    return (text.value or b"").decode(errors="replace")


def anchor_facts(anchor: Path, properties: Sequence[str]) -> dict[str, str]:
    """The creator, and each of the properties or ""."""

    def produce() -> Iterator[dict[str, str]]:
        reader, substrate = _open(anchor), c_uint8()
        _call("Reader_GetFileSubstrate", reader, byref(substrate))
        found = {name: _text("Reader_GetProperty", reader, name.encode()) for name in properties}
        yield found | {"creator": _text("Reader_GetCreator", reader)} if substrate.value == _POSIX else {}

    with contextlib.suppress(Failed):
        (facts,) = _in_child(produce)
        if facts:
            return facts
    raise TraceError(
        f"{anchor} is damaged, or in a form that the otf2 package cannot read, such as SION's or a newer "
        "version's; copy it again, or run: pip install --upgrade otf2"
    )


def _definitions(anchor: Path, most: int) -> Iterator[tuple[list[tuple[str, tuple]], bool]]:
    records: list[tuple[str, tuple]] = []

    def keep(name: str, _: Any, *values: Any) -> int:
        if name == "Group":
            values = (*values[:-2], np.array(values[-1][: values[-2]], np.uint64))
        records.append((name, values))
        return 0

    reader, callbacks, kept = _open(anchor), _handle("GlobalDefReaderCallbacks_New"), []
    for name, codes in _DEFINITIONS.items():
        signature = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, *(_TYPES[code] for code in codes))
        kept.append(signature(functools.partial(keep, name)))
        _call(f"GlobalDefReaderCallbacks_Set{name}Callback", callbacks, kept[-1])
    own = _handle("Reader_GetGlobalDefReader", reader)
    _call("Reader_RegisterGlobalDefCallbacks", reader, own, callbacks, None)
    try:
        _call("Reader_ReadGlobalDefinitions", reader, own, c_uint64(most), byref(c_uint64()))
    except Failed:
        yield records, False
    else:
        yield records, True


def definitions(anchor: Path) -> tuple[dict[str, list[tuple]], bool]:
    """The global ones by type, and whether they are all there."""
    path, found = anchor.with_suffix(".def"), defaultdict(list)
    whole, records = is_whole(path), []
    with contextlib.nullcontext(anchor) if whole else _mended(anchor, path) as readable:
        try:
            ((records, is_read),) = _in_child(lambda: _definitions(readable, path.stat().st_size))
        except Failed:
            is_read = False
    for name, values in records if whole and is_read else records[:-1]:
        found[name].append(values)
    return found, whole and is_read


def _events(anchor: Path, locations: Sequence[int]) -> Iterator[np.ndarray | bool]:
    """For each location its batches, and then whether the library read it without error."""
    own, callbacks = ctypes.CDLL(str(loops_library())), _handle("EvtReaderCallbacks_New")
    for name in _EVENTS:
        _call(f"EvtReaderCallbacks_Set{name}Callback", callbacks, getattr(own, f"otf2_{name}"))
    events = np.empty(BATCH_EVENTS * (1 + _MOST_ATTRIBUTES), EVENT)
    helpers = (load().OTF2_AttributeList_GetNumberOfElements, load().OTF2_AttributeList_GetAttributeByIndex)
    batch = _Batch(events.ctypes.data, 0, _MOST_ATTRIBUTES, *(ctypes.cast(f, c_void_p) for f in helpers))
    reader, count = _open(anchor), c_uint64()
    for location in locations:
        _call("Reader_SelectLocation", reader, c_uint64(location))
    _call("Reader_OpenDefFiles", reader)
    _call("Reader_OpenEvtFiles", reader)
    for location in locations:
        stream = _handle("Reader_GetEvtReader", reader, c_uint64(location))
        # They hold the location's clock offsets, and map its own numbers to the archive's.
        if has_definitions(anchor, location):
            local = _handle("Reader_GetDefReader", reader, c_uint64(location))
            most = c_uint64(part(anchor, location, ".def").stat().st_size)
            _call("Reader_ReadLocalDefinitions", reader, local, most, byref(count))
            _call("Reader_CloseDefReader", reader, local)
        _call("Reader_RegisterEvtCallbacks", reader, stream, callbacks, byref(batch))
        # An event takes at least a byte. Past a damaged end mark, the library would go round its last chunk.
        room, error, count.value = part(anchor, location, ".evt").stat().st_size, 0, BATCH_EVENTS
        while count.value == BATCH_EVENTS and room > 0 and not error:
            batch.count = 0
            error = load().OTF2_Reader_ReadLocalEvents(reader, stream, c_uint64(BATCH_EVENTS), byref(count))
            room -= count.value
            if batch.count:
                yield events[: batch.count]
        yield not error and room > 0
        _call("Reader_CloseEvtReader", reader, stream)


class Events:
    """Gives the events of the locations, which must be asked for in this order."""

    def __init__(self, anchor: Path, locations: Sequence[int]) -> None:
        self._anchor = anchor
        self._child: Generator[Any, None, None] | None = None
        self._whole = dict.fromkeys(own for own in locations if is_whole(part(anchor, own, ".evt")))

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = None

    def of(self, location: int) -> Iterator[np.ndarray]:
        """Batches of EVENT. Failed follows the last if the file is cut short or damaged."""
        if location not in self._whole:
            yield from self._until_cut(location)
            raise Failed
        if not self._child:
            self._child = _in_child(functools.partial(_events, self._anchor, list(self._whole)))
        del self._whole[location]
        is_read = None
        try:
            while isinstance(item := next(self._child), np.ndarray):
                yield item
            is_read = item
        finally:
            if is_read is None:
                self.close()
        if not is_read:
            raise Failed

    def _until_cut(self, location: int) -> Iterator[np.ndarray]:
        anchor, held = self._anchor, np.empty(0, EVENT)
        with _mended(anchor, part(anchor, location, ".evt"), part(anchor, location, ".def")) as readable:
            for item in _in_child(functools.partial(_events, readable, [location])):
                if isinstance(item, np.ndarray):
                    events = np.concatenate([held, item])
                    held = events[-1:]
                    yield events[:-1]
