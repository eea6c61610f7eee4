"""Nsight Systems' SQLite export. One file can hold several processes, and any table may be absent."""

import contextlib
import re
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.errors import TraceError
from overlaptrace.read.device_tables import look_up, raw
from overlaptrace.read.importers import mpi_calls
from overlaptrace.read.importers.assemble import Profile
from overlaptrace.trace import NONE
from overlaptrace.units import format_bytes

MAGIC = b"SQLite format 3\0"
MOST_BYTES = 4 << 30

# A global identifier has the thread in its low 24 bits, the process in the next 24, and the host above.
_THREAD_BITS = 24
_THREAD_MASK = (1 << _THREAD_BITS) - 1
_NO_STREAM = 0xFFFFFFFF
_PUSHED_RANGE, _STARTED_RANGE, _THREAD_NAME = 59, 60, 39
_DIRECTIONS = {
    **dict.fromkeys([1, 3, 11], "host-to-device"),
    **dict.fromkeys([2, 4, 12], "device-to-host"),
    **dict.fromkeys([5, 6, 7, 8, 10, 13], "device-to-device"),
    9: "host-to-host",
}
_SPAN = {"start_ns": "start", "end_ns": "end"}
_ON_STREAM = {
    "owner": "globalPid",
    "context": "contextId",
    "stream": "streamId",
    "correlation": "correlationId",
}
_MPI_TABLES = ("MPI_P2P_EVENTS", "MPI_COLLECTIVES_EVENTS", "MPI_START_WAIT_EVENTS", "MPI_OTHER_EVENTS")


class _Export:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.text_factory = lambda text: text.decode(errors="replace")
        listed = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self.tables = {name for (name,) in listed}
        self.strings = dict(self.rows("StringIds", "id, CAST(value AS TEXT)"))

    def rows(self, table: str, columns: str) -> list[tuple]:
        if table not in self.tables:
            return []
        return self._connection.execute(f"SELECT {columns} FROM {table} ORDER BY rowid").fetchall()

    def numbers(self, table: str, **columns: str) -> pd.DataFrame:
        """Integer columns under new names. NULL is NONE, and so is a column that this version lacks."""
        present = {row[1] for row in self._connection.execute(f"PRAGMA table_info({table})")}
        if present and (lacking := ({"start", "end"} & set(columns.values())) - present):
            raise ValueError(f"{table} has no column {min(lacking)}")
        wanted = (f'IFNULL(CAST("{c}" AS INTEGER), -1)' if c in present else "-1" for c in columns.values())
        values = np.array(self.rows(table, ", ".join(wanted)), np.int64).reshape(-1, len(columns))
        frame = pd.DataFrame(values, columns=list(columns))
        if "owner" in frame:
            frame["process"], frame["thread"] = (
                frame["owner"] // (_THREAD_MASK + 1),
                frame["owner"] & _THREAD_MASK,
            )
        return frame

    def text(self, numbers: pd.Series) -> pd.Series:
        return numbers.map(self.strings).astype(object).fillna("")


def _work(export: _Export) -> pd.DataFrame:
    common = {**_SPAN, **_ON_STREAM, "device": "deviceId", "bytes": "bytes"}
    kernels = export.numbers("CUPTI_ACTIVITY_KIND_KERNEL", **common, name="demangledName", short="shortName")
    copies = export.numbers("CUPTI_ACTIVITY_KIND_MEMCPY", **common, direction="copyKind")
    memsets = export.numbers("CUPTI_ACTIVITY_KIND_MEMSET", **common)
    # A graph that was traced as a whole is one span, with whatever it copied or communicated inside.
    graphs = export.numbers("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", **common)
    name = export.text(kernels["name"].where(kernels["name"] != NONE, kernels["short"]))
    direction = copies["direction"].map(_DIRECTIONS).astype(object).fillna("unknown")
    work = pd.concat(
        [
            kernels.assign(kind="kernel", name=name, direction="unknown"),
            copies.assign(kind="copy", name="copy " + direction, direction=direction),
            memsets.assign(kind="memset", name="memset", direction="unknown"),
            graphs.assign(kind="kernel", name="graph", direction="unknown"),
        ],
        ignore_index=True,
    )
    return work.assign(bytes=work["bytes"].clip(lower=0), device=work["device"].clip(0, 2**31 - 1))


