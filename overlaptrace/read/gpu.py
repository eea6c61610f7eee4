"""Decodes a rank's GPU work and NVTX ranges, and adds those of all ranks to the Trace."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import Columns
from overlaptrace.read.device_tables import RAW, look_up, raw, with_devices
from overlaptrace.read.format import LONGEST_RUN_NS
from overlaptrace.read.gpu_file import (
    CALL_IN_MPI,
    KERNEL_ON_CPU,
    NO_STREAM,
    SOURCE_OPENCL,
    GpuFile,
    Kind,
    read_gpu_file,
)
from overlaptrace.read.rank import ScannedRank
from overlaptrace.record import folder as trace_folder
from overlaptrace.trace import DEVICE_CALL_KINDS, DIRECTIONS, GPU_STATES, NONE, SYNC_KINDS, Trace

# The profiler's clock and ours tick alike, so a larger change in their offset means that one was set.
CLOCK_STEP_NS = 500_000
# How far apart two back ends may place one piece of work. OpenCL's clock is tied by the calls that enqueue.
SAME_WORK_NS = 100_000
_LOST = "its GPU file is lost or damaged"


@dataclass
class DecodedGpu:
    """RAW tables on the CLOCK_MONOTONIC of the rank's host. A call's `site` is still a text."""

    state: str = "none"
    problem: str = ""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)


def _frame(records: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({name: records[name].astype(np.int64) for name in records.dtype.names or ()})


def _text(file: GpuFile, numbers: pd.Series) -> pd.Series:
    return numbers.map(file.texts).astype(object).fillna("")


class _Clock:
    """From the profiler's clock to CLOCK_MONOTONIC."""

    def __init__(self, samples: np.ndarray) -> None:
        width = samples["end"] - samples["start"]
        # A sample in which the thread was descheduled says little.
        samples = samples[width <= max(4 * np.median(width), 20_000)]
        samples = samples[np.argsort(samples["first"])]
        offsets = samples["start"] + (samples["end"] - samples["start"]) // 2 - samples["first"]
        self._origin, self._offset = int(samples["first"][0]), int(offsets[0])
        self._times, self._changes = samples["first"] - self._origin, offsets - self._offset
        self.was_set = bool((abs(np.diff(self._changes)) > CLOCK_STEP_NS).any())

    @classmethod
    def monotonic(cls, near_ns: int) -> "_Clock":
        return cls(np.array([(near_ns,) * 3], [(name, np.int64) for name in ("start", "end", "first")]))

    def timed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows that have valid times, with start_ns and end_ns."""
        near = [(rows[edge] - self._origin).abs() < LONGEST_RUN_NS for edge in ("start", "end")]
        rows = rows[(rows["start"] > 0) & (rows["end"] >= rows["start"]) & near[0] & near[1]]
        change = np.interp(rows["start"] - self._origin, self._times, self._changes)
        shift = self._offset + np.rint(change).astype(np.int64)
        return rows.assign(start_ns=rows["start"] + shift, end_ns=rows["end"] + shift)


def _calls(file: GpuFile, calls: pd.DataFrame) -> pd.DataFrame:
    notes, syncs, events = (_frame(file.of(kind)) for kind in (Kind.CALLER, Kind.SYNC, Kind.EVENT))
    syncs["awaited"] = look_up(syncs, events[events["first"] != 0], ["first"], "correlation")
    details = pd.concat([syncs, events.assign(awaited=NONE)]).replace({"stream": {NO_STREAM: NONE}})

    def noted(rows: pd.DataFrame, column: str) -> np.ndarray:
        return look_up(calls, rows, ["correlation"], column)

    site = noted(notes[notes["name"] != 0], "name")
    return raw(
        "calls",
        **calls[["start_ns", "end_ns", "correlation"]],
        thread=calls["other"],
        function=_text(file, calls["name"]),
        context=noted(details, "context"),
        stream=noted(details, "stream"),
        event_correlation=noted(details, "awaited"),
        in_mpi=noted(notes[notes["flags"] == 1], "flags"),
    ).assign(site=_text(file, pd.Series(site)))


def _host_calls(file: GpuFile, calls: pd.DataFrame) -> pd.DataFrame:
    kind = (calls["flags"] & ~CALL_IN_MPI).map(dict(enumerate(DEVICE_CALL_KINDS))).astype(object).fillna("")
    awaits = kind.isin(["stream-wait", "event-sync"]) & (calls["first"] > 0)
    return raw(
        "calls",
        **calls[["start_ns", "end_ns", "correlation", "context"]],
        thread=calls["other"],
        function=_text(file, calls["name"]),
        kind=kind,
        stream=calls["stream"].replace(NO_STREAM, NONE),
        event_correlation=calls["first"].where(awaits, NONE),
        in_mpi=np.where(calls["flags"] & CALL_IN_MPI, 1, NONE),
    ).assign(site=_text(file, calls["device"]).to_numpy())


def _work(file: GpuFile, work: pd.DataFrame, calls: pd.DataFrame) -> pd.DataFrame:
    """A copy made through the runtime may name both the driver's call and the runtime's."""
    by_runtime = work.assign(correlation=work["other"].replace(0, NONE))
    notes = _frame(file.of(Kind.CALLER, Kind.HOST_CALL))
    addresses = {}
    for name, column in (("source_address", "first"), ("target_address", "second")):
        own, other = (
            look_up(w, notes[notes[column] > 0], ["correlation"], column) for w in (work, by_runtime)
        )
        addresses[name] = np.maximum(np.where(own != NONE, own, other), 0) * (work["kind"] == Kind.COPY)
    known = work["correlation"].isin(calls["correlation"])
    kind = work["kind"].map({Kind.KERNEL: "kernel", Kind.COPY: "copy", Kind.MEMSET: "memset"}).astype(object)
    direction = work["flags"].where(kind == "copy", 0).map(dict(enumerate(DIRECTIONS)))
    direction = direction.astype(object).fillna("unknown")
    other_name = kind.where(direction == "unknown", "copy " + direction)
    return raw(
        "work",
        **work[["start_ns", "end_ns", "context", "stream"]],
        **addresses,
        device=work["device"] % 2**31,
        kind=kind,
        name=_text(file, work["name"]).where(kind == "kernel", other_name),
        correlation=work["correlation"].where(known, by_runtime["correlation"]),
        bytes=work["first"].clip(0, 2**50),
        direction=direction,
        on_cpu=(work["flags"] & KERNEL_ON_CPU) * (kind == "kernel"),
    )


def _ranges(file: GpuFile, rank: ScannedRank) -> pd.DataFrame:
    """One that never ended lasts as long as the rank."""
    begins, ends = (_frame(file.of(kind)) for kind in (Kind.RANGE_BEGIN, Kind.RANGE_END))
    begins = begins[(begins["start"] - rank.start_ns).abs() < LONGEST_RUN_NS]
    end = look_up(begins, ends[(ends["start"] - rank.start_ns).abs() < LONGEST_RUN_NS], ["first"], "start")
    return raw(
        "ranges",
        start_ns=begins["start"],
        end_ns=np.where(end == NONE, rank.last_ns, end),
        thread=begins["other"],
        name=_text(file, begins["name"]),
    )


def _lost_times(reported: pd.DataFrame, work: pd.DataFrame, calls: pd.DataFrame) -> int:
    """Work that was still running at the end has no times either. It is last on its stream, and unsynced."""
    untimed = reported.drop(work.index)
    syncs = calls["correlation"][
        calls["function"].str.contains("Synchronize").astype(bool) | calls["kind"].isin(SYNC_KINDS)
    ]
    latest = work.sort_values("correlation", ascending=False)
    finished = look_up(untimed, latest, ["context", "stream"], "correlation")
    return int((untimed["correlation"] < np.maximum(finished, syncs.to_numpy().max(initial=0))).sum())


def _decode_source(file: GpuFile, rank: ScannedRank) -> DecodedGpu:
    """The calls that the recorder timed itself are kept even where the device's times are absent."""
    found, own_clock = DecodedGpu(), _Clock.monotonic(rank.start_ns)
    calls = _host_calls(file, own_clock.timed(_frame(file.of(Kind.HOST_CALL))))
    samples, problems = file.of(Kind.CLOCK), file.of(Kind.PROBLEM)
    if len(problems):
        found.state, found.problem = "absent", file.texts.get(int(problems["name"][0]), _LOST)
    elif len(samples) or file.of(Kind.STARTED)["flags"].any():
        found.state, clock = "recorded", _Clock(samples) if len(samples) else own_clock
        reported = _frame(file.of(Kind.KERNEL, Kind.COPY, Kind.MEMSET))
        work = clock.timed(reported)
        calls = pd.concat([calls, _calls(file, clock.timed(_frame(file.of(Kind.CALL))))], ignore_index=True)
        found.tables["work"] = _work(file, work, calls)
        who = f"rank {rank.process.rank}"
        if dropped := int(file.of(Kind.DROPPED)["first"].sum()):
            found.gaps.append(f"The GPU's profiler dropped {dropped:,} records on {who}.")
        if untimed := _lost_times(reported, work, calls):
            found.gaps.append(f"The GPU's profiler lost the times of {untimed:,} kernels or copies on {who}.")
        if clock.was_set:
            found.gaps.append(f"The clock of {who} was set during the run, which misplaces some GPU work.")
    if len(calls) or found.tables:
        found.tables["calls"] = calls
    return found


