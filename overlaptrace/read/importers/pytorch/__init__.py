"""PyTorch profiler JSON, as Kineto writes it for CUDA, ROCm and XPU: one file for each rank."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.errors import TraceError
from overlaptrace.read.device_tables import look_up, raw
from overlaptrace.read.importers.json_stream import text
from overlaptrace.read.importers.profile import Profile, Profiles, Reading
from overlaptrace.read.importers.pytorch.collectives import collectives
from overlaptrace.read.importers.pytorch.events import CALLS, SYNC, WORK, Events, read_events, whole_number
from overlaptrace.trace import NONE
from overlaptrace.units import counted, format_seconds

PROFILER = "PyTorch profiler"
# Of all files together, and at least of each. Operators and Python frames decide no figure.
MOST_FRAMES, FRAMES_OF_A_FILE = 400_000, 5000
# Up to this share of the work may have been queued or running when profiling stopped.
MOST_UNFINISHED = 0.2
# A clock that counts from boot, or from earlier, is past this in any profile.
_LONG_AFTER_ZERO_US = 10**9

_DIRECTIONS = {
    "HtoD|[HM]2D": "host-to-device",
    "DtoH|D2[HM]": "device-to-host",
    "DtoD|PtoP|D2D": "device-to-device",
    "HtoH|[HM]2[HM]": "host-to-host",
}
_XPU_SYNCS = {
    **dict.fromkeys(("urEventWait", "zeEventHostSynchronize"), "event-sync"),
    **dict.fromkeys(
        ("urQueueFinish", "zeCommandListHostSynchronize", "zeCommandQueueSynchronize"), "stream-sync"
    ),
}


def recognises(path: Path, head: bytes) -> bool:
    return head.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] in (b"{", b"[")


def _lack_of_work(events: Events) -> str:
    if events.is_cut_short:
        return "is cut off before its first GPU event; copy or export it again"
    if events.unread:
        return f"has no GPU activity but events of the kind {events.unread!r}, which import does not read"
    if backends := " and ".join(sorted(events.host_backends)):
        return (
            f"has no GPU activity, and its collectives ran on the CPU, by {backends}. The profiler does not "
            "record when a thread waits for those, so their overlap is unknown"
        )
    return "has no GPU activity; add ProfilerActivity.CUDA, or XPU, to torch.profiler's `activities`"


def _timed(rows: pd.DataFrame) -> pd.Series:
    """An event whose timing was lost is written with time 0."""
    start, took = rows["start_us"], rows["took_us"]
    is_lost = (start == 0) & ((took == 0) | (start.max() > _LONG_AFTER_ZERO_US))
    return start.notna() & (took >= 0) & ~is_lost


def _in_ns(rows: pd.DataFrame, origin_us: int) -> pd.DataFrame:
    start, took = (
        np.rint(time.clip(-1e15, 1e15) * 1000).astype(np.int64)
        for time in (rows["start_us"] - origin_us, rows["took_us"])
    )
    return rows.drop(columns=["start_us", "took_us"]).assign(start_ns=start, end_ns=start + took)


def _unfinished(work: pd.DataFrame, lost: pd.DataFrame) -> int:
    """How much of the work with no time was launched after all that its stream has timed."""
    latest = lost["stream"].map(work.groupby("stream")["correlation"].max())
    count = int((lost["correlation"] > latest).sum())
    return count * (count <= MOST_UNFINISHED * len(work))


def _work(rows: pd.DataFrame, of_collectives: pd.Index) -> pd.DataFrame:
    kind, direction = rows["category"].map(WORK), pd.Series("unknown", rows.index, dtype=object)
    copies = rows["name"][kind == "copy"]
    for pattern, name in _DIRECTIONS.items():
        direction[copies.index[copies.str.contains(pattern)]] = name
    return raw(
        "work",
        **rows[["start_ns", "end_ns", "name", "device", "context", "stream", "correlation", "bytes"]],
        kind=kind,
        direction=direction,
        in_collective=rows.index.isin(of_collectives),
    )


def _calls(rows: pd.DataFrame, syncs: pd.DataFrame) -> pd.DataFrame:
    return raw(
        "calls",
        **rows[["start_ns", "end_ns", "thread", "correlation"]],
        function=rows["name"],
        kind=rows["name"].map(_XPU_SYNCS).fillna(""),
        **{
            name: look_up(rows, syncs, ["correlation"], name)
            for name in ("context", "stream", "event_correlation")
        },
    )


def _profile(events: Events) -> tuple[Profile, int]:
    """And how much of its work was unfinished."""
    path, rows, job = events.path, events.on_device, events.facts.get("distributedInfo")
    is_work, timed = rows["category"].isin(WORK), _timed(rows)
    if not is_work.any():
        raise TraceError(f"{path} {_lack_of_work(events)}")
    if not (is_work & timed).any():
        raise TraceError(f"{path} is damaged: none of its GPU events has a valid time; record it again")
    lost, origin_us = rows[is_work & ~timed], int(rows["start_us"][timed].min())
    rows, ranges, operators = (
        _in_ns(own[_timed(own)], origin_us) for own in (rows, events.ranges, events.collectives)
    )
    work, calls, syncs = (rows[rows["category"].isin(own)] for own in (WORK, CALLS, [SYNC]))
    kernels, facts = collectives(
        work[work["category"] == "kernel"], events.kernel_facts, calls, operators, ranges
    )
    job = job if isinstance(job, dict) else {}
    rank, unfinished = whole_number(job.get("rank")), _unfinished(work, lost)
    profile = Profile(
        path=path,
        epoch_ns=whole_number(events.facts.get("baseTimeNanoseconds"), 0) + origin_us * 1000,
        pid=int(calls["pid"].iat[0]) if len(calls) else NONE,
        work=_work(work, kernels),
        calls=_calls(calls, syncs),
        ranges=raw("ranges", **ranges[["start_ns", "end_ns", "thread", "name", "source"]]),
        collectives=facts,
        rank=None if rank == NONE else rank,
        world_size=whole_number(job.get("world_size"), 0),
        host=text(events.facts.get("host_name")),
        # Each process converts its GPU's times by itself.
        clock=path,
        untimed_work=len(lost) - unfinished,
    )
    return profile, unfinished


def read(paths: Sequence[Path], reading: Reading) -> Profiles:
    run, unfinished, frames_from_us, backends = Profiles(PROFILER), 0, -1.0, set[str]()
    without_kernels = 0
    for path in paths:
        events = read_events(path, reading, max(MOST_FRAMES // len(paths), FRAMES_OF_A_FILE))
        profile, count = _profile(events)
        run.processes.append(profile)
        if events.is_cut_short:
            run.cut_short(path)
        unfinished, frames_from_us = unfinished + count, max(frames_from_us, events.frames_from_us)
        backends |= events.host_backends
        is_called = events.collectives["name"].str.contains("ccl:").any()
        without_kernels += is_called and profile.collectives.empty and profile.world_size != 1
    if backends:
        unseen = (
            f"Collectives ran on the CPU, by {' and '.join(sorted(backends))}, and no figure has their time."
        )
        has_others = any(len(profile.collectives) for profile in run.processes)
        (run.notes if has_others else run.gaps).append(unseen)
    if without_kernels:
        run.notes.append(
            f"Collectives were called in {counted(without_kernels, 'file')} with no kernel known as theirs. "
            "Unless their groups have one rank, they moved data by other means, and no figure has that time."
        )
    if unfinished:
        run.notes.append(
            f"Profiling stopped with {counted(unfinished, 'kernel')} unfinished, which no figure has."
        )
    if frames_from_us >= 0:
        run.notes.append(
            f"Operators and Python frames of up to {format_seconds(frames_from_us * 1e-6)} were too many to "
            "keep. No figure depends on them."
        )
    return run
