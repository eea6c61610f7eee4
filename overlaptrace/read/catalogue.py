"""One numbering of functions, sites and communicators for all blocks, in order of first use."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.read import gpu_names
from overlaptrace.read.columns import Columns, renumber
from overlaptrace.read.communicators import Directory
from overlaptrace.read.packages import Ownership
from overlaptrace.read.records import SiteDefinition
from overlaptrace.read.symbols import locate, saved_in
from overlaptrace.trace import NONE, ROLES, Frame, number_hosts, table

Stack = tuple[Frame, ...]
_NOWHERE = Frame("unknown place", "", 0, "", "")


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


def _sites_table(stacks: list[Stack], ownership: Ownership) -> pd.DataFrame:
    innermost = [stack[0] if stack else _NOWHERE for stack in stacks]
    return table(
        "sites",
        **{name: [getattr(frame, name) for frame in innermost] for name in Frame._fields},
        stack=pd.Series(stacks, dtype=object),
        user_frame=[ownership.user_frame(stack) for stack in stacks],
    )


def _sites(
    blocks: list[Names], folder: Path
) -> tuple[pd.DataFrame, dict[SiteDefinition, int], dict[str, int]]:
    """The table, and the row in it of each site of an MPI call and of a GPU sync."""
    sites = dict.fromkeys(site for block in blocks for site in block.sites)
    syncs = dict.fromkeys(site for block in blocks for site in block.sync_sites)
    with saved_in(folder) as saved:
        recorded = chain(*(site.stack for site in sites), *map(gpu_names.locations, syncs))
        located = locate(recorded, folder, saved)
        stacks = {site: tuple(chain.from_iterable(map(located.__getitem__, site.stack))) for site in sites}
        rows: dict[Stack, int] = {}
        site_rows = {site: rows.setdefault(stack, len(rows)) for site, stack in stacks.items()}
        sync_stacks = {site: gpu_names.stack_of_sync(site, located) for site in syncs}
        sync_rows = {site: rows.setdefault(stack, len(rows)) for site, stack in sync_stacks.items() if stack}
        # A local call keeps only its innermost frame.
        whole = (stack for site, stack in stacks.items() if stack and ROLES[site.role] != "local")
        ownership = Ownership(whole, saved.packages, folder.stat().st_uid)
        return _sites_table(list(rows), ownership), site_rows, sync_rows


def catalogue(blocks: list[Names], hosts: tuple[str, ...], folder: Path) -> Catalogue:
    """Only the process that calls this looks up source lines, and saves them in the folder."""
    sites, site_rows, sync_rows = _sites(blocks, folder)
    functions: dict[str, int] = {}
    directory = Directory({})
    function_numbers, site_numbers, comm_numbers = [], [], []
    for block in blocks:
        # A large-count form is the same call as its plain one.
        plain = (site.function.removesuffix("_c") for site in block.sites)
        function_numbers.append(np.array([functions.setdefault(f, len(functions)) for f in plain], np.int32))
        site_numbers.append(np.array([site_rows[site] for site in block.sites], np.int32))
        comm_numbers.append(directory.absorb(block.directory))
    return Catalogue(
        list(functions),
        sites,
        _communicators_table(directory, hosts),
        sync_rows,
        function_numbers,
        site_numbers,
        comm_numbers,
    )