def _calls(export: _Export) -> pd.DataFrame:
    calls = export.numbers(
        "CUPTI_ACTIVITY_KIND_RUNTIME", **_SPAN, owner="globalTid", correlation="correlationId", name="nameId"
    )
    syncs, events = (
        export.numbers(f"CUPTI_ACTIVITY_KIND_{name}", **_ON_STREAM, event="eventSyncId")
        for name in ("SYNCHRONIZATION", "CUDA_EVENT")
    )
    recorded = look_up(syncs, events[events["event"] > 0], ["process", "event"], "correlation")
    details = pd.concat([syncs.assign(event_correlation=recorded), events.assign(event_correlation=NONE)])
    details["stream"] = details["stream"].replace(_NO_STREAM, NONE)
    return calls.assign(
        function=export.text(calls["name"]),
        **{
            column: look_up(calls, details, ["process", "correlation"], column)
            for column in ("context", "stream", "event_correlation")
        },
    )


def _nvtx(export: _Export) -> pd.DataFrame:
    events = export.numbers("NVTX_EVENTS", **_SPAN, owner="globalTid", type="eventType", text="textId")
    inline = pd.Series([text for (text,) in export.rows("NVTX_EVENTS", "CAST(text AS TEXT)")], dtype=object)
    return events.assign(name=inline.where(inline.notna(), export.text(events["text"])))


def _mpi(export: _Export) -> pd.DataFrame:
    columns = {"comm": "commHandle", "peer": "remoteRank", "tag": "tag", "bytes": "size"}
    events = pd.concat(
        export.numbers(table, **_SPAN, **columns, owner="globalTid", text="textId", request="requestHandle")
        for table in _MPI_TABLES
    ).reset_index(drop=True)
    return events.assign(function=export.text(events["text"]), request=events["request"].replace(0, NONE))


def _ranks(export: _Export, nvtx: pd.DataFrame) -> dict[int, int]:
    """By process. Older versions name the main thread after its rank, and have no table."""
    named = nvtx[nvtx["type"] == _THREAD_NAME]
    ranks = {
        process: int(found[1])
        for process, name in zip(named["process"], named["name"], strict=True)
        if (found := re.fullmatch(r"MPI Rank (\d{1,9})", name))
    }
    listed = export.numbers("MPI_RANKS", owner="globalTid", rank="rank")
    return ranks | dict(zip(listed["process"], listed["rank"].tolist(), strict=True))


def _profiles(export: _Export, path: Path) -> list[Profile]:
    work, calls, nvtx, mpi = _work(export), _calls(export), _nvtx(export), _mpi(export)
    ranks = _ranks(export, nvtx)
    ranges = nvtx[nvtx["type"].isin([_PUSHED_RANGE, _STARTED_RANGE]) & (nvtx["end_ns"] != NONE)]
    if mpi.empty:  # older versions keep MPI calls as NVTX ranges
        is_mpi = ranges["name"].str.fullmatch(r"MPI_[A-Z][a-z_]+").astype(bool)
        mpi, ranges = ranges[is_mpi].rename(columns={"name": "function"}), ranges[~is_mpi]
    epochs = export.numbers("TARGET_INFO_SESSION_START_TIME", epoch="utcEpochNs")["epoch"]
    span, stream = ["start_ns", "end_ns"], ["context", "stream", "correlation"]

    def profile(process: int) -> Profile:
        own_work, own_calls, own_ranges, own_mpi = (
            rows[rows["process"] == process] for rows in (work, calls, ranges, mpi)
        )
        return Profile(
            path=path,
            profiler="Nsight Systems",
            epoch_ns=int(epochs.iat[0]) if len(epochs) else 0,
            pid=process & _THREAD_MASK,
            work=raw("work", **own_work[[*span, *stream, "device", "kind", "name", "bytes", "direction"]]),
            calls=raw("calls", **own_calls[[*span, *stream, "thread", "function", "event_correlation"]]),
            ranges=raw("ranges", **own_ranges[[*span, "thread", "name"]]),
            mpi=mpi_calls.raw(own_mpi),
            rank=ranks.get(process),
        )

    found = map(profile, np.union1d(work["process"], mpi["process"]).tolist())
    return [profile for profile in found if not profile.is_empty]


def read(path: Path) -> list[Profile]:
    if path.stat().st_size > MOST_BYTES:
        raise TraceError(
            f"{path} is over {format_bytes(MOST_BYTES)}, the most that import reads; profile less"
        )
    try:
        # Immutable, so that SQLite neither locks the file nor writes beside it.
        address = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        with contextlib.closing(sqlite3.connect(address, uri=True)) as connection:
            export = _Export(connection)
            if "StringIds" not in export.tables:
                raise TraceError(f"{path} is a SQLite database, but not one from `nsys export --type sqlite`")
            profiles = _profiles(export, path)
    except (sqlite3.Error, ValueError) as error:
        raise TraceError(f"{path} is damaged or cut off ({error}); copy or export it again") from error
    if not profiles:
        raise TraceError(
            f"{path} has no GPU or MPI activity; record with `nsys profile --trace cuda,nvtx,mpi`"
        )
    return profiles
