"""Nsight Systems' reports and their SQLite exports. One file can hold several processes."""

import contextlib
import re
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.errors import TraceError
from overlaptrace.read.device_tables import RAW, communicates, raw
from overlaptrace.read.importers.large_tables import rows_of
from overlaptrace.read.importers.nsight import gpu, mpi, report_file
from overlaptrace.read.importers.nsight.export import SPAN, THREAD_BITS, Export
from overlaptrace.read.importers.profile import MPI_EVENTS, Profile, Profiles, Reading, mpi_events
from overlaptrace.trace import NONE
from overlaptrace.units import counted

PROFILER = "Nsight Systems"
MAGIC = b"SQLite format 3\0"
_PUSHED_RANGE, _STARTED_RANGE, _THREAD_NAME = 59, 60, 39


def _is_report(path: Path, head: bytes) -> bool:
    return head.startswith(report_file.MAGIC) or (
        path.suffix in report_file.SUFFIXES and not head.startswith(MAGIC)
    )


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(MAGIC) or _is_report(path, head)


def _nvtx(export: Export) -> pd.DataFrame:
    events = export.numbers("NVTX_EVENTS", **SPAN, owner="globalTid", type="eventType", text="textId")
    inline = export.texts("NVTX_EVENTS", "text")
    return events.assign(name=inline.where(inline.notna(), export.strings(events["text"])))


def _ranks(export: Export, nvtx: pd.DataFrame) -> dict[int, int]:
    """By process. Older versions name the main thread after its rank, and have no table."""
    named = nvtx[nvtx["type"] == _THREAD_NAME]
    ranks = {
        process: int(found[1])
        for process, name in zip(named["process"], named["name"], strict=True)
        if (found := re.fullmatch(r"MPI Rank (\d{1,9})", name))
    }
    listed = export.numbers("MPI_RANKS", owner="globalTid", rank="rank")
    return ranks | dict(zip(listed["process"], listed["rank"].tolist(), strict=True))


def _profiles(export: Export, path: Path) -> Iterator[Profile]:
    export.expect([*gpu.TABLES, *mpi.TABLES, "NVTX_EVENTS"])
    work, calls, nvtx, events = (
        gpu.device_work(export),
        gpu.device_calls(export),
        _nvtx(export),
        mpi.events(export),
    )
    ranks, host = _ranks(export, nvtx), export.host()
    ranges = nvtx[nvtx["type"].isin([_PUSHED_RANGE, _STARTED_RANGE]) & (nvtx["end_ns"] != NONE)]
    if events.empty:  # older versions keep MPI calls as NVTX ranges
        is_mpi = ranges["name"].str.fullmatch(r"MPI_[A-Z][a-z_]+").astype(bool)
        events, ranges = ranges[is_mpi].rename(columns={"name": "function"}), ranges[~is_mpi]
    epochs = export.numbers("TARGET_INFO_SESSION_START_TIME", epoch="utcEpochNs")["epoch"]

    def own(rows: pd.DataFrame, process: int, columns: Sequence[str]) -> pd.DataFrame:
        return rows_of(rows, np.flatnonzero(rows["process"] == process), rows.columns.intersection(columns))

    for process in np.union1d(work["process"], events["process"]).tolist():
        tables = {"work": work, "calls": calls, "ranges": ranges}
        yield Profile(
            path=path,
            epoch_ns=int(epochs.iat[0]) if len(epochs) else 0,
            pid=process % (1 << THREAD_BITS),
            **{name: raw(name, **own(rows, process, list(RAW[name]))) for name, rows in tables.items()},
            mpi=mpi_events(**own(events, process, list(MPI_EVENTS))),
            rank=ranks.get(process),
            host=host,
            # Each file counts from its own start, and only the wall clock says when that was.
            clock=path,
        )


def _read(path: Path, reading: Reading) -> tuple[list[Profile], pd.DataFrame]:
    with path.open("rb") as file:
        is_report = _is_report(path, file.read(len(report_file.MAGIC)))
    reading.advance(path, 0)
    with report_file.exported(path) if is_report else contextlib.nullcontext(path) as database:
        # Immutable, so that SQLite neither locks the file nor writes beside it.
        address = f"{database.absolute().as_uri()}?mode=ro&immutable=1"
        try:
            with contextlib.closing(sqlite3.connect(address, uri=True)) as connection:
                export = Export(connection, path, reading)
                if "StringIds" not in export.tables:
                    raise TraceError(
                        f"{path} is a SQLite database, but not one from `nsys export --type sqlite`"
                    )
                return [own for own in _profiles(export, path) if not own.is_empty], mpi.definitions(export)
        except (sqlite3.Error, ValueError) as error:
            raise TraceError(f"{path} is damaged or cut off ({error}); copy or export it again") from error


def _tell_of_graphs(run: Profiles) -> None:
    """With no other communication to judge, theirs may be all there is."""
    if graphs := sum(int((own.work["name"] == gpu.WHOLE_GRAPH).sum()) for own in run.processes):
        has_others = any(
            (own.mpi["comm"] != NONE).any() or communicates(own.work).any() for own in run.processes
        )
        (run.notes if has_others else run.gaps).append(
            f"The files do not show what ran inside {counted(graphs, 'CUDA graph')}, so any communication "
            "there counts as compute. Record with `--cuda-graph-trace=node`."
        )


def read(paths: Sequence[Path], reading: Reading) -> Profiles:
    run, directory, handles = Profiles(PROFILER, lacks_failed_polls=True), mpi.Directory(), {}
    for path in paths:
        profiles, definitions = _read(path, reading)
        if not profiles:
            raise TraceError(
                f"{path} has no GPU or MPI activity; record with `nsys profile --trace cuda,nvtx,mpi`"
            )
        run.processes += profiles
        for rank in {own.rank for own in profiles if own.rank is not None}:
            handles[rank] = directory.define(rank, definitions[definitions["rank"] == rank])
    run.communicators = directory.finish(handles, run.processes)
    _tell_of_graphs(run)
    return run
