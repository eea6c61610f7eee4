"""Lays the tables of decoded ranks end to end, with references renumbered to match."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.read.calls import NEVER
from overlaptrace.read.columns import Columns, concatenate, renumber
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
        calls["site"], operations["site"] = (renumber(rows["site"], numbers) for rows in (calls, operations))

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
    return Joined(joined, list(sites), directory, gaps)
