"""A rank's MPI events, from its calls and the OTF2 events inside them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from overlaptrace.arrays import rows_by_value
from overlaptrace.arrays.columns import Columns, concatenate, group_numbers, select
from overlaptrace.read.communicators import Communicator
from overlaptrace.read.device_tables import mapped
from overlaptrace.read.importers.functions import is_named, with_own_sizes
from overlaptrace.read.importers.mpi_calls import following
from overlaptrace.read.importers.otf2 import eztrace
from overlaptrace.read.importers.otf2.definitions import UNDEFINED, Definitions
from overlaptrace.read.importers.otf2.library import Kind
from overlaptrace.read.importers.profile import MPI_EVENTS, NO_PEER, mpi_events
from overlaptrace.trace import NONE

_POSTS = {
    **dict.fromkeys([Kind.SEND, Kind.ISEND], "send"),
    **dict.fromkeys([Kind.RECV, Kind.IRECV_REQUEST], "receive"),
    **dict.fromkeys([Kind.COLLECTIVE, Kind.COLLECTIVE_REQUEST], "collective"),
}
_REQUESTS = (Kind.ISEND, Kind.IRECV_REQUEST, Kind.COLLECTIVE_REQUEST)
_COMPLETIONS = (Kind.IRECV, Kind.ISEND_COMPLETE, Kind.CANCELLED, Kind.COLLECTIVE_COMPLETE)
_WITH_ENVELOPE = (Kind.SEND, Kind.ISEND, Kind.RECV, Kind.IRECV, Kind.COLLECTIVE, Kind.COLLECTIVE_COMPLETE)
_ENVELOPE = ["comm", "peer", "tag", "bytes", "bytes_received", "operation"]
# By OTF2's numbers. Those that follow make and free handles.
_COLLECTIVES = (
    *("Barrier", "Bcast", "Gather", "Gatherv", "Scatter", "Scatterv", "Allgather", "Allgatherv", "Alltoall"),
    *("Alltoallv", "Alltoallw", "Allreduce", "Reduce", "Reduce_scatter", "Scan", "Exscan"),
    "Reduce_scatter_block",
)
# Score-P has such an event in MPI_Init and many other calls. In these, it is over the parent communicator.
_CONSTRUCTORS = r"comm_(dup|split)\w*|comm_create|cart_(create|sub)|(dist_)?graph_create\w*"
_BATCH_ROWS = 1 << 16
_ROOT_IS_SELF = UNDEFINED - 1
# Such a call holds no event if its peer is MPI_PROC_NULL.
_POINT_TO_POINT = r"i?[bsr]?send\w*(?<!_init)|i?recv|start(all)?"
_ONE_SIDED = r"r?(put|get|accumulate|get_accumulate)|fetch_and_op|compare_and_swap"


def _with_ranks(rows: pd.DataFrame, definitions: Definitions) -> np.ndarray:
    """Rewrites `comm` and `peer`. Returns how many ranks each row's own can exchange with, or 0."""
    ranks, given, place = (rows[name].to_numpy() for name in ("rank", "comm", "peer"))
    comm, peer, size = np.full(len(rows), NONE), np.full(len(rows), NONE), np.zeros(len(rows), np.int64)
    for own in rows_by_value(group_numbers(ranks, given)):
        if not (known := definitions.comms.get(given[own[0]])):
            continue
        rank = int(ranks[own[0]])
        comm[own], others = known.number, np.array([rank])
        if known.groups:
            others = known.groups[-1 if rank in known.groups[0] else 0]
        elif rank != NONE:
            comm[own] = len(definitions.communicators)
            definitions.communicators.append(Communicator("MPI_COMM_SELF", others.astype(np.int32), False))
        size[own] = len(others)
        others = np.arange(definitions.world_size) if known.has_world_places else others
        valid = own[place[own] < len(others)]
        peer[valid] = others[place[valid]]
        if len(known.groups) > 1:
            peer[own[place[own] == _ROOT_IS_SELF]] = rank
    rows["comm"], rows["peer"] = comm, peer
    return size


def _join_requests(rows: pd.DataFrame, names_completions: bool) -> None:
    """Gives each post what its completion says, and a number of its own. OTF2's are used again."""
    posts, ends = (rows.loc[rows["event"].isin(kinds)] for kinds in (_REQUESTS, _COMPLETIONS))
    found = following(posts, ends, ["process", "request"], "forward")
    found[pd.Series(found).duplicated(keep="last")] = NONE
    post, end = posts.index[found != NONE], rows.loc[found[found != NONE]]
    rows["request"] = np.where(rows["event"].isin(_REQUESTS), rows.index, NONE)
    rows.loc[end.index, "request"] = post
    describes = end["event"].isin(_WITH_ENVELOPE).to_numpy()
    for column in _ENVELOPE:
        rows.loc[post[describes], column] = end[column].to_numpy()[describes]
    rows.loc[post[is_named(end["function"], "request_free")], "state"] = "freed"
    rows.loc[post[end["event"] == Kind.CANCELLED], "state"] = "cancelled"
    if names_completions:
        rows.loc[posts.index[found == NONE], "state"] = "pending"


