"""An archive's global definitions: its ranks and their locations, its regions and its communicators."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.errors import TraceError
from overlaptrace.read.communicators import Communicator
from overlaptrace.read.device_tables import call_kind
from overlaptrace.read.importers.functions import role_and_kind, standard_name
from overlaptrace.read.importers.otf2 import conventions, library
from overlaptrace.trace import NONE, Frame

UNDEFINED = 2**32 - 1
# OTF2's numbers for paradigms, roles of regions, and types of locations and groups.
_USER, _COMPILER, _MPI = 1, 2, 4
_GPU_PARADIGMS = (5, 18, 19, 23, 25)  # CUDA, OpenACC, OpenCL, HIP, OpenMP's target
_DATA_TRANSFER, _ARTIFICIAL = 30, 31
_THREAD, _STREAM = 1, 2
_COMM_LOCATIONS, _COMM_GROUP, _COMM_SELF = 4, 5, 6
_GLOBAL_MEMBERS = 1
_DECLARATION = re.compile(r"(?:[^(]* [*&]*)?([\w:~]+)\(.*\)( const)?")
_NUMBER = re.compile(r"[ #:=]+\d+$")
_MOST_FRAMES = 32


class Location(NamedTuple):
    number: int
    name: str
    is_stream: bool
    events: int  # as the archive says; EZTrace's count is wrong


@dataclass
class Process:
    rank: int | None
    host: str
    locations: list[Location] = field(default_factory=list)


class Comm(NamedTuple):
    number: int  # a position in Definitions.communicators, or NONE
    groups: tuple[np.ndarray, ...]  # ranks, by their place; none for MPI_COMM_SELF, which each rank has apart
    has_world_places: bool  # its events give ranks of the launch


def _short(name: str, paradigm: int) -> str:
    """A compiler's name for a function, without C++'s types or Fortran's underscore."""
    if paradigm != _COMPILER:
        return name
    return found[1] if (found := _DECLARATION.fullmatch(name)) else re.sub(r"(?<=[^_])_$", "", name)


