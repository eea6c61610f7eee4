"""rocprofv3's JSON. Its records give numbers, and tables elsewhere in the file their names."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from overlaptrace.errors import TraceError
from overlaptrace.read.device_tables import mapped, raw
from overlaptrace.read.importers.json_stream import CutShort, JsonStream, integer, open_json, text
from overlaptrace.read.importers.profile import Profile, Profiles, Reading, Rows
from overlaptrace.trace import DIRECTIONS, NONE
from overlaptrace.units import counted

PROFILER = "rocprofv3"
_TOOL = "rocprofiler-sdk-tool"
_SECTIONS = ("kernel_dispatch", "memory_copy", "hip_api", "marker_api")
_NUMBERS = (
    "start_ns",
    "end_ns",
    "thread",
    "correlation",
    "kind",
    "operation",
    "agent",
    "stream",
    "kernel",
    "bytes",
)
_GPU_AGENT = 2
_MOST_OPERATIONS = 1 << 20  # of one kind


def recognises(path: Path, head: bytes) -> bool:
    return re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"' + _TOOL.encode(), head) is not None


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _objects(stream: JsonStream) -> Iterator[dict[str, Any]]:
    if stream.peek() == "[":
        yield from (value for value in stream.values() if isinstance(value, dict))
    else:
        stream.skip()


def _keys(stream: JsonStream) -> Iterator[str]:
    if stream.peek() == "{":
        yield from stream.keys()
    else:
        stream.skip()


def _direction(operation: str) -> str:
    direction = operation.lower().replace("_", "-").removeprefix("memory-copy-")
    return direction if direction in DIRECTIONS else "unknown"


class _Process:
    def __init__(self, path: Path, reading: Reading) -> None:
        self._path, self._metadata = path, None
        self._records = {name: Rows(reading, path, **dict.fromkeys(_NUMBERS, int)) for name in _SECTIONS}
        self._gpus: dict[int, int] = {}
        self._kernels: dict[int, str] = {}
        self._operations: dict[tuple[int, int], str] = {}
        self._messages: dict[int, str] = {}

    def _add(self, section: str, record: dict[str, Any]) -> None:
        dispatch = record.get("dispatch_info")
        # A copy to the host belongs to the GPU that it comes from.
        agent = _at(dispatch, "agent_id", "handle") if dispatch else _at(record, "dst_agent_id", "handle")
        if not dispatch and integer(agent) not in self._gpus:
            agent = _at(record, "src_agent_id", "handle")
        # Early versions name no stream. A queue may serve several.
        stream = (
            _at(record, "stream_id", "handle")
            if "stream_id" in record
            else _at(dispatch, "queue_id", "handle")
        )
        fields = (
            *(record.get(name) for name in ("start_timestamp", "end_timestamp", "thread_id")),
            _at(record, "correlation_id", "internal"),
            *(record.get(name) for name in ("kind", "operation")),
            *(agent, stream, _at(dispatch, "kernel_id"), record.get("bytes")),
        )
        self._records[section].add(tuple(map(integer, fields)))

    def _read_strings(self, stream: JsonStream) -> None:
        for key in _keys(stream):
            if key == "buffer_records":
                for kind, entry in enumerate(_objects(stream)):
                    names = names if isinstance(names := entry.get("operations"), list) else []
                    self._operations |= {(kind, number): text(name) for number, name in enumerate(names)}
            elif key == "marker_api":
                shared: dict[str, str] = {}
                for entry in _objects(stream):
                    message = text(entry.get("value"))
                    self._messages[integer(entry.get("key"))] = shared.setdefault(message, message)
            else:
                stream.skip()

    def read(self, stream: JsonStream) -> None:
        for key in _keys(stream):
            if key == "metadata":
                self._metadata = stream.value()
            elif key == "agents":
                for agent in (own for own in _objects(stream) if own.get("type") == _GPU_AGENT):
                    number = integer(agent.get("gpu_index"), len(self._gpus))
                    self._gpus[integer(_at(agent, "id", "handle"))] = number % 2**31
            elif key == "kernel_symbols":
                for symbol in _objects(stream):
                    name = text(symbol.get("formatted_kernel_name")) or text(symbol.get("kernel_name"))
                    self._kernels[integer(symbol.get("kernel_id"))] = name.removesuffix(".kd")
                self._kernels.pop(NONE, None)
            elif key == "strings":
                self._read_strings(stream)
            elif key == "buffer_records":
                for section in _keys(stream):
                    if section not in _SECTIONS:
                        stream.skip()
                        continue
                    for record in _objects(stream):
                        self._add(section, record)
            else:
                stream.skip()

    def _table(self, section: str) -> pd.DataFrame:
        """With the operation's name. A record with no time gets one that the Profile counts as invalid."""
        rows = self._records[section].table()
        operation = rows.pop("kind") * _MOST_OPERATIONS + rows.pop("operation")
        return rows.assign(
            name=mapped(operation, lambda number: self._operations.get(divmod(number, _MOST_OPERATIONS), "")),
            end_ns=rows["end_ns"].where(rows["start_ns"] > 0, -(2**62)),
            device=rows["agent"].map(self._gpus).fillna(0).astype(int),
        )

    def profile(self) -> Profile:
        kernels, copies, calls, marks = map(self._table, _SECTIONS)
        direction = mapped(copies["name"], _direction)
        span, on_stream = ["start_ns", "end_ns"], ["start_ns", "end_ns", "device", "stream", "correlation"]
        work = (
            raw(
                "work",
                **kernels[on_stream],
                name=mapped(kernels["kernel"], lambda number: self._kernels.get(number, "")),
            ),
            raw(
                "work",
                **copies[on_stream],
                kind="copy",
                name=mapped(direction, "copy {}".format),
                direction=direction,
                bytes=copies["bytes"].clip(0, 2**50),
            ),
        )
        marks = marks[marks["name"].str.contains("Range").astype(bool)]
        message = mapped(marks["correlation"], self._messages.get).fillna(marks["name"])
        return Profile(
            path=self._path,
            epoch_ns=0,
            pid=integer(_at(self._metadata, "pid")),
            work=pd.concat(work, ignore_index=True) if len(copies) else work[0],
            calls=raw("calls", **calls[[*span, "thread", "correlation"]], function=calls["name"]),
            ranges=raw("ranges", **marks[[*span, "thread"]], name=message),
            host=text(_at(self._metadata, "node", "hostname")),
        )


