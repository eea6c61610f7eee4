"""One file's events, as tables. Times are in microseconds, as the file has them."""

import re
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.errors import TraceError
from overlaptrace.read.importers.json_stream import CutShort, integer, open_json, text
from overlaptrace.read.importers.profile import Reading, Rows
from overlaptrace.read.importers.pytorch.mending import mended
from overlaptrace.trace import NONE

# Categories in lower case. The short ones are from before PyTorch 1.12.
WORK = {
    "kernel": "kernel",
    "gpu_memcpy": "copy",
    "memcpy": "copy",
    "gpu_memset": "memset",
    "memset": "memset",
}
CALLS = ("cuda_runtime", "cuda_driver", "runtime", "xpu_runtime", "xpu_driver")
SYNC = "cuda_sync"
_ANNOTATION, _FRAMES = "user_annotation", ("cpu_op", "operator", "python_function")
_ON_DEVICE = {*WORK, *CALLS, SYNC}
_COLLECTIVE = ("c10d::", "_c10d_functional::", "symm_mem::", "nccl:", "xccl:", "record_param_comms")
_ON_HOST = ("gloo:", "mpi:", "ucc:")
STEP = "ProfilerStep#"
_ALWAYS_KEPT = (*_COLLECTIVE, *_ON_HOST, STEP)
_FACTS = ("distributedInfo", "baseTimeNanoseconds", "host_name")
_NEXT_EVENT = re.compile(r'\}(?=,\s*\{\s*"(?:ph|name)")')

_SPAN = {"name": str, "start_us": float, "took_us": float, "thread": int}
_DEVICE_COLUMNS = _SPAN | {"category": str}
_DEVICE_COLUMNS |= dict.fromkeys(
    ("pid", "device", "context", "stream", "correlation", "event_correlation", "bytes"), int
)
FACT_COLUMNS = {"operation": str, "group": str, "peer": int, "sequence": int}


def whole_number(value: Any, otherwise: int = NONE) -> int:
    if isinstance(value, str) and (digits := re.search(r"\d{1,18}$", value)):  # such as "stream 7"
        return int(digits[0])
    return integer(value, otherwise)


def _time(value: Any) -> float:
    return value if type(value) in (float, int) and abs(value) < 2**53 else np.nan


def _collective_facts(more: dict[str, Any]) -> tuple[str, str, int, int]:
    """FACT_COLUMNS. Groups that were made apart can have one name, and a long list of ranks is cut short."""
    name, ranks = more.get("Process Group Name"), more.get("Process Group Ranks")
    return (
        text(more.get("Collective name")),
        "" if name is None and ranks is None else ascii((name, ranks)),
        integer(more.get("Dst Rank", more.get("Src Rank"))),
        integer(more.get("Seq")),
    )


class _Longest:
    """Keeps the longest operators and Python frames, which are also the outermost."""

    def __init__(self, most: int) -> None:
        self._most, self._rows = most, list[tuple]()
        self.longer_than_us = -1.0

    def add(self, row: tuple) -> None:
        self._rows.append(row)
        if len(self._rows) > 2 * self._most:
            self._thin()

    def _thin(self) -> None:
        self.longer_than_us = float(np.sort([row[2] for row in self._rows])[-self._most - 1])
        self._rows = [row for row in self._rows if row[2] > self.longer_than_us]

    def rows(self) -> list[tuple]:
        if len(self._rows) > self._most:
            self._thin()
        return self._rows


@dataclass
class Events:
    path: Path
    facts: dict[str, Any] = field(default_factory=dict)
    on_device: pd.DataFrame = field(default_factory=pd.DataFrame)  # the work, and the calls to its runtime
    kernel_facts: pd.DataFrame = field(default_factory=pd.DataFrame)  # FACT_COLUMNS, by row of `on_device`
    ranges: pd.DataFrame = field(default_factory=pd.DataFrame)
    collectives: pd.DataFrame = field(default_factory=pd.DataFrame)  # the operators, with FACT_COLUMNS
    host_backends: set[str] = field(default_factory=set)  # those that ran collectives on the CPU
    unread: str = ""  # a category that stands in the place of kernels
    frames_from_us: float = -1.0  # operators and Python frames no longer than this were left out
    is_cut_short: bool = False


