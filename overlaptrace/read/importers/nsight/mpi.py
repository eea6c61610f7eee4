"""An export's MPI events and communicators. Each file has only its own ranks' places in those."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from overlaptrace.arrays import rows_by_value
from overlaptrace.read.communicators import Communicator
from overlaptrace.read.importers.functions import is_named, with_own_sizes
from overlaptrace.read.importers.large_tables import joined, reordered
from overlaptrace.read.importers.nsight.export import SPAN, Export
from overlaptrace.read.importers.one_run import MOST_RANKS
from overlaptrace.read.importers.profile import ANY, MPI_EVENTS, NO_PEER, Profile, mpi_events
from overlaptrace.trace import NONE

TABLES = ("MPI_P2P_EVENTS", "MPI_COLLECTIVES_EVENTS", "MPI_START_WAIT_EVENTS", "MPI_OTHER_EVENTS")
_KINDS = np.array(["", "send", "receive"], object)
_WORLD = "MPI_COMM_WORLD"


def _messages(rows: pd.DataFrame) -> pd.DataFrame:
    """A Sendrecv has a row of no length for its send, and then one for its receive; or one row for both.

    A blocking receive has what really arrived, and one that is posted has its wildcards.
    """
    is_exchange = is_named(rows["function"], r"i?sendrecv\w*")
    call = ["process", "thread", "start_ns", "text"]
    rows.loc[is_exchange, "end_ns"] = rows[is_exchange].groupby(call)["end_ns"].transform("max")
    is_alone = is_exchange & ~rows.duplicated(call, keep=False)
    rows = pd.concat([rows, rows[is_alone]], ignore_index=True)
    is_exchange = np.r_[is_exchange, is_exchange[is_alone]]
    kind = pd.Series(_KINDS[is_exchange * (1 + rows.duplicated(call).to_numpy())], dtype=object)
    is_posted = is_named(rows["function"], "irecv|recv_init")
    peer = rows["peer"].where(
        rows["peer"] >= 0, np.where(is_posted, ANY, np.where(is_exchange, NO_PEER, NONE))
    )
    return rows.assign(
        kind=kind, peer=peer, tag=rows["tag"].where(rows["tag"] >= 0, np.where(is_posted, ANY, NONE))
    )


def events(export: Export) -> pd.DataFrame:
    """Their `comm` is still a handle, and their `peer` a rank of that."""

    def read(table: str, **columns: str) -> pd.DataFrame:
        rows = export.numbers(
            table, **SPAN, **columns, owner="globalTid", text="textId", request="requestHandle"
        )
        return rows.assign(function=export.strings(rows["text"]), request=rows["request"].replace(0, NONE))

    messages = read(TABLES[0], comm="commHandle", peer="remoteRank", tag="tag", bytes="size")
    collectives = read(TABLES[1], comm="commHandle", peer="rootRank", bytes="size", bytes_received="recvSize")
    others = read(TABLES[3])
    if export.tables & {TABLES[0], "MPI_COMMUNICATORS"}:
        others["peer"] = np.where(
            is_named(others["function"], r"i?[bsr]?send\w*|i?recv(_init)?"), NO_PEER, NONE
        )
    parts = [_messages(messages), collectives, read(TABLES[2]), others]
    del messages, collectives, others
    parts = [
        mpi_events(**rows[rows.columns.intersection(list(MPI_EVENTS))]).assign(process=rows["process"])
        for rows in parts
    ]
    return joined(parts)


def definitions(export: Export) -> pd.DataFrame:
    columns = {"handle": "commHandle", "parent": "parentHandle", "place": "localRank", "uid": "commUid"}
    columns |= {"root": "groupRoot", "root_uid": "groupRootUid"}
    rows = export.numbers("MPI_COMMUNICATORS", rank="rank", time_ns="timestamp", size="size", **columns)
    return rows.sort_values("time_ns", kind="stable")


class Directory:
    """Gives each communicator one number across the files, and gathers its members."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._places: list[dict[int, int]] = []  # a duplicate shares its parent's
        self._sizes: list[int] = []

    def _number(self, identity: Hashable, size: int, places: dict[int, int]) -> int:
        if identity not in self._numbers:
            self._numbers[identity] = len(self._sizes)
            self._sizes.append(size if 0 < size <= MOST_RANKS else 0)
            self._places.append(places)
        return self._numbers[identity]

    def define(self, rank: int, rows: pd.DataFrame) -> pd.DataFrame:
        """When each of a rank's handles began to stand for which number. Handles are used again."""
        current, made, found = dict[int, int](), Counter[Hashable](), []
        for row in rows.itertuples():
            number = NONE
            if row.parent <= 0 and row.place == rank and _WORLD not in made:
                number = self._number(_WORLD, row.size, {})
                made[_WORLD] += 1
            elif row.place == NONE and current.get(row.parent, NONE) != NONE:
                # All duplicates of one communicator have the same commUid.
                parent = current[row.parent]
                number = self._number((parent, made[parent]), self._sizes[parent], self._places[parent])
                made[parent] += 1
            elif row.place != NONE and (key := (row.uid, row.root, row.root_uid)) != (NONE,) * 3:
                number = self._number((key, made[key]), row.size, {})
                self._places[number][row.place] = rank
                made[key] += 1
            current[row.handle] = number
            found.append((row.time_ns, row.handle, number))
        return pd.DataFrame(np.array(found, np.int64).reshape(-1, 3), columns=["start_ns", "comm", "number"])

    def _ranks(self, number: int) -> np.ndarray:
        """By place, with NONE for those that are not imported."""
        world = self._numbers.get(_WORLD)
        if world is not None and self._places[number] is self._places[world]:
            return np.arange(self._sizes[number])
        return np.array(
            [self._places[number].get(place, NONE) for place in range(self._sizes[number])], np.int64
        )

    def _translate(
        self, events: pd.DataFrame, handles: pd.DataFrame, ranks: list[np.ndarray]
    ) -> pd.DataFrame:
        events = reordered(events, np.argsort(events["start_ns"].to_numpy(), kind="stable"))
        found = pd.merge_asof(events[["start_ns", "comm"]], handles, on="start_ns", by="comm")
        comm, place = found["number"].fillna(NONE).to_numpy(np.int64), events["peer"].to_numpy()
        peer = np.where(place >= 0, NONE, place)
        for rows in rows_by_value(comm + 1):
            if len(rows) and comm[rows[0]] != NONE:
                own = rows[(place[rows] >= 0) & (place[rows] < len(members := ranks[comm[rows[0]]]))]
                peer[own] = members[place[own]]
        events = events.assign(comm=comm, peer=peer)
        is_collective = is_named(
            events["function"], r"\w*(barrier|bcast|gather|reduce|toall|scatter|scan)\w*"
        )
        sized = with_own_sizes(events[is_collective], np.array([*self._sizes, 0])[comm[is_collective]])
        for name in ("bytes", "bytes_received") if len(sized) else ():
            events[name] = events[name].copy()  # a constant one cannot be written to
            events.loc[is_collective, name] = sized[name]
        return events

    def finish(self, handles: Mapping[int, pd.DataFrame], profiles: list[Profile]) -> list[Communicator]:
        """Rewrites the profiles' `comm` and `peer`. `handles` has what `define` gave for each rank."""
        unlisted = [own for own in profiles if own.rank is not None and handles[own.rank].empty]
        world_size = max([own.rank + 1 for own in profiles if own.rank is not None], default=0)
        by_profile = defaultdict(lambda: self.define(NONE, pd.DataFrame()), handles)
        for profile in unlisted:
            # Older versions list none. A rank that used only one is taken to have used the world.
            if len(used := profile.mpi["comm"][profile.mpi["comm"] != NONE].unique()) == 1:
                row = (-(2**61), used[0], self._number(_WORLD, world_size, {}))
                by_profile[profile.rank] = pd.DataFrame([row], columns=["start_ns", "comm", "number"])  # type: ignore[index]
        ranks = [self._ranks(number) for number in range(len(self._sizes))]
        for profile in profiles:
            profile.mpi = self._translate(profile.mpi, by_profile[profile.rank], ranks)  # type: ignore[index]
            profile.world_size = max(self._sizes, default=0)
        names = {number: _WORLD for identity, number in self._numbers.items() if identity == _WORLD}
        return [
            Communicator(
                names.get(number, f"communicator {number}"), own[own != NONE].astype(np.int32), False
            )
            for number, own in enumerate(ranks)
        ]
