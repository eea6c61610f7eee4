"""One numbering of functions, sites and communicators for the whole job, in order of first use."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import Columns
from overlaptrace.read import gpu_names
from overlaptrace.read.communicators import Directory
from overlaptrace.read.definitions import SiteDefinition
from overlaptrace.read.packages import Ownership
from overlaptrace.read.symbols import locate, saved_in
from overlaptrace.trace import NONE, ROLES, Frame, number_hosts, table

Stack = tuple[Frame, ...]
_NOWHERE = Frame("unknown place", "", 0, "", "")


@dataclass(frozen=True)
class Catalogue:
    functions: pd.CategoricalDtype
    sites: pd.DataFrame
    of_definitions: Columns  # the site, function and role of each SiteDefinition
    of_syncs: np.ndarray  # the site of each stack of a GPU sync, or NONE


def communicators_table(directory: Directory, hosts: tuple[str, ...]) -> pd.DataFrame:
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


def catalogue(definitions: list[SiteDefinition], syncs: list[str], folder: Path) -> Catalogue:
    """It looks up source lines, and saves them in the folder."""
    rows: dict[Stack, int] = {}
    with saved_in(folder) as saved:
        recorded = chain(*(site.stack for site in definitions), *map(gpu_names.locations, syncs))
        located = locate(recorded, folder, saved)
        stacks = [tuple(chain.from_iterable(map(located.__getitem__, site.stack))) for site in definitions]
        site_rows = [rows.setdefault(stack, len(rows)) for stack in stacks]
        sync_stacks = (gpu_names.stack_of_sync(site, located) for site in syncs)
        sync_rows = [rows.setdefault(stack, len(rows)) if stack else NONE for stack in sync_stacks]
        # A local call keeps only its innermost frame.
        pairs = zip(definitions, stacks, strict=True)
        whole = (stack for site, stack in pairs if stack and ROLES[site.role] != "local")
        sites = _sites_table(list(rows), Ownership(whole, saved.packages, folder.stat().st_uid))
    # A large-count form is the same call as its plain one.
    function, names = pd.factorize(
        np.array([site.function.removesuffix("_c") for site in definitions], object)
    )
    of_definitions = {
        "site": np.array(site_rows, np.int32),
        "function": np.minimum(function, 2**15 - 1).astype(np.int16),
        "role": np.array([site.role for site in definitions], np.int8),
    }
    functions = pd.CategoricalDtype(pd.Index(names, dtype=object))
    return Catalogue(functions, sites, of_definitions, np.array(sync_rows, np.int64))
