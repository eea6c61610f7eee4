"""Merges decoded ranks into a Trace: one numbering, matched operations, one clock."""

import dataclasses
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.read import format as fmt
from overlaptrace.read.calls import NEVER
from overlaptrace.read.causality import causal_pairs
from overlaptrace.read.clocks import Clock, align
from overlaptrace.read.columns import Columns, concatenate, renumber
from overlaptrace.read.communicators import Directory
from overlaptrace.read.files import Launch
from overlaptrace.read.format import Op
from overlaptrace.read.gpu import DecodedGpu, first_ns, joined_tables, with_gpu
from overlaptrace.read.matching import match_collectives, match_messages
from overlaptrace.read.rank import DecodedRank
from overlaptrace.read.symbols import Place, locate
from overlaptrace.trace import NONE, OPERATION_KINDS, OPERATION_STATES, SCHEMA, Trace, table
from overlaptrace.units import format_ranks

_KIND_CODES = np.array(
    [
        OPERATION_KINDS.index(op.name.lower().removeprefix("partitioned_"))
        if Op.SEND <= op < Op.SYNC
        else NONE
        for op in Op
    ],
    np.int8,
)
_INSTANTS = ("start_ns", "end_ns", "post_ns", "complete_ns", "since_ns", "seen_ns", "sent_ns", "received_ns")


@dataclasses.dataclass
class _Joined:
    tables: dict[str, Columns]
    functions: list[str]
    places: list[Place]
    directory: Directory
    gaps: list[str]


def _starved_ns(facts: dict[str, str]) -> int:
    start, end = (facts.get(f"starved_at_{moment}", "")[:18] for moment in ("start", "end"))
    return max(int(end) - int(start), 0) if start.isdecimal() and end.isdecimal() else NONE


def _join(ranks: list[DecodedRank], launch: Launch, folder: Path) -> _Joined:
    """Lays the ranks' tables end to end, with references renumbered to match."""
    located = locate((site for rank in ranks for site in rank.sites), folder)
    functions: dict[str, int] = {}
    places: dict[Place, int] = {}
    directory, gaps = Directory(launch.worlds), []
    lanes = calls_before = operations_before = 0
    for rank in ranks:
        tables = rank.tables
        calls, operations = tables["calls"], tables["operations"]
        if not directory.translate(rank.process, rank.communicators, [operations, tables["skipped"]]):
            gaps.append(f"{rank.process.main.path} has a communicator whose definition is damaged or lost.")
        # A large-count form is the same call as its plain one.
        function = [
            functions.setdefault(site.function.removesuffix("_c"), len(functions)) for site in rank.sites
        ]
        operations["function"] = renumber(operations.pop("site"), function)
        calls["function"] = renumber(calls["site"], function)
        calls["role"] = renumber(calls["site"], [site.role for site in rank.sites]).astype(np.int8)
        calls["site"] = renumber(
            calls["site"], [places.setdefault(located[site], len(places)) for site in rank.sites]
        )

        unfinished = operations["complete_call"] == NONE
        operations["post_ns"] = calls["start_ns"][operations["post_call"]]
        operations["complete_ns"] = np.where(
            unfinished, rank.end_ns, calls["end_ns"][operations["complete_call"]]
        )
        operations["complete_ns"] = np.maximum(
            operations["complete_ns"], calls["end_ns"][operations["post_call"]]
        )
        operations["post_call"] += calls_before
        operations["complete_call"][~unfinished] += calls_before
        tables["landings"]["operation"] += operations_before
        for name in ("regions", "pauses"):
            tables[name]["end_ns"] = np.clip(tables[name]["end_ns"], tables[name]["start_ns"], None)
            tables[name]["end_ns"][tables[name]["end_ns"] == NEVER] = rank.last_ns
        for columns in tables.values():
            columns["rank"] = np.full(len(next(iter(columns.values()))), rank.process.rank, np.int32)
            if "lane" in columns:
                columns["lane"] += lanes
        lanes += len(rank.process.files)
        calls_before += len(calls["rank"])
        operations_before += len(operations["rank"])
    joined = {name: concatenate([rank.tables.pop(name) for rank in ranks]) for name in list(ranks[0].tables)}
    return _Joined(joined, list(functions), list(places), directory, gaps)


