"""Adds GPU activity to a Trace, whoever recorded it: lanes for the streams, and work tied to its launch."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import groups
from overlaptrace.read.kernel_names import is_communication, work_kind
from overlaptrace.trace import NONE, SCHEMA, Trace, table
from overlaptrace.trace.arrays import Arrays

# What a source provides: table -> column -> its value where the source does not say. A thread is any number
# that tells a rank's threads apart, and a correlation one that work shares with the call that launched it.
_SPAN = {"rank": NONE, "start_ns": 0, "end_ns": 0}
_STREAM = {"context": 0, "stream": NONE}
RAW: dict[str, dict[str, Any]] = {
    "work": {
        **_SPAN,
        **_STREAM,
        "device": 0,
        "kind": "kernel",
        "name": "",
        "correlation": NONE,
        "bytes": 0,
        "direction": "unknown",
        "source_address": 0,
        "target_address": 0,
        "on_cpu": 0,
        "in_collective": 0,  # 1 if it is known to be a collective's own kernel, whatever its name
    },
    "calls": {
        **_SPAN,
        **_STREAM,
        "thread": 0,
        "function": "",
        "kind": "",  # if the source does not say, it follows from the function's name
        "correlation": NONE,
        "event_correlation": NONE,  # of the call that recorded the awaited event
        "site": NONE,
        "in_mpi": NONE,  # 1 if it is known to have been made inside an MPI call
    },
    "ranges": {**_SPAN, "thread": 0, "name": "", "source": "marked"},
}

# CUDA's runtime and driver, and HIP, name their calls alike. The first match counts.
_CALL_KINDS = {
    "graph-launch": r"GraphLaunch",
    "launch": r"Launch(?!HostFunc)",
    "blocking-copy": r"Memcpy(?!.*(Async|Node|Symbol))",
    "copy": r"Memcpy(?!.*Node)",
    "memset": r"Memset(?!.*Node)",
    "event-record": r"EventRecord(?!Node)",
    "stream-wait": r"StreamWaitEvent",
    "device-sync": r"(Device|Ctx|Thread)Synchronize",
    "stream-sync": r"StreamSynchronize",
    "event-sync": r"EventSynchronize",
}
_VERSION_SUFFIX = re.compile(r"(_v\d+|_ptsz|_ptds)+$")


def stretched(values: np.ndarray, length: int) -> np.ndarray:
    """Like np.broadcast_to, but never both contiguous and read-only: pandas 2 cannot compare such texts."""
    if length <= 1:
        return np.full(length, values)
    return values if values.shape == (length,) else np.broadcast_to(values, length)


def filled(defaults: Mapping[str, Any], /, **columns: Any) -> pd.DataFrame:
    """A table of whole numbers and texts. A column that is not given takes no memory until it is changed."""
    length = max((len(v) for v in columns.values() if pd.api.types.is_list_like(v)), default=0)
    data = {}
    for name, default in defaults.items():
        values, dtype = columns.pop(name, default), object if isinstance(default, str) else np.int64
        data[name] = pd.Series(stretched(np.asarray(values, dtype), length), dtype=dtype, copy=False)
    assert not columns, columns
    return pd.DataFrame(data, copy=False)


def raw(kind: str, /, **columns: Any) -> pd.DataFrame:
    """One of the RAW tables."""
    return filled(RAW[kind], **columns)


def call_kind(function: str) -> str | None:
    return next((kind for kind, pattern in _CALL_KINDS.items() if re.search(pattern, function)), None)


def communicates(work: pd.DataFrame) -> np.ndarray:
    """For RAW work: whether it is a kernel of NCCL or its like."""
    code, names = pd.factorize(work["name"].to_numpy())
    return np.array([*map(is_communication, names)], bool)[code] | (work["in_collective"].to_numpy() == 1)


def is_collective_kernel(work: pd.DataFrame | Arrays) -> np.ndarray:
    """For Trace.device_work: those of NCCL and its like, which are no MPI operation."""
    return np.asarray(work["communication"] & (work["mpi_call"] == NONE))


def look_up(rows: pd.DataFrame, known: pd.DataFrame, keys: list[str], column: str) -> np.ndarray:
    """For each row, `column` of the first known row with the same keys, or NONE. Keys are whole numbers."""
    if rows.empty or known.empty:
        return np.full(len(rows), NONE)
    group, first, *_ = groups(
        [np.concatenate([own[key].to_numpy() for own in (known, rows)]) for key in keys]
    )
    found = np.hstack((known[column].to_numpy(np.int64), NONE)).take(np.minimum(first, len(known)))
    return found.take(group[len(known) :])


def mapped(values: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """Calls it once for each distinct value. Unlike those of Series.map, equal results share their memory."""
    codes, distinct = pd.factorize(values.to_numpy())
    results = np.array([function(value) for value in distinct.tolist()], object)
    return pd.Series(results.take(codes), values.index, object, copy=False)


def _latest_begun(inner: pd.DataFrame, outer: pd.DataFrame) -> np.ndarray:
    """For each inner row, the last outer row of the same lane to start before it, or NONE."""
    found = np.full(len(inner), NONE)
    if len(inner) and len(outer):
        left, right = (
            rows[["lane", "start_ns"]].astype(np.int64).assign(**{name: np.arange(len(rows))})
            for name, rows in (("inner", inner), ("outer", outer))
        )
        pairs = pd.merge_asof(
            left.sort_values("start_ns"), right.sort_values("start_ns"), on="start_ns", by="lane"
        ).dropna()
        found[pairs["inner"].to_numpy()] = pairs["outer"].to_numpy(np.int64)
    return found


def _mpi_call(trace: Trace, calls: pd.DataFrame) -> np.ndarray:
    """A folded row also spans the program's time between its polls, so its times alone say nothing."""
    row = _latest_begun(calls, trace.calls)
    end, count = (np.hstack((trace.calls[name].to_numpy(), 0))[row] for name in ("end_ns", "count"))
    return np.where(((count == 1) & (calls["start_ns"] < end)) | (calls["in_mpi"] == 1), row, NONE)


