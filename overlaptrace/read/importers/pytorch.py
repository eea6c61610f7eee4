"""PyTorch profiler JSON, as Kineto writes it for CUDA and ROCm: one file for each rank."""

import gzip
import json
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.errors import TraceError
from overlaptrace.read.device_tables import look_up, raw
from overlaptrace.read.importers.assemble import Profile
from overlaptrace.trace import NONE
from overlaptrace.units import format_bytes

GZIP_MAGIC = b"\x1f\x8b"
MOST_BYTES = 1 << 30  # of JSON, after decompression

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


class _Event(NamedTuple):
    category: str
    name: str
    start_us: float
    took_us: float
    pid: int
    thread: int
    device: int
    context: int
    stream: int
    correlation: int
    event_correlation: int
    bytes: int


def looks_like_json(head: bytes) -> bool:
    return head.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] in (b"{", b"[")


def _integer(value: Any, otherwise: int = NONE) -> int:
    if isinstance(value, str) and (digits := re.search(r"\d{1,18}$", value)):  # such as "stream 7"
        return int(digits[0])
    return value if isinstance(value, int) and abs(value) < 2**63 else otherwise


def _time(value: Any) -> float:
    return float(value) if isinstance(value, int | float) and abs(value) < 2**53 else np.nan


def _text(value: Any) -> str:
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def _shrink(fields: dict[str, Any]) -> Any:
    """Called on each object as it is parsed, so that the events never all exist as dictionaries."""
    if "ph" not in fields:
        return fields
    category, more = _text(fields.get("cat")).lower(), fields.get("args")
    if fields["ph"] != "X" or category not in _CATEGORIES:
        return None
    more = more if isinstance(more, dict) else {}
    pid, thread = _integer(fields.get("pid")), _integer(fields.get("tid"))
    return _Event(
        category,
        _text(fields.get("name")),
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


def _contents(path: Path) -> bytes:
    too_large = TraceError(
        f"{path} holds more than {format_bytes(MOST_BYTES)} of JSON, the most that import reads; "
        "profile fewer steps"
    )
    if path.stat().st_size > MOST_BYTES:
        raise too_large
    with path.open("rb") as file:
        compressed = file.read(2) == GZIP_MAGIC
    if not compressed:
        return path.read_bytes()
    with gzip.open(path) as file:
        if not looks_like_json(file.read(4096)):
            raise TraceError(f"{path} is compressed, and not JSON; decompress a SQLite export first")
        # The size in a gzip trailer wraps round, and is junk in a truncated file. Seeking keeps nothing.
        if file.seek(MOST_BYTES + 1) > MOST_BYTES:
            raise too_large
        file.seek(0)
        return file.read()


def _parse(path: Path) -> tuple[dict[str, Any], pd.DataFrame]:
    try:
        # Kineto does not escape control characters in names.
        text = _contents(path).decode("utf-8-sig", "replace")
        document = json.loads(text, object_hook=_shrink, strict=False)
    except (ValueError, EOFError, RecursionError, gzip.BadGzipFile, zlib.error) as error:
        raise TraceError(f"{path} is damaged or cut off ({error}); copy or export it again") from error
    if isinstance(document, list):
        document = {"traceEvents": document}
    if not isinstance(document, dict) or not isinstance(document.get("traceEvents"), list):
        raise TraceError(f"{path} is JSON, but not a PyTorch profiler trace: it has no traceEvents")
    events = [event for event in document["traceEvents"] if isinstance(event, _Event)]
    return document, pd.DataFrame(events, columns=_Event._fields)


def _work(events: pd.DataFrame) -> pd.DataFrame:
    kind = events["category"].map(_WORK)
    direction = events["name"].str.extract(f"({'|'.join(_DIRECTIONS)})", expand=False).map(_DIRECTIONS)
    return raw(
        "work",
        **events[["start_ns", "end_ns", "name", "device", "context", "stream", "correlation", "bytes"]],
        kind=kind,
        direction=direction.where(direction.notna() & (kind == "copy"), "unknown"),
    )


def read(path: Path) -> list[Profile]:
    document, events = _parse(path)
    is_work = events["category"].isin(_WORK)
    # Work whose timing was lost is written with time 0.
    timed = events["start_us"].notna() & events["took_us"].notna()
    timed &= ~(is_work & (events["start_us"] == 0) & (events["took_us"] == 0))
    if not (timed & is_work).any():
        raise TraceError(
            f"{path} has no GPU activity; add ProfilerActivity.CUDA to torch.profiler's `activities`"
        )
    unreadable, events = int((~timed).sum()), events[timed]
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
        profiler="PyTorch profiler",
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
        host=_text(document.get("host_name")),
        unreadable=unreadable,
    )
    if profile.is_empty:
        raise TraceError(f"{path} is damaged: none of its GPU events has a valid time; export it again")
    return [profile]
