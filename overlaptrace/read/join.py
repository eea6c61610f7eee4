"""Lays the tables of decoded ranks end to end, with references renumbered to match."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.read.calls import NEVER
from overlaptrace.read.columns import Columns, renumber
from overlaptrace.read.communicators import Directory
from overlaptrace.read.files import Launch
from overlaptrace.read.rank import DecodedRank
from overlaptrace.read.records import SiteDefinition
from overlaptrace.trace import NONE


@dataclass(frozen=True)
class Joined:
    """The tables' `site` columns are positions in `sites`, and their `comm` columns in `directory`."""

    tables: dict[str, Columns]
    sites: list[SiteDefinition]
    directory: Directory
    gaps: list[str]


def _time_operations(rank: DecodedRank) -> None:
    calls, operations = rank.tables["calls"], rank.tables["operations"]
    post_call, complete_call = operations["post_call"].astype(np.intp), operations["complete_call"]
    complete = calls["end_ns"].take(complete_call)
    complete[complete_call == NONE] = rank.end_ns
    operations["post_ns"] = calls["start_ns"][post_call]
    operations["complete_ns"] = np.maximum(complete, calls["end_ns"][post_call], out=complete)


def _end_ranges(rank: DecodedRank) -> None:
    for ranges in (rank.tables["regions"], rank.tables["pauses"]):
        if len(ranges["end_ns"]):
            ranges["end_ns"] = np.maximum(ranges["end_ns"], ranges["start_ns"])
            ranges["end_ns"][ranges["end_ns"] == NEVER] = rank.last_ns


def _end_to_end(name: str, ranks: list[DecodedRank]) -> Columns:
    """Each column is freed as soon as it is joined, so that no table is held twice."""
    parts = [rank.tables.pop(name) for rank in ranks]
    counts = [len(next(iter(part.values()))) for part in parts]
    joined = {"rank": np.repeat(np.array([rank.process.rank for rank in ranks], np.int32), counts)}
    parts = [part for part, count in zip(parts, counts, strict=True) if count] or parts[:1]
    for column in list(parts[0]):
        pieces = [part.pop(column) for part in parts]
        joined[column] = np.concatenate(pieces) if len(pieces) > 1 else pieces[0]
    return joined


def join(ranks: list[DecodedRank], launch: Launch) -> Joined:
    """The decoded tables are used up."""
    sites: dict[SiteDefinition, int] = {}
    directory, gaps = Directory(launch.world_sizes), []
    lanes = calls_before = operations_before = 0
    for rank in ranks:
        tables = rank.tables
        calls, operations = tables["calls"], tables["operations"]
        if not directory.translate(rank.process, rank.communicators, [operations, tables["skipped"]]):
            gaps.append(f"{rank.process.main.path} has a communicator whose definition is damaged or lost.")
        numbers = [sites.setdefault(site, len(sites)) for site in rank.sites]
        if numbers != list(range(len(numbers))):
            for rows in (calls, operations):
                rows["site"] = renumber(rows["site"], numbers)
        _time_operations(rank)
        _end_ranges(rank)
        operations["post_call"] += calls_before
        operations["complete_call"] += np.int32(calls_before) * (operations["complete_call"] != NONE)
        tables["landings"]["operation"] += operations_before
        for rows in (calls, tables["regions"]):
            rows["lane"] += lanes
        lanes += len(rank.process.files)
        calls_before += len(calls["lane"])
        operations_before += len(operations["kind"])
    return Joined(
        {name: _end_to_end(name, ranks) for name in list(ranks[0].tables)}, list(sites), directory, gaps
    )