class Definitions:
    def __init__(self, anchor: Path) -> None:
        self.facts = library.anchor_facts(anchor, (conventions.GAPS, conventions.LACKS_FAILED_POLLS))
        if not (path := anchor.with_suffix(".def")).is_file():
            raise TraceError(
                f"{path} is missing, and the events mean nothing without it; copy it beside {anchor.name}, "
                "or record again if the job was killed"
            )
        records, self.are_whole = library.definitions(anchor)
        self._records = records
        self._texts = defaultdict(str, {n: text.decode(errors="replace") for n, text in records["String"]})
        self.ticks_a_second, self.first_tick = next(iter(records["ClockProperties"]), (0, 0))
        self.attributes = {self._texts[name]: number for number, name in records["Attribute"]}
        self._regions = {number: rest for number, *rest in records["Region"]}
        self._lines = {number: rest for number, *rest in records["SourceCodeLocation"]}
        self._contexts = {number: rest for number, *rest in records["CallingContext"]}
        self.is_own = self.facts["creator"] == conventions.CREATOR
        self.is_score_p = self.facts["creator"].startswith("Score-P")
        names = (self._texts[name] for _, name, *_ in records["Location"])
        self.is_eztrace = not self.is_own and any(re.fullmatch(r"P#\d+T#\d+", name) for name in names)
        ranks = self._rank_locations()
        self.world_size, self.processes = len(ranks), self._processes(ranks)
        if not (self.ticks_a_second and self.processes and self._regions):
            cause = "defines" if self.are_whole else "is cut short or damaged, and what is left defines"
            raise TraceError(f"{path} {cause} no clock, processes or regions; copy it again, or record again")
        self.subjects = self._subjects()
        self.communicators: list[Communicator] = []
        self.comms = self._comms()

    @property
    def profiler(self) -> str:
        return "EZTrace" if self.is_eztrace else "Score-P" if self.is_score_p else "OTF2"

    def _rank_locations(self) -> list[int]:
        groups = self._records["Group"]
        found = (
            own for _, _, kind, paradigm, _, own in groups if (kind, paradigm) == (_COMM_LOCATIONS, _MPI)
        )
        return next((own.tolist() for own in found), [])

    def _processes(self, rank_locations: list[int]) -> list[Process]:
        nodes = {
            n: (self._texts[name], self._texts[kind]) for n, name, kind, _ in self._records["SystemTreeNode"]
        }
        groups = {number: (node, creator) for number, _, _, node, creator in self._records["LocationGroup"]}
        locations = {number: rest for number, *rest in self._records["Location"]}
        ranks = {location: rank for rank, location in enumerate(rank_locations)}
        found: dict[tuple[int, int], Process] = {}
        # The ranks' own locations go first. A writer may put several ranks in one group.
        first: dict[int, Process] = {}
        for number in sorted(locations, key=lambda number: number not in ranks):
            name, kind, events, group = locations[number]
            if kind not in (_THREAD, _STREAM):
                continue
            if (creator := groups.get(group, (0, UNDEFINED))[1]) in groups and kind == _STREAM:
                group = creator
            process = first.get(group)
            if number in ranks or process is None:
                host, node_kind = nodes.get(groups.get(group, (UNDEFINED,))[0], ("", ""))
                is_host = node_kind.lower() == "node" and host != conventions.UNKNOWN_HOST
                process = found[group, number] = Process(ranks.get(number), host * is_host)
                first.setdefault(group, process)
            process.locations.append(Location(number, self._texts[name], kind == _STREAM, events))
        return list(found.values())

    def _subjects(self) -> pd.DataFrame:
        """What an Enter can name, by its `subject`. A last row stands for those that are not defined."""
        # EZTrace puts all regions in the user's paradigm.
        has_paradigms = self.is_own or any(own[4] == _MPI for own in self._regions.values())
        rows = {}
        for number, (name, _, _, role, paradigm, *_) in self._regions.items():
            name, use = _short(self._texts[name], paradigm), "region"
            function = re.fullmatch(r"(?i)(mpi_\w+)(\(\))? *", name)
            if function and (paradigm == _MPI or not has_paradigms):
                name, use = standard_name(function[1]), "mpi"
            elif role == _ARTIFICIAL or name == "EZTrace finalize":
                use = "none"
            elif paradigm in _GPU_PARADIGMS:
                use = "gpu call" if call_kind(name) or self.is_own else "gpu"
            communicates = use == "mpi" and role_and_kind(name)[0] not in ("local", "lifecycle", "io")
            uses_gpu = paradigm in _GPU_PARADIGMS or name.startswith("__device_stub_")
            rows[number] = (name, use, communicates, uses_gpu, role == _DATA_TRANSFER)
        for number, (region, *_) in self._contexts.items():
            if region in rows:
                rows[library.FIRST_CONTEXT + number] = rows[region]
        rows[NONE] = ("", "undefined", False, False, False)
        return pd.DataFrame(rows.values(), list(rows), ["name", "use", "communicates", "uses_gpu", "is_copy"])

    def _comms(self) -> dict[int, Comm]:
        # EZTrace gives the list of all locations and the world's group one number.
        groups = {
            number: (self._texts[name], kind, flags, members.astype(np.int64))
            for number, name, kind, paradigm, flags, members in self._records["Group"]
            if kind in (_COMM_GROUP, _COMM_SELF) and paradigm == _MPI and (members < self.world_size).all()
        }
        found = {}
        for number, name, *sides in (*self._records["Comm"], *self._records["InterComm"]):
            if not all(side in groups for side in sides):
                continue
            group_name, kind, flags, _ = groups[sides[0]]
            if kind == _COMM_SELF:
                found[number] = Comm(NONE, (), False)
                continue
            members = tuple(groups[side][3] for side in sides)
            if self.is_own and group_name == conventions.ALL_RANKS:
                found[number] = Comm(NONE, members, False)
                continue
            found[number] = Comm(len(self.communicators), members, bool(flags & _GLOBAL_MEMBERS))
            is_inter = len(sides) > 1 or (self.is_own and group_name == conventions.BOTH_GROUPS)
            name = self._texts[name] or f"communicator {number}"
            self.communicators.append(Communicator(name, np.concatenate(members).astype(np.int32), is_inter))
        return found

    def _frame(self, region: int, place: int = UNDEFINED) -> Frame:
        """A region's own line is where its function begins, and so is not that of the call."""
        name, function, description, _, paradigm, _, file, _ = self._regions[region]
        file, line = self._lines.get(place, (file, 0))
        if self.is_own:
            texts = (self._texts[number] for number in (name, file, function, description))
            label, path, function, module = texts
            return Frame(label, path, min(line, 2**31 - 1), function, module)
        # Regions that count the steps in their names are one place.
        name, path = _NUMBER.sub("", self.subjects["name"].at[region]), self._texts[file]
        path *= paradigm != _MPI and not self.is_eztrace
        line = min(line, 2**31 - 1) * bool(path)
        label = f"{os.path.basename(path)}:{line}" if line else name
        # A frame with a file and no module is Python's.
        return Frame(label, path, line, name, "program" * bool(path and not path.endswith(".py")))

    def stack_of_regions(self, outwards: Iterable[int]) -> tuple[tuple[Frame, ...], int | None]:
        """As stack_of_context, from an MPI call's region and those round it."""
        subjects = list(islice(outwards, _MOST_FRAMES))
        if subjects[0] >= library.FIRST_CONTEXT:
            return self.stack_of_context(subjects[0] - library.FIRST_CONTEXT)
        # EZTrace's one region holds all from MPI_Init to MPI_Finalize.
        regions = [
            own
            for own in subjects
            if own in self._regions
            and self.subjects["use"].at[own] != "none"
            and not (self.is_eztrace and self.subjects["name"].at[own] == "Working")
        ]
        return tuple(map(self._frame, regions)) if len(regions) > 1 and not self.is_own else (), None

    def stack_of_context(self, context: int) -> tuple[tuple[Frame, ...], int | None]:
        """Its frames, and the position of the user's own if the archive says."""
        frames: list[Frame] = []
        own = NONE if self.is_own else None
        while context in self._contexts and len(frames) < 4 * _MOST_FRAMES:
            region, place, context = self._contexts[context]
            if region in self._regions:
                own = len(frames) if self.is_own and self._regions[region][4] == _USER else own
                frames.append(self._frame(region, place))
        return tuple(frames), own
