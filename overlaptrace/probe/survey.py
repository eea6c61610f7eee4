"""One pass of the probe under one set of settings: which cells to run, and their rows."""

import collections
import dataclasses
import importlib.metadata
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from overlaptrace.errors import LaunchError
from overlaptrace.probe.cells import Outcome, name_of, run_cells
from overlaptrace.probe.job import Cell, Launch
from overlaptrace.probe.ranks import catalog
from overlaptrace.probe.ranks.thresholds import MOST_TIME_OFF_CORE, SMALLEST_HIDDEN_BYTES
from overlaptrace.probe.results import (
    FAILURES,
    CellKey,
    CollectiveTime,
    EagerLimit,
    Link,
    Probe,
    Progress,
    Support,
    System,
)

DEFAULT_SIZES = (256 * 2**10, 2**20, 8 * 2**20)
LINK_SIZES = tuple(8 * 4**power for power in range(11))
LARGEST_EAGER_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Selection:
    operations: tuple[str, ...] = catalog.OPERATIONS
    memory: tuple[str, ...] = catalog.MEMORY_KINDS
    sizes: tuple[int, ...] = DEFAULT_SIZES
    support: bool = True
    progress: bool = True
    # Work beside each operation. Where none is given, the cell fits it to the communication.
    work_units: Mapping[CellKey, int] = field(default_factory=dict)


class Watcher:
    """Hears how far the probe has come. This one ignores it."""

    def begin_survey(self, number: int, total: int) -> None:
        pass

    def begin(self, stage: str, cells: int) -> None:
        pass

    def advance(self, cell: Cell) -> None:
        pass


def identify(launch: Launch) -> Probe:
    """A probe that holds only the system and notes about it. Fails unless the launcher gives a real job."""
    notes: list[str] = []
    [outcome] = run_cells(launch, [{"kind": "describe"}], notes, lambda cell: None)
    command = shlex.join(launch.launcher)
    if outcome.result != "ok":
        raise LaunchError(
            f"`{command}` started MPI and then failed ({outcome.result}: {outcome.detail}); "
            "check that it runs `python -m mpi4py.bench helloworld`"
        )
    ranks = list(outcome.data.values())
    first = ranks[0]
    if len(ranks) < 2:
        raise LaunchError(
            f"`{command}` gave a world of one rank under {first['mpi']}. The probe needs two or more, as "
            "with `-- mpiexec -n 2`. If you asked for more, the launcher belongs to another MPI: name the "
            "right library with MPI4PY_LIBMPI=/path/to/libmpi.so, or a Python built for it with --python"
        )
    if others := sorted({rank["mpi"] for rank in ranks} - {first["mpi"]}):
        notes.append(f"Some ranks loaded another MPI: {', '.join(others)}.")
    hosts = [rank["host"] for rank in ranks]
    for host, count in collections.Counter(hosts).items():
        cores = {core for rank in ranks if rank["host"] == host for core in rank["cores"]}
        if count > len(cores):
            notes.append(f"{count} ranks share {len(cores)} cores on {host}, so the timings mean little.")
    versions = {name: first[name] for name in ("python", "mpi4py", "numpy")}
    versions["overlaptrace"] = importlib.metadata.version("overlaptrace")
    described = {name: first[name] for name in ("mpi", "standard", "library", "cpu", "system")}
    return Probe(System(hosts=hosts, versions=versions, **described), notes=notes)


def groups(hosts: Sequence[str]) -> dict[str, list[int]]:
    """The ranks that measure each scope: all those of one host, and one of every host."""
    by_host = collections.defaultdict(list)
    for rank, host in enumerate(hosts):
        by_host[host].append(rank)
    found = {
        "intra-node": max(by_host.values(), key=len),
        "inter-node": [ranks[0] for ranks in by_host.values()],
    }
    return {scope: members for scope, members in found.items() if len(members) > 1}


def hidden_share(alone: float, work: float, both: float) -> float | None:
    """The result of the three-run experiment. None unless the work outlasts the communication."""
    return None if work < alone else min(max(1 - (both - work) / alone, 0.0), 1.0)


def _progress_row(cell: Cell, figures: dict[str, Any]) -> Progress:
    repeatable = cell["scope"] == "intra-node" or cell["bytes"] >= SMALLEST_HIDDEN_BYTES
    hidden, polling = (
        hidden_share(figures["alone_seconds"], figures["work_seconds"], figures[run]) if repeatable else None
        for run in ("both_seconds", "polled_seconds")
    )
    named = {name: cell[name] for name in ("scope", "operation", "bytes")}
    return Progress(ranks=len(cell["members"]), hidden=hidden, hidden_polling=polling, **named, **figures)


