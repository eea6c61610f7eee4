"""Gives each communicator one identity across ranks, and turns its ranks into ranks of the launch.

Its members made it in the same order, so it is known by what it was made from, by its members, and by how
many such the rank had made before.
"""

import struct
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from overlaptrace.read import format as fmt
from overlaptrace.read.columns import Columns, find_sorted
from overlaptrace.read.files import Process
from overlaptrace.read.format import Origin
from overlaptrace.trace import NONE

HOLDERS = ("communicator", "window", "file")
RUN_BYTES = 12
# Only a group that reaches into another world can outnumber this one. A damaged count is refused.
MOST_FOREIGN_MEMBERS = 1 << 20


@dataclass(frozen=True)
class Communicator:
    name: str
    members: np.ndarray
    inter: bool


@dataclass(frozen=True)
class _View:
    """A communicator as one rank sees it. Groups are positions in Directory._groups."""

    number: int
    local: int
    remote: int


class Directory:
    def __init__(self, world_sizes: Mapping[int, int]) -> None:
        self.communicators: list[Communicator] = []
        self._world_sizes = world_sizes
        # (world, origin, holder, parent, tag, one group, the other group, how many before) -> number
        self._numbers: dict[tuple[int, ...], int] = {}
        self._group_numbers: dict[tuple[int, bytes], int] = {}
        self._groups: list[np.ndarray] = []
        self._made: Counter[str] = Counter()

    def _group(self, process: Process, runs: bytes) -> int:
        key = (process.world, runs)
        if key not in self._group_numbers:
            size = self._world_sizes[process.world]
            first, stride, count = np.frombuffer(runs, "<i4").reshape(-1, 3).T.astype(np.int64)
            if (count < 1).any() or not 0 < count.sum() <= size + MOST_FOREIGN_MEMBERS:
                raise ValueError
            place = np.arange(count.sum()) - np.repeat(np.cumsum(count) - count, count)
            ranks = np.repeat(first, count) + np.repeat(stride, count) * place
            known = (ranks >= 0) & (ranks < size)
            self._group_numbers[key] = len(self._groups)
            self._groups.append(np.where(known, ranks + process.first_rank_of_world, NONE).astype(np.int32))
        return self._group_numbers[key]

    def _name(self, world: int, origin: int, holder: int) -> str:
        if origin in (Origin.WORLD, Origin.SELF):
            suffix = f" of world {world}" if world else ""
            return f"MPI_COMM_{Origin(origin).name}{suffix}"
        self._made[HOLDERS[holder]] += 1
        return f"{HOLDERS[holder]} {self._made[HOLDERS[holder]]}"

    def _number(self, key: tuple[int, ...]) -> int:
        if key not in self._numbers:
            world, origin, holder, _, _, *groups, _ = key
            inter = groups[0] != groups[1]
            members = np.concatenate([self._groups[group] for group in groups[: 1 + inter]])
            name = self._name(world, origin, holder)
            self._numbers[key] = len(self.communicators)
            self.communicators.append(Communicator(name, members[members != NONE], inter))
        return self._numbers[key]

    def absorb(self, other: "Directory") -> np.ndarray:
        """Takes in the directory of the ranks that come next. Returns its communicators' numbers here."""
        groups = []
        for group_key, members in zip(other._group_numbers, other._groups, strict=True):
            groups.append(self._group_numbers.setdefault(group_key, len(self._groups)))
            self._groups += [members] * (groups[-1] == len(self._groups))
        numbers: list[int] = []
        for world, origin, holder, parent, tag, one, another, before in other._numbers:
            parent = NONE if parent == NONE else numbers[parent]
            sides = sorted((groups[one], groups[another]))
            numbers.append(self._number((world, origin, holder, parent, tag, *sides, before)))
        return np.array(numbers, np.int32)

    def _identify(
        self, process: Process, body: bytes, views: dict[int, _View], seen: Counter[tuple]
    ) -> _View:
        origin, holder, parent, local_runs, remote_runs, tag = fmt.COMMUNICATOR.unpack_from(body)
        if origin == Origin.COPY:
            local, remote = views[parent].local, views[parent].remote
        else:
            runs = body[fmt.COMMUNICATOR.size :]
            local = remote = self._group(process, runs[: local_runs * RUN_BYTES])
            if remote_runs:
                remote = self._group(process, runs[local_runs * RUN_BYTES :])
        recipe = (origin, holder, views[parent].number if parent else NONE, tag, *sorted((local, remote)))
        number = self._number((process.world, *recipe, seen[recipe]))
        seen[recipe] += 1
        return _View(number, local, remote)

    def translate(self, process: Process, definitions: dict[int, bytes], tables: list[Columns]) -> bool:
        """Rewrites the tables' `comm` and `peer` columns. False if a definition was damaged."""
        views: dict[int, _View] = {}
        seen: Counter[tuple] = Counter()
        for number in sorted(definitions):
            try:
                views[number] = self._identify(process, definitions[number], views, seen)
            except (ValueError, LookupError, struct.error):
                continue
        used = list(dict.fromkeys(view.remote for view in views.values()))
        pool = np.concatenate([*(self._groups[group] for group in used), np.array([NONE], np.int32)])
        offset_of = dict(zip(used, accumulate((len(self._groups[g]) for g in used), initial=0), strict=False))
        # The last entry is for a communicator that has no definition.
        known = [
            (view.number, offset_of[view.remote], len(self._groups[view.remote])) for view in views.values()
        ]
        numbers, offsets, sizes = np.array([*known, (NONE, 0, 0)]).T
        for table in tables:
            if len(peer := table["peer"]):
                # Many ranks use one communicator only, which is then looked up once.
                comm = table["comm"][:1] if (table["comm"] == table["comm"][0]).all() else table["comm"]
                view = find_sorted(np.array(list(views), np.int64), comm)
                table["peer"] = pool[np.where((peer >= 0) & (peer < sizes[view]), offsets[view] + peer, -1)]
                table["peer"][peer == fmt.PEER_IS_SELF] = process.rank
                table["comm"] = np.full(len(peer), numbers[view], np.int32)
            else:
                table["comm"] = np.zeros(0, np.int32)
        return len(views) == len(definitions)