class _Sorter:
    def __init__(self, events: Events, reading: Reading, most_frames: int) -> None:
        rows = partial(Rows, reading, events.path)
        self._events, self._frames, self._count = events, _Longest(most_frames), 0
        self._on_device, self._kernel_facts = rows(**_DEVICE_COLUMNS), rows(row=int, **FACT_COLUMNS)
        self._ranges, self._collectives = rows(**_SPAN, source=str), rows(**_SPAN, **FACT_COLUMNS)

    def take(self, batch: list[Any]) -> None:
        frames = self._frames
        for fields in batch:
            if (
                type(fields) is not dict
                or fields.get("ph") != "X"
                or type(cat := fields.get("cat")) is not str
            ):
                continue
            if (category := cat.lower()) in _ON_DEVICE:
                self._take_of_device(fields, category)
            elif category not in _FRAMES and category != _ANNOTATION:
                if category.startswith(("mtia", "cuda_profiler_range")):
                    self._events.unread = category
            elif type(name := fields.get("name")) is not str:
                continue
            elif category == _ANNOTATION or name.startswith(_ALWAYS_KEPT):
                self._take_range(fields, text(name), category == _ANNOTATION or name.startswith(STEP))
            elif (took := _time(fields.get("dur"))) > frames.longer_than_us:
                start, thread = _time(fields.get("ts")), whole_number(fields.get("tid"))
                frames.add((sys.intern(text(name)), start, took, thread, "sampled"))

    def _take_range(self, fields: dict[str, Any], name: str, is_marked: bool) -> None:
        span = (name, _time(fields.get("ts")), _time(fields.get("dur")), whole_number(fields.get("tid")))
        self._ranges.add((*span, "marked" if is_marked else "sampled"))
        if name.startswith(_ON_HOST):
            self._events.host_backends.add(name.partition(":")[0])
        elif name.startswith(_COLLECTIVE):
            more = fields.get("args")
            self._collectives.add((*span, *_collective_facts(more if type(more) is dict else {})))

    def _take_of_device(self, fields: dict[str, Any], category: str) -> None:
        more = more if type(more := fields.get("args")) is dict else {}
        pid, thread = whole_number(fields.get("pid")), whole_number(fields.get("tid"))
        row = (
            text(fields.get("name")),
            _time(fields.get("ts")),
            _time(fields.get("dur")),
            thread,
            category,
            pid,
            integer(more.get("device"), pid) % 2**31,
            integer(more.get("context"), 0),
            whole_number(more.get("stream"), thread),
            integer(more.get("correlation")),
            integer(more.get("wait_on_cuda_event_record_corr_id")),
            max(integer(more.get("bytes")), 0),
        )
        self._on_device.add(row)
        if "Collective name" in more:
            self._kernel_facts.add((self._count, *_collective_facts(more)))
        self._count += 1

    def finish(self) -> None:
        for row in self._frames.rows():
            self._ranges.add(row)
        events = self._events
        events.on_device, events.kernel_facts = (
            self._on_device.table(),
            self._kernel_facts.table().set_index("row"),
        )
        events.ranges, events.collectives = self._ranges.table(), self._collectives.table()
        events.frames_from_us = self._frames.longer_than_us


def read_events(path: Path, reading: Reading, most_frames: int) -> Events:
    events, has_events = Events(path), False
    sorter = _Sorter(events, reading, most_frames)
    with open_json(path, partial(reading.advance, path)) as stream:
        stream.mend = mended
        try:
            for key in stream.keys() if stream.peek() == "{" else ["traceEvents"]:
                if key == "traceEvents" and stream.peek() == "[":
                    has_events = True
                    for batch in stream.batches(_NEXT_EVENT):
                        sorter.take(batch)
                elif key in _FACTS:
                    events.facts[key] = stream.value()
                else:
                    stream.skip()
        except CutShort:
            events.is_cut_short = True
    if not has_events and not events.is_cut_short:
        raise TraceError(f"{path} is JSON, but not a PyTorch profiler trace: it has no traceEvents")
    sorter.finish()
    return events
