"""PyTorch profiler JSON, as Kineto writes it for CUDA and ROCm: one file for each rank."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.errors import TraceError
from overlaptrace.read.device_tables import look_up, raw
from overlaptrace.read.importers.json_stream import CutShort, JsonStream, integer, open_json, text
from overlaptrace.read.importers.profile import Profile, Profiles, Reading, Rows
from overlaptrace.trace import NONE

PROFILER = "PyTorch profiler"

# Categories in lower case. The short ones are from before PyTorch 1.12.
_WORK = {
    "kernel": "kernel",
    "gpu_memcpy": "copy",
    "memcpy": "copy",
    "gpu_memset": "memset",
    "memset": "memset",
}
_CALLS = ("cuda_runtime", "cuda_driver", "runtime")
_RANGES = {"user_annotation": "marked", "cpu_op": "sampled", "operator": "sampled"}
_CATEGORIES = {*_WORK, *_CALLS, *_RANGES, "cuda_sync"}
_DIRECTIONS = {
    "HtoD": "host-to-device",
    "DtoH": "device-to-host",
    "DtoD": "device-to-device",
    "PtoP": "device-to-device",
    "HtoH": "host-to-host",
}


_COLUMNS = {"category": str, "name": str, "start_us": float, "took_us": float} | dict.fromkeys(
    ("pid", "thread", "device", "context", "stream", "correlation", "event_correlation", "bytes"), int
)
_FACTS = ("distributedInfo", "baseTimeNanoseconds", "host_name")


def recognises(path: Path, head: bytes) -> bool:
    return head.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] in (b"{", b"[")


def _integer(value: Any, otherwise: int = NONE) -> int:
    if isinstance(value, str) and (digits := re.search(r"\d{1,18}$", value)):  # such as "stream 7"
        return int(digits[0])
    return integer(value, otherwise)


def _time(value: Any) -> float:
    return float(value) if isinstance(value, int | float) and abs(value) < 2**53 else np.nan


def _read_events(stream: JsonStream, events: Rows) -> None:
    for fields in stream.values():
        if not isinstance(fields, dict) or fields.get("ph") != "X":
            continue
        if (category := text(fields.get("cat")).lower()) not in _CATEGORIES:
            continue
        more = more if isinstance(more := fields.get("args"), dict) else {}
        pid, thread = _integer(fields.get("pid")), _integer(fields.get("tid"))
        row = (
            category,
            text(fields.get("name")),
            _time(fields.get("ts")),
            _time(fields.get("dur")),
            pid,
            thread,
            _integer(more.get("device"), pid) % 2**31,
            _integer(more.get("context"), 0),
            _integer(more.get("stream"), thread),
            _integer(more.get("correlation")),
            _integer(more.get("wait_on_cuda_event_record_corr_id")),
            max(_integer(more.get("bytes")), 0),
        )
        events.add(row)


def _parse(path: Path, reading: Reading) -> tuple[dict[str, Any], pd.DataFrame, bool]:
    """Its _FACTS, its events, and whether it is cut short."""
    facts, events, has_events = {}, Rows(reading, path, **_COLUMNS), False
    with open_json(path, partial(reading.advance, path)) as stream:
        try:
            for key in stream.keys() if stream.peek() == "{" else ["traceEvents"]:
                if key == "traceEvents" and stream.peek() == "[":
                    has_events = True
                    _read_events(stream, events)
                elif key in _FACTS:
                    facts[key] = stream.value()
                else:
                    stream.skip()
        except CutShort:
            return facts, events.table(), True
    if not has_events:
        raise TraceError(f"{path} is JSON, but not a PyTorch profiler trace: it has no traceEvents")
    return facts, events.table(), False


def _work(events: pd.DataFrame) -> pd.DataFrame:
    kind = events["category"].map(_WORK)
    direction = events["name"].str.extract(f"({'|'.join(_DIRECTIONS)})", expand=False).map(_DIRECTIONS)
    return raw(
        "work",
        **events[["start_ns", "end_ns", "name", "device", "context", "stream", "correlation", "bytes"]],
        kind=kind,
        direction=direction.where(direction.notna() & (kind == "copy"), "unknown"),
    )


def _profile(path: Path, document: dict[str, Any], events: pd.DataFrame) -> Profile:
    is_work = events["category"].isin(_WORK)
    # Work whose timing was lost is written with time 0.
    timed = events["start_us"].notna() & events["took_us"].notna()
    timed &= ~(is_work & (events["start_us"] == 0) & (events["took_us"] == 0))
    if not (timed & is_work).any():
        raise TraceError(
            f"{path} has no GPU activity; add ProfilerActivity.CUDA to torch.profiler's `activities`"
        )
    untimed_work, untimed_calls = (int((~timed & own).sum()) for own in (is_work, ~is_work))
    events = events[timed]
    origin_us = int(events["start_us"].min())
    start, took = (
        np.rint(time.clip(-1e15, 1e15) * 1000).astype(np.int64)
        for time in (events["start_us"] - origin_us, events["took_us"])
    )
    events = events.assign(start_ns=start, end_ns=start + took)
    calls, ranges, syncs = (events[events["category"].isin(c)] for c in (_CALLS, _RANGES, ["cuda_sync"]))
    job = document.get("distributedInfo")
    job = job if isinstance(job, dict) else {}
    rank = _integer(job.get("rank"))
    profile = Profile(
        path=path,
        epoch_ns=_integer(document.get("baseTimeNanoseconds"), 0) + origin_us * 1000,
        pid=int(calls["pid"].iat[0]) if len(calls) else NONE,
        work=_work(events[events["category"].isin(_WORK)]),
        calls=raw(
            "calls",
            **calls[["start_ns", "end_ns", "thread", "correlation"]],
            function=calls["name"],
            **{
                c: look_up(calls, syncs, ["correlation"], c)
                for c in ("context", "stream", "event_correlation")
            },
        ),
        ranges=raw(
            "ranges",
            **ranges[["start_ns", "end_ns", "thread", "name"]],
            source=ranges["category"].map(_RANGES),
        ),
        rank=None if rank == NONE else rank,
        world_size=_integer(job.get("world_size"), 0),
        host=text(document.get("host_name")),
        untimed_work=untimed_work,
        untimed_calls=untimed_calls,
    )
    if profile.is_empty:
        raise TraceError(f"{path} is damaged: none of its GPU events has a valid time; export it again")
    return profile


def read(paths: Sequence[Path], reading: Reading) -> Profiles:
    run = Profiles(PROFILER)
    for path in paths:
        facts, events, is_cut = _parse(path, reading)
        if is_cut and not events["category"].isin(_WORK).any():
            raise TraceError(f"{path} is cut off before its first GPU event; copy or export it again")
        if is_cut:
            run.cut_short(path)
        run.processes.append(_profile(path, facts, events))
    return run