def _name_makers(rows: pd.DataFrame) -> None:
    """Nothing ties a Start to the call that made its request, so only one kind of send can be told."""
    started = rows[is_named(rows["function"], "start(all)?") & (rows["kind"] != "")]
    makers = rows.loc[
        is_named(rows["function"], "[bsrp]?send_init"), ["process", "function"]
    ].drop_duplicates()
    only = makers.drop_duplicates("process", keep=False).set_index("process")["function"]
    sends = started["process"].map(only).astype(object).fillna("MPI_Send_init")
    collectives = started["operation"].map({at: f"MPI_{name}_init" for at, name in enumerate(_COLLECTIVES)})
    kinds = [started["kind"] == "send", started["kind"] == "receive", collectives.notna()]
    rows.loc[started.index, "made_by"] = np.select(kinds, [sends, "MPI_Recv_init", collectives], "")


def _events(rows: pd.DataFrame, definitions: Definitions, seen: set[int]) -> pd.DataFrame:
    """`seen` has the archive's kinds of MPI event."""
    rows = rows.rename(columns={"received": "bytes_received"})
    for name, values in (
        ("function", definitions.subjects["name"].to_numpy(object)[rows["subject"]]),
        ("state", ""),
        ("made_by", ""),
    ):
        rows[name] = pd.Series(values, rows.index, object)
    is_void = (rows["event"] == Kind.COLLECTIVE) & (rows["operation"] >= len(_COLLECTIVES))
    is_void &= ~is_named(rows["function"], _CONSTRUCTORS) & (not definitions.is_own)
    # Without its `xnonblock` group, an old Score-P has a receive in the Wait and nothing in the Irecv.
    is_void |= (rows["event"] == Kind.RECV) & is_named(rows["function"], r"(wait|test)\w*")
    is_void |= rows["event"].isin(_COMPLETIONS) & definitions.is_eztrace
    rows.loc[is_void, "event"] = NONE
    is_null = rows["event"].isin([Kind.SEND, Kind.ISEND, Kind.RECV]) & (rows["peer"] >= UNDEFINED - 2)

    lacks_envelope = ~rows["event"].isin(_WITH_ENVELOPE)
    is_collective = rows["event"].isin([Kind.COLLECTIVE, Kind.COLLECTIVE_COMPLETE])
    rows.loc[lacks_envelope, ["comm", "bytes", "operation"]] = NONE
    rows.loc[lacks_envelope | is_collective | (rows["tag"] == UNDEFINED), "tag"] = NONE
    rows["kind"] = mapped(rows["event"], lambda event: _POSTS.get(event, ""))
    if definitions.is_eztrace:
        rows["request"] = (rows["request"] & (2**63 - 1)).where(rows["event"].isin(_REQUESTS), NONE)
    else:
        _join_requests(rows, definitions.is_own or bool(seen.intersection(_COMPLETIONS)))
    rows.loc[rows["kind"] == "", "comm"] = NONE
    size = _with_ranks(rows, definitions)
    _name_makers(rows)

    if definitions.is_own or (definitions.is_score_p and seen):
        is_bare = (rows["event"] == NONE) & is_named(rows["function"], _POINT_TO_POINT)
        if definitions.is_own:
            is_bare = (rows["event"] == NONE) & ~is_named(rows["function"], _ONE_SIDED)
        elif Kind.IRECV_REQUEST not in seen:
            is_bare &= ~is_named(rows["function"], "irecv")
        is_null |= is_bare
    rows.loc[is_null, "peer"] = NO_PEER
    if not definitions.is_own and (own := ((rows["kind"] == "collective") & (size > 0)).to_numpy()).any():
        sized = rows[own].assign(function=rows["made_by"].where(rows["made_by"] != "", rows["function"]))
        if definitions.is_eztrace:
            sized = eztrace.with_own_sizes(sized, size[own])
        elif definitions.is_score_p:
            sized = with_own_sizes(sized, size[own])
        rows.loc[own, ["bytes", "bytes_received"]] = sized[["bytes", "bytes_received"]]
    return rows


def events(calls: dict[int, list[Columns]], definitions: Definitions) -> Iterator[tuple[int, pd.DataFrame]]:
    """Each process with its Profile.mpi. It empties `calls`, which has their Tracks' with a `thread`.

    Processes are positions in Definitions.processes. Small ones go together, since pandas is slow to start.
    """
    seen = {kind for parts in calls.values() for own in parts for kind in np.unique(own["event"]).tolist()}
    batch: list[Columns] = []
    for process in list(calls):
        rank = definitions.processes[process].rank
        for own in calls.pop(process):
            keys = {"process": process, "rank": NONE if rank is None else rank}
            batch.append(own | {name: np.broadcast_to(key, len(own["event"])) for name, key in keys.items()})
        if calls and sum(len(own["event"]) for own in batch) < _BATCH_ROWS:
            continue
        rows, batch = pd.DataFrame(concatenate(batch), copy=False), []
        rows = _events(rows, definitions, seen - {NONE})
        columns = {name: rows[name].to_numpy() for name in MPI_EVENTS if name in rows}
        for number, own_rows in rows.groupby("process").indices.items():
            yield number, mpi_events(**select(columns, slice(own_rows[0], own_rows[-1] + 1)))
