"""One numbering of functions, sites and communicators for all blocks, in order of first use."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.read.columns import Columns, renumber
from overlaptrace.read.communicators import Directory
from overlaptrace.read.gpu_names import places as places_of_syncs
from overlaptrace.read.records import SiteDefinition
from overlaptrace.read.symbols import Place, locate
from overlaptrace.trace import NONE, number_hosts, table


class Names(NamedTuple):
    """What one block's tables refer to."""

    sites: list[SiteDefinition]
    sync_sites: list[str]  # of calls to the GPU's runtime
    directory: Directory


@dataclass(frozen=True)
class Catalogue:
    functions: list[str]
    sites: pd.DataFrame
    communicators: pd.DataFrame
    row_of_sync_site: dict[str, int]
    # For each block: from its own numbers to the common ones.
    function_numbers: list[np.ndarray]
    site_numbers: list[np.ndarray]
    comm_numbers: list[np.ndarray]

    def apply(self, block: int, sites: list[SiteDefinition], tables: dict[str, Columns]) -> None:
        calls, operations = tables["calls"], tables["operations"]
        function = self.function_numbers[block].astype(np.min_scalar_type(-len(self.functions) - 1))
        site = calls["site"].astype(np.intp)
        operations["function"], calls["function"] = function.take(operations.pop("site")), function.take(site)
        calls["role"] = np.array([known.role for known in sites], np.int8).take(site)
        calls["site"] = self.site_numbers[block].take(site)
        for columns in (operations, tables["skipped"]):
            columns["comm"] = renumber(columns["comm"], self.comm_numbers[block])


def _communicators_table(directory: Directory, hosts: tuple[str, ...]) -> pd.DataFrame:
    host_numbers, communicators = number_hosts(hosts), directory.communicators

    def crosses_nodes(members: np.ndarray) -> bool:
        known = host_numbers[members][host_numbers[members] != NONE]
        return bool((known != known[:1]).any())

    return table(
        "communicators",
        name=[comm.name for comm in communicators],
        members=pd.Series([comm.members for comm in communicators], dtype=object),
        inter=[comm.inter for comm in communicators],
        cross_node=[crosses_nodes(comm.members) for comm in communicators],
    )


def catalogue(blocks: list[Names], hosts: tuple[str, ...], folder: Path) -> Catalogue:
    """Only the process that calls this looks up source lines, and saves them in the folder."""
    located = locate((site for block in blocks for site in block.sites), folder)
    functions: dict[str, int] = {}
    places: dict[Place, int] = {}
    directory = Directory({})
    function_numbers, site_numbers, comm_numbers = [], [], []
    for block in blocks:
        # A large-count form is the same call as its plain one.
        plain = (site.function.removesuffix("_c") for site in block.sites)
        function_numbers.append(np.array([functions.setdefault(f, len(functions)) for f in plain], np.int32))
        site_numbers.append(
            np.array([places.setdefault(located[s], len(places)) for s in block.sites], np.int32)
        )
        comm_numbers.append(directory.absorb(block.directory))
    syncs = places_of_syncs((site for block in blocks for site in block.sync_sites), folder)
    sync_rows = {site: places.setdefault(place, len(places)) for site, place in syncs.items()}
    return Catalogue(
        list(functions),
        table("sites", **{name: [getattr(place, name) for place in places] for name in Place._fields}),
        _communicators_table(directory, hosts),
        sync_rows,
        function_numbers,
        site_numbers,
        comm_numbers,
    )