def _shift(tables: dict[str, Columns], host_of: np.ndarray, offsets: np.ndarray, drifts: np.ndarray) -> None:
    """Takes each host's offset and drift off every time."""
    for columns in tables.values():
        host = host_of[columns["rank"]]
        for name in columns.keys() & _INSTANTS:
            time = columns[name]
            moved = time - offsets[host]
            if drifts.any():
                moved -= np.rint(drifts[host] * time).astype(np.int64)
            columns[name] = np.where(time == NEVER, NEVER, moved)


def _align(joined: _Joined, ranks: list[DecodedRank], size: int) -> None:
    """Moves all times to one clock, and adds the ranks' own table."""
    domains: dict[int, list[DecodedRank]] = defaultdict(list)
    for rank in ranks:
        domains[rank.process.main.clock_domain].append(rank)
    host_of = np.zeros(size, np.int32)
    for host, members in enumerate(domains.values()):
        host_of[[rank.process.rank for rank in members]] = host
    firsts = np.array([min(rank.first_ns for rank in members) for members in domains.values()])
    tables = joined.tables
    numbers = np.array([rank.process.rank for rank in ranks])
    tables["ranks"] = {
        "rank": numbers,
        "start_ns": np.array([r.start_ns for r in ranks]),
        "end_ns": np.array([r.end_ns for r in ranks]),
    }
    tables["lifetimes"] = {
        "rank": numbers,
        "start_ns": np.array([r.first_ns for r in ranks]),
        "end_ns": np.array([r.last_ns for r in ranks]),
    }
    _shift(tables, host_of, firsts, np.zeros(len(firsts)))

    clocks = [Clock()]
    if len(domains) > 1:
        inter = np.array([comm.inter for comm in joined.directory.communicators], bool)
        pairs = causal_pairs(tables["operations"], joined.functions, inter, tables["pings"], host_of)
        starts = [
            float(members[0].start_ns - first)
            for members, first in zip(domains.values(), firsts, strict=True)
        ]
        spans = [
            float(max(r.last_ns for r in members) - first)
            for members, first in zip(domains.values(), firsts, strict=True)
        ]
        clocks = align(pairs, starts, spans)
        offsets = np.array([round(clock.offset_ns) for clock in clocks])
        _shift(tables, host_of, offsets - offsets.max(), np.array([clock.drift for clock in clocks]))
    own = [clocks[host] for host in host_of[numbers]]
    tables["ranks"] |= {
        "clock_error_ns": np.array([clock.error_ns for clock in own]),
        "clock_offset_ns": firsts[host_of[numbers]]
        - firsts[0]
        + [round(clock.offset_ns - clocks[0].offset_ns) for clock in own],
        "clock_drift": np.array([clock.drift for clock in own]),
    }


def _close_open_calls(tables: dict[str, Columns]) -> None:
    """A call that never returned lasts to the end of the trace."""
    end = tables["lifetimes"]["end_ns"].max()
    calls, operations, ranks = tables["calls"], tables["operations"], tables["ranks"]
    is_open = calls["open"]
    calls["end_ns"][is_open] = np.maximum(end, calls["start_ns"][is_open])
    calls["busy_ns"][is_open] = calls["longest_ns"][is_open] = (calls["end_ns"] - calls["start_ns"])[is_open]
    operations["complete_ns"][operations["complete_ns"] == NEVER] = end
    ranks["end_ns"][np.isin(ranks["rank"], calls["rank"][is_open])] = end


def _frame(name: str, columns: Columns, functions: list[str]) -> pd.DataFrame:
    """A table of the Trace. Categorical columns arrive as codes."""
    kept: dict[str, object] = {}
    for column, (dtype, _) in SCHEMA[name].items():
        if column == "function":
            kept[column] = pd.Categorical.from_codes(columns[column], pd.Index(functions, dtype=object))
        elif isinstance(dtype, pd.CategoricalDtype) and columns[column].dtype != object:
            kept[column] = pd.Categorical.from_codes(columns[column], dtype=dtype)
        else:
            kept[column] = columns[column]
    return table(name, **kept)


def _ranks_table(
    columns: Columns, ranks: list[DecodedRank], gpus: list[DecodedGpu], launch: Launch, absent: list[int]
) -> pd.DataFrame:
    present = table(
        "ranks",
        **columns,
        world=[rank.process.world for rank in ranks],
        host=[rank.process.main.host for rank in ranks],
        pid=[rank.process.main.pid for rank in ranks],
        ended=[rank.ended for rank in ranks],
        running=[rank.running for rank in ranks],
        recording_stopped=[bool(rank.process.main.stop_reason) for rank in ranks],
        mpi=[" ".join(rank.facts.get("mpi", "").split()) for rank in ranks],
        starved_ns=[_starved_ns(rank.facts) for rank in ranks],
        rdma=[rank.facts.get("rdma") == "1" for rank in ranks],
        gpu=[gpu.state for gpu in gpus],
        gpu_problem=[gpu.problem for gpu in gpus],
    )
    missing = table("ranks", rank=absent, world=[launch.worlds[rank] for rank in absent], ended="missing")
    return pd.concat([present, missing]).sort_values("rank", ignore_index=True) if absent else present


