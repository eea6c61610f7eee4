"""Gives each communicator one identity across ranks, and turns its ranks into ranks of the launch.

Its members made it in the same order, so it is known by what it was made from, by its members, and by how
many such the rank had made before.
"""

import contextlib
import struct
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from overlaptrace.arrays.columns import Columns
from overlaptrace.read import format as fmt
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
class View:
    """A communicator as one rank sees it. Groups are positions in Directory.groups."""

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
        self.groups: list[np.ndarray] = []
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
            self._group_numbers[key] = len(self.groups)
            self.groups.append(np.where(known, ranks + process.first_rank_of_world, NONE).astype(np.int32))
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
            members = np.concatenate([self.groups[group] for group in groups[: 1 + inter]])
            name = self._name(world, origin, holder)
            self._numbers[key] = len(self.communicators)
            self.communicators.append(Communicator(name, members[members != NONE], inter))
        return self._numbers[key]

    def absorb(self, other: "Directory") -> tuple[np.ndarray, np.ndarray]:
        """Takes in that of the next ranks. Returns the numbers here of its communicators and groups."""
        groups = []
        for group_key, members in zip(other._group_numbers, other.groups, strict=True):
            groups.append(self._group_numbers.setdefault(group_key, len(self.groups)))
            self.groups += [members] * (groups[-1] == len(self.groups))
        numbers: list[int] = []
        for world, origin, holder, parent, tag, one, another, before in other._numbers:
            parent = NONE if parent == NONE else numbers[parent]
            sides = sorted((groups[one], groups[another]))
            numbers.append(self._number((world, origin, holder, parent, tag, *sides, before)))
        return np.array(numbers, np.int64), np.array(groups, np.int64)

    def _identify(self, process: Process, body: bytes, views: dict[int, View], seen: Counter[tuple]) -> View:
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
        return View(number, local, remote)

    def views(self, process: Process, definitions: dict[int, bytes]) -> dict[int, View]:
        """By the process's own numbers, in order. One whose definition is damaged is left out."""
        views: dict[int, View] = {}
        seen: Counter[tuple] = Counter()
        for number in sorted(definitions):
            with contextlib.suppress(ValueError, LookupError, struct.error):
                views[number] = self._identify(process, definitions[number], views, seen)
        return views

    def translate(self, views: dict[int, View], rows: Columns) -> None:
        """Rewrites the `comm` and `peer` of a few rows, as decode.c does those of operations."""
        known = [views.get(number) for number in rows["comm"].tolist()]
        groups = (self.groups[view.remote] if view else () for view in known)
        peers = zip(groups, rows["peer"].tolist(), strict=True)
        rows["peer"] = np.array(
            [group[peer] if 0 <= peer < len(group) else NONE for group, peer in peers], np.int32
        )
        rows["comm"] = np.array([view.number if view else NONE for view in known], np.int32)