def _processes(path: Path, reading: Reading, run: Profiles) -> list[Profile]:
    found, is_cut = [], False
    with open_json(path, partial(reading.advance, path)) as stream:
        try:
            for key in _keys(stream):
                if key != _TOOL:
                    stream.skip()
                    continue
                for _ in stream.elements() if stream.peek() == "[" else [None]:
                    found.append(_Process(path, reading))
                    found[-1].read(stream)
        except CutShort:
            is_cut = True
    profiles = [profile for own in found if not (profile := own.profile()).is_empty]
    if is_cut and not profiles:
        raise TraceError(f"{path} is cut off before its first kernel; copy or export it again")
    if is_cut:
        run.cut_short(path)
    if unnamed := sum(int((own.work["name"] == "").sum()) for own in profiles):
        run.gaps.append(f"{path.name} has no name for {counted(unnamed, 'kernel')}, so any may communicate.")
    return profiles


def read(paths: Sequence[Path], reading: Reading) -> Profiles:
    run = Profiles(
        PROFILER,
        notes=["rocprofv3 records no MPI calls, so any time in them is not counted as communication."],
    )
    # A launcher, or a helper that the program starts, leaves a file with no work.
    run.processes = [profile for path in paths for profile in _processes(path, reading, run)]
    if not run.processes:
        raise TraceError(
            f"{paths[0]} has no kernels or copies with a time; "
            "record with `rocprofv3 --runtime-trace --output-format json`"
        )
    # Each host counts from its own boot.
    firsts: dict[str, int] = {}
    for profile in run.processes:
        firsts[profile.host] = min(firsts.get(profile.host, 2**63), profile.span()[0])
    for profile in run.processes:
        profile.epoch_ns = -firsts[profile.host]
    return run