def _apart(rows: pd.DataFrame, source: int) -> pd.DataFrame:
    """Each source numbers its own calls and contexts, in 32 bits."""
    columns = rows.columns.intersection(["correlation", "event_correlation", "context"])
    return rows.assign(**{c: rows[c].where(rows[c] == NONE, rows[c] + (source << 32)) for c in columns})


def _coincides(work: pd.DataFrame, known: pd.DataFrame) -> np.ndarray:
    """For each row: whether a known kernel of its name, or for a copy or fill any such, ran at its time."""
    work, known = (
        rows.assign(name=rows["name"].where(rows["kind"] == "kernel", "")) for rows in (work, known)
    )
    known = known.sort_values("start_ns")
    reach = known[["name"]].assign(at=known["start_ns"], reach=known.groupby("name")["end_ns"].cummax())
    asked = work[["name", "start_ns"]].assign(at=work["end_ns"] + SAME_WORK_NS, row=np.arange(len(work)))
    pairs = pd.merge_asof(asked.sort_values("at"), reach, on="at", by="name").sort_values("row")
    return (pairs["reach"] >= pairs["start_ns"] - SAME_WORK_NS).to_numpy()


def _without_opencls(tables: dict[str, pd.DataFrame], opencl: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    """An OpenCL driver may run on another runtime, as AMD's does, whose back end then sees the same work."""
    if opencl is None or "work" not in tables:
        return tables
    work, calls, on_gpu = tables["work"], tables["calls"], opencl[opencl["on_cpu"] == 0]
    if work.empty or on_gpu.empty:
        return tables
    is_twin = _coincides(work, on_gpu) & (look_up(work, calls, ["correlation"], "in_mpi") != 1)
    if not (is_twin & (work["kind"] == "kernel")).any():
        return tables
    return {"work": work[~is_twin], "calls": calls[~calls["correlation"].isin(work["correlation"][is_twin])]}


def _decode_file(file: GpuFile, path: Path, rank: ScannedRank) -> DecodedGpu:
    found = DecodedGpu(tables={"ranges": _ranges(file, rank)})
    if file.damaged and not rank.running:
        found.gaps.append(f"{path} has {file.damaged:,} damaged records; the others were read.")
    if "gpu_file" in rank.facts and not len(file.of(Kind.MPI_ENDED)) and not rank.process.main.stop_reason:
        found.gaps += [f"{path} is truncated; its whole records were read."] * (not rank.running)
    sources = {source: _decode_source(records, rank) for source, records in file.by_source().items()}
    opencl = sources.get(SOURCE_OPENCL, DecodedGpu()).tables.get("work")
    for source, own in sources.items():
        found.gaps += own.gaps
        if GPU_STATES.index(own.state) > GPU_STATES.index(found.state):
            found.state, found.problem = own.state, own.problem
        for name, rows in _without_opencls(own.tables, None if source == SOURCE_OPENCL else opencl).items():
            found.tables[name] = pd.concat([found.tables.get(name), _apart(rows, source)], ignore_index=True)
    return found


def decode_gpu(rank: ScannedRank) -> DecodedGpu:
    head = rank.process.main
    path = head.path.with_name(trace_folder.gpu_name(head.run, head.clock_domain, head.pid))
    try:
        found = _decode_file(read_gpu_file(path, head.summary_path), path, rank)
    except FileNotFoundError:
        lost = "gpu_file" in rank.facts and not head.stop_reason
        found = DecodedGpu(gaps=[f"Rank {rank.process.rank} lacks its file {path.name}."] * lost)
    except OSError as error:
        found = DecodedGpu(gaps=[f"{path} cannot be read: {error.strerror}."])
    if "gpu_problem" in rank.facts:
        found.state, found.problem = "absent", rank.facts["gpu_problem"]
    elif found.state == "none" and rank.facts.get("gpu_file") == "work":
        found.state, found.problem = "absent", _LOST
    # The runtime may have been only half started then, so what came later counts for more.
    elif found.state == "none" and "gpu_early_problem" in rank.facts and rank.ended != "finalized":
        found.state, found.problem = "absent", rank.facts["gpu_early_problem"]
    return found


def with_gpu(trace: Trace, tables: dict[str, Columns], lane_of_thread: dict[tuple[int, int], int]) -> Trace:
    """`tables` may have RAW ones on the trace's clock, as "gpu_work" and so on."""
    if not any(f"gpu_{name}" in tables for name in RAW):
        return trace
    work, calls, ranges = (raw(name, **tables.get(f"gpu_{name}", {})) for name in ("work", "calls", "ranges"))
    return with_devices(trace, work, calls, ranges, lane_of_thread)