def _outermost(calls: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The calls that no other holds, and for every correlation the row of its call among them.

    A runtime call shows again as the driver calls that it makes, under the same correlation or another.
    """
    calls = calls.sort_values(["lane", "start_ns", "end_ns"], ascending=[True, True, False])
    reach = calls.groupby("lane")["end_ns"].cummax().groupby(calls["lane"]).shift(fill_value=-(2**62))
    alike = (calls["correlation"] == calls["correlation"].shift()) & (calls["lane"] == calls["lane"].shift())
    # Profilers that round to microseconds give one call's end and the next one's start the same time.
    inner = ((calls["end_ns"] <= reach) & (calls["start_ns"] < reach)) | (alike & (calls["correlation"] > 0))
    calls = calls.assign(row=np.cumsum(~inner) - 1)
    outer = calls[~inner].reset_index(drop=True)
    for column, keys in (
        ("stream", ["context", "stream"]),
        ("event_correlation", []),
        ("site", []),
        ("in_mpi", []),
    ):
        said = calls[calls[column] != NONE].drop_duplicates("row")
        for key in keys or [column]:
            outer.loc[said["row"].to_numpy(), key] = said[key].to_numpy()
    return outer, calls.loc[calls["correlation"] != NONE, ["rank", "correlation", "row"]]


def _nesting_depth(ranges: pd.DataFrame) -> np.ndarray:
    """How many ranges of the same lane and source are open where each one starts."""
    track = ranges.groupby(["lane", "source"]).ngroup().to_numpy()
    start, end, count = ranges["start_ns"].to_numpy(), ranges["end_ns"].to_numpy(), len(ranges)
    step = np.repeat([1, -1], count)
    order = np.lexsort((np.r_[-end, end], step, np.r_[start, end], np.r_[track, track]))
    depth = np.empty(2 * count, np.int64)
    depth[order] = np.cumsum(step[order]) - 1
    return depth[:count]


def _regions(trace: Trace, ranges: pd.DataFrame) -> pd.DataFrame:
    """New ranges go below the marked regions that their lane has already."""
    ranges = ranges[ranges["end_ns"] > ranges["start_ns"]]
    if ranges.empty:
        return trace.regions
    depth = _nesting_depth(ranges)
    deepest = trace.regions[trace.regions["source"] == "marked"].sort_values("depth", ascending=False)
    depth += look_up(ranges, deepest, ["lane"], "depth") + 1
    added = ranges.assign(depth=np.minimum(depth, 2**15 - 1))[list(SCHEMA["regions"])]
    both = [part.astype({"name": object, "source": object}) for part in (trace.regions, added) if len(part)]
    return table("regions", **pd.concat(both))


def _thread_lanes(
    trace: Trace, known: Mapping[tuple[int, int], int], users: list[pd.DataFrame]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The lane of every rank and thread, and the lanes to add for threads that never called MPI."""
    threads = pd.concat([rows[["rank", "thread"]] for rows in users]).drop_duplicates()
    threads = threads.sort_values(["rank", "thread"])
    lane = np.array([known.get(key, NONE) for key in threads.itertuples(index=False, name=None)], np.int64)
    new = threads[lane == NONE]
    lane[lane == NONE] = len(trace.lanes) + np.arange(len(new))
    names = [f"thread {thread}" for thread in new["thread"]]
    return threads.assign(lane=lane), table("lanes", rank=new["rank"], name=names)


def _known_calls(calls: pd.DataFrame, work: pd.DataFrame) -> pd.DataFrame:
    """Those that launch work or wait for it, with their kinds."""
    kind = calls["kind"].where(
        calls["kind"] != "", mapped(calls["function"], lambda name: call_kind(name) or "")
    )
    # A profiler may not know the name of a new way to launch.
    is_unknown, keys = (
        ((kind == "") & (calls["correlation"] != NONE)).to_numpy(copy=True),
        ["rank", "correlation"],
    )
    is_unknown[is_unknown] = look_up(calls.loc[is_unknown, keys], work, keys, "rank") != NONE
    kind = kind.mask(is_unknown, "launch")
    calls = calls.assign(kind=kind, function=mapped(calls["function"], partial(_VERSION_SUFFIX.sub, "")))
    return calls[kind != ""]


def _with_held_copies(
    calls: pd.DataFrame, work: pd.DataFrame, lane: np.ndarray, launch: np.ndarray
) -> pd.DataFrame:
    """CUDA and HIP finish a copy to pageable memory before they return, even if the call is an Async one."""
    rows = np.flatnonzero((work["direction"] == "device-to-host").to_numpy() & (launch != NONE))
    own = calls.iloc[launch[rows]]
    is_async = (own["kind"] == "copy") & own["function"].str.startswith(("cu", "hip"))
    rows = rows[is_async.to_numpy(bool) & (work["end_ns"].to_numpy()[rows] <= own["end_ns"].to_numpy())]
    kind, stream_lane = (calls[name].to_numpy(copy=True) for name in ("kind", "stream_lane"))
    kind[launch[rows]], stream_lane[launch[rows]] = "blocking-copy", lane[rows]
    return calls.assign(kind=kind, stream_lane=stream_lane)


def _device_work(
    work: pd.DataFrame, lane: np.ndarray, calls: pd.DataFrame, launch: np.ndarray
) -> pd.DataFrame:
    """Built a column at a time, since an import may have tens of millions of rows."""
    order = np.lexsort((work["start_ns"].to_numpy(), lane))
    launch = launch.take(order)
    columns: dict[str, Any] = {
        "lane": lane.take(order).astype(np.int32),
        "device_call": launch.astype(np.int32),
    }
    for name, column in (("launch_lane", "lane"), ("launch_ns", "start_ns"), ("mpi_call", "mpi_call")):
        columns[name] = (
            np.hstack((calls[column].to_numpy(), NONE)).astype(SCHEMA["device_work"][name][0]).take(launch)
        )
    for name in work.columns.intersection(list(SCHEMA["device_work"])):
        values, dtype = work[name].to_numpy().take(order), SCHEMA["device_work"][name][0]
        columns[name] = (
            _categorical(values, dtype) if values.dtype == object else values.astype(dtype, copy=False)
        )
    names, kinds = columns["name"], columns["kind"]
    by_name = _categorical(np.array([*map(work_kind, names.categories)], object), kinds.dtype).take(
        names.codes
    )
    kinds[kinds == "kernel"] = by_name[kinds == "kernel"]
    is_collective = communicates(work).take(order)
    return table("device_work", **columns, communication=(columns["mpi_call"] != NONE) | is_collective)


def _categorical(texts: np.ndarray, dtype: Any) -> pd.Categorical:
    codes, distinct = pd.factorize(texts)
    return pd.Categorical(distinct, dtype=None if isinstance(dtype, str) else dtype).take(codes)


def with_devices(
    trace: Trace,
    work: pd.DataFrame,
    calls: pd.DataFrame,
    ranges: pd.DataFrame,
    lane_of_thread: Mapping[tuple[int, int], int],
) -> Trace:
    """The tables are RAW ones on the trace's clock. `lane_of_thread` has (rank, thread) for known lanes."""
    calls = _known_calls(calls, work)
    threads, thread_lanes = _thread_lanes(trace, lane_of_thread, [calls, ranges])
    calls, ranges = (
        rows.assign(lane=look_up(rows, threads, ["rank", "thread"], "lane")) for rows in (calls, ranges)
    )
    keys = ["rank", "device", "context", "stream"]
    streams = work[keys].take(groups([work[key].to_numpy() for key in keys]).first_row).sort_values(keys)
    streams["lane"] = len(trace.lanes) + len(thread_lanes) + np.arange(len(streams))
    stream_lanes = table(
        "lanes",
        rank=streams["rank"],
        kind="stream",
        name=[f"GPU {device} stream {stream}" for device, stream in streams[["device", "stream"]].to_numpy()],
        device=streams["device"],
    )

    calls, correlated = _outermost(calls)
    awaited = calls.assign(correlation=calls["event_correlation"])
    calls = calls.assign(
        mpi_call=_mpi_call(trace, calls),
        stream_lane=look_up(calls, streams, ["rank", "context", "stream"], "lane"),
        event_call=look_up(awaited, correlated, ["rank", "correlation"], "row"),
    )
    lane, launch = (
        look_up(work, streams, keys, "lane"),
        look_up(work, correlated, ["rank", "correlation"], "row"),
    )
    calls = _with_held_copies(calls, work, lane, launch)
    return dataclasses.replace(
        trace,
        lanes=pd.concat([trace.lanes, thread_lanes, stream_lanes], ignore_index=True),
        device_work=_device_work(work, lane, calls, launch),
        device_calls=table("device_calls", **calls[list(SCHEMA["device_calls"])]),
        regions=_regions(trace, ranges),
    )