class Survey:
    def __init__(self, launch: Launch, system: System, selection: Selection, watcher: Watcher) -> None:
        self._launch = launch
        self._selection = selection
        self._watcher = watcher
        self._probe = Probe(system)

    def run(self) -> Probe:
        if self._selection.support:
            self._check_support()
        if self._selection.progress:
            for scope, members in groups(self._probe.system.hosts).items():
                self._time(scope, members)
        if disturbed := sum(row.off_core > MOST_TIME_OFF_CORE for row in self._probe.progress):
            self._probe.notes.append(
                f"In {disturbed} of {len(self._probe.progress)} progress cells a rank was off its core "
                f"for over {MOST_TIME_OFF_CORE:.0%} of the time, so their times and hidden shares are rough, "
                "and so are verdicts on collectives and between hosts."
            )
        return self._probe

    def _run(self, stage: str, cells: list[Cell]) -> list[tuple[Cell, Outcome]]:
        self._watcher.begin(stage, len(cells))
        outcomes = run_cells(self._launch, cells, self._probe.notes, self._watcher.advance)
        return list(zip(cells, outcomes, strict=True))

    def _check_support(self) -> None:
        obstacles = self._memory_obstacles()
        for memory in self._selection.memory:
            operations = self._selection.operations
            if memory in obstacles:
                rows = [
                    Support(operation, memory, "unavailable", obstacles[memory]) for operation in operations
                ]
            else:
                cells = [{"kind": "support", "operation": name, "memory": memory} for name in operations]
                rows = [
                    Support(cell["operation"], memory, outcome.result, outcome.detail)
                    for cell, outcome in self._run(f"support on {memory} memory", cells)
                ]
            self._probe.support.extend(rows)

    def _memory_obstacles(self) -> dict[str, str]:
        """Why a kind of memory cannot be had on every rank, so that a GPU's faults are not blamed on MPI."""
        cells = [{"kind": "allocate", "memory": kind} for kind in self._selection.memory if kind != "host"]
        obstacles = {}
        for cell, outcome in self._run("looking for GPUs", cells):
            if outcome.result != "ok":
                obstacles[cell["memory"]] = outcome.detail
                continue
            system, found = self._probe.system, outcome.data[0]
            versions = {**system.versions, **found["versions"]}
            system = dataclasses.replace(system, gpu=found["gpu"], versions=versions)
            self._probe = dataclasses.replace(self._probe, system=system)
        return obstacles

    def _time(self, scope: str, members: list[int]) -> None:
        on_host = {row.operation: row.result for row in self._probe.support if row.memory == "host"}
        # The timed cells keep in step with these.
        if broken := [name for name in ("send", "sendrecv") if on_host.get(name) in FAILURES]:
            self._probe.notes.append(f"Nothing {scope} was timed, because {broken[0]} fails on host memory.")
            return
        usable = [name for name in self._selection.operations if on_host.get(name, "ok") == "ok"]
        for cell, outcome in self._run(f"{scope} timings", self._timed_cells(scope, members, usable)):
            if outcome.result == "ok":
                self._add_row(cell, *outcome.data.values())
            else:
                note = f"No figures for {name_of(cell)}: {outcome.result} ({outcome.detail})."
                self._probe.notes.append(note)

    def _timed_cells(self, scope: str, members: list[int], operations: list[str]) -> list[Cell]:
        cells: list[Cell] = []
        pair = members[:2]
        if "send" in operations:
            cells += [{"kind": "link", "bytes": size, "members": pair} for size in LINK_SIZES]
            cells.append({"kind": "eager", "bytes": LARGEST_EAGER_BYTES, "members": pair})
        for operation in operations:
            for size in self._selection.sizes:
                group = pair if operation in catalog.POINT_TO_POINT else members
                cell = {"operation": operation, "bytes": size, "members": group}
                if operation in catalog.PROGRESS_OPERATIONS:
                    units = self._selection.work_units.get((scope, operation, size))
                    cells.append({"kind": "progress", "work_units": units, **cell})
                elif operation in catalog.TIMED_COLLECTIVES:
                    cells.append({"kind": "collective", **cell})
        return [{"scope": scope, **cell} for cell in cells]

    def _add_row(self, cell: Cell, figures: dict[str, Any]) -> None:
        scope, size = cell["scope"], cell["bytes"]
        if cell["kind"] == "link":
            self._probe.links.append(Link(scope, size, **figures))
        elif cell["kind"] == "eager":
            self._probe.eager_limits.append(EagerLimit(scope, figures["bytes"], figures["bytes"] == size))
        elif cell["kind"] == "progress":
            self._probe.progress.append(_progress_row(cell, figures))
        else:
            row = CollectiveTime(scope, cell["operation"], size, len(cell["members"]), **figures)
            self._probe.collectives.append(row)