def _lanes_table(ranks: list[DecodedRank]) -> pd.DataFrame:
    files = [(rank.process.rank, header) for rank in ranks for header in rank.process.files]
    names = {fmt.ThreadRole.MAIN.value: "main thread", fmt.ThreadRole.RECORDER.value: "recorder"}
    return table(
        "lanes",
        rank=[rank for rank, _ in files],
        name=[names.get(header.thread_role, f"thread {header.thread}") for _, header in files],
        main=[header.thread_role == fmt.ThreadRole.MAIN for _, header in files],
    )


def _ending_gaps(ranks: list[DecodedRank], absent: list[int]) -> list[str]:
    fates = defaultdict(list, {"The trace lacks {}: lost, or not traced.": absent} if absent else {})
    for rank in ranks:
        if reason := rank.process.main.stop_reason:
            fate = f"Recording stopped early on {{}}, as {fmt.STOP_REASONS.get(reason, 'it failed')}."
        elif rank.running:
            fate = "The job is still running on {}."
        elif rank.ended == "aborted":
            fate = "MPI_Abort was called on {}."
        elif rank.ended == "unfinished":
            fate = "MPI_Finalize did not finish on {}."
        else:
            continue
        fates[fate].append(rank.process.rank)
    return [fate.format(format_ranks(numbers)) for fate, numbers in fates.items()]


def merge(
    ranks: list[DecodedRank], gpus: list[DecodedGpu], absent: list[int], launch: Launch, folder: Path
) -> Trace:
    """`absent` has the ranks that were asked for and have no files. The decoded tables are used up."""
    joined = _join(ranks, launch, folder)
    tables = joined.tables
    operations = tables["operations"]
    operations["partner"] = match_messages(operations, tables["skipped"])
    operations["collective"] = match_collectives(operations, tables["skipped"])
    tables |= joined_tables(ranks, gpus)
    for rank, gpu in zip(ranks, gpus, strict=True):
        rank.first_ns = first_ns(rank, gpu)
    _align(joined, ranks, len(launch.worlds))
    _close_open_calls(tables)
    operations["kind"] = _KIND_CODES[operations["kind"]]
    operations["bytes"][(operations["state"] == OPERATION_STATES.index("cancelled"))] = 0

    hosts = [
        launch.processes[rank].main.host if rank in launch.processes else ""
        for rank in range(len(launch.worlds))
    ]
    host_codes = pd.factorize(np.array([host or None for host in hosts], object))[0]
    communicators = joined.directory.communicators
    facts = ranks[0].facts
    links = _frame("links", tables["links"], [])
    trace = Trace(
        ranks=_ranks_table(tables["ranks"], ranks, gpus, launch, absent),
        lanes=_lanes_table(ranks),
        sites=table("sites", **{name: [getattr(p, name) for p in joined.places] for name in Place._fields}),
        communicators=table(
            "communicators",
            name=[comm.name for comm in communicators],
            members=pd.Series([comm.members for comm in communicators], dtype=object),
            inter=[comm.inter for comm in communicators],
            cross_node=[len(np.setdiff1d(host_codes[comm.members], NONE)) > 1 for comm in communicators],
        ),
        links=table(
            "links", **links.groupby(["scope", "bytes"], observed=True, as_index=False).mean().round()
        ),
        hosts=tuple(hosts),
        gaps=(
            *launch.gaps,
            *(gap for rank in ranks for gap in rank.gaps),
            *(gap for gpu in gpus for gap in gpu.gaps),
            *joined.gaps,
            *_ending_gaps(ranks, absent),
        ),
        settings={name[4:]: value for name, value in facts.items() if name.startswith("env.")},
        watch=facts.get("watch", "off"),
        command=facts.get("program", ""),
        **{
            name: _frame(name, tables[name], joined.functions)
            for name in ("calls", "operations", "landings", "regions", "pauses")
        },
    )
    return with_gpu(trace, tables, ranks, folder)
