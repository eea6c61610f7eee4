"""Sorts the processes of a folder into jobs, worlds and ranks. A job is one launch, with what it spawned."""

import bisect
from collections import defaultdict
from itertools import chain
from pathlib import Path

import numpy as np

from overlaptrace.errors import TraceError
from overlaptrace.read.files import Header, Launch, Process, headers_of, inspect, list_files
from overlaptrace.read.index import index_thread
from overlaptrace.read.picks import Picks, lifecycle_calls
from overlaptrace.read.sizes import FILES_OF_A_TASK, LARGEST_BLOCK_RECORDS
from overlaptrace.trace import NONE, Job
from overlaptrace.units import counted
from overlaptrace.workers import ALONE, Workers

World = list[Process]


def _worlds(processes: list[Process]) -> tuple[list[World], list[World]]:
    """Processes by MPI_COMM_WORLD: the launched worlds and the spawned ones, each oldest first."""
    by_age = sorted(processes, key=lambda process: process.main.started_ns)
    worlds: dict[tuple[int, ...], World] = defaultdict(list)
    repeats: dict[tuple[int, ...], int] = defaultdict(int)
    # A rank that died inside MPI_Init knows its launcher's world, but not that it was spawned.
    spawned = {p.main.world for p in processes if p.main.spawned and p.main.world}
    sizes = {p.main.world: p.main.size for p in by_age if p.main.size}  # nor, perhaps, that world's size
    for process in by_age:
        head = process.main
        launch = (
            bool(head.spawned) or head.world in spawned,
            head.world,
            head.size or sizes.get(head.world, 0),
        )
        # Where the launcher does not tell worlds apart, the second process of a rank starts a second world.
        worlds[*launch, repeats[*launch, head.rank]].append(process)
        repeats[*launch, head.rank] += 1
    return [w for key, w in worlds.items() if not key[0]], [w for key, w in worlds.items() if key[0]]


def _jobs(processes: list[Process]) -> list[list[World]]:
    """A spawned world is taken to belong to the launch that began last before it."""
    launched, spawned = _worlds(processes)
    jobs, starts = [[world] for world in launched] or [[]], [world[0].main.started_ns for world in launched]
    for world in spawned:
        jobs[max(bisect.bisect(starts, world[0].main.started_ns) - 1, 0)].append(world)
    return jobs


def _size(world: World) -> int:
    return max(max(process.main.size, process.main.rank + 1) for process in world)


def _describe(number: int, worlds: list[World]) -> Job:
    """By its lowest rank, from the end of that one's MPI_Init to its last record."""
    header = min(worlds[0], key=lambda process: process.main.rank).main
    picks = Picks([index := index_thread(header, LARGEST_BLOCK_RECORDS)])
    first = next((end for _, _, end in lifecycle_calls(picks) if end != NONE), None)
    last = picks.nanoseconds(np.array([max(index.latest_tick, picks.anchors["tick"][-2])]))[0]
    seconds, program = max(last - (first or last), 0) * 1e-9, dict(index.definitions.facts).get("program", "")
    return Job(number, program, sum(map(_size, worlds)), float(seconds))


def _inspect_all(paths: list[Path]) -> list[Header | TraceError]:
    return [inspect(path) for path in paths]


def find_launch(folder: Path, job: int | None = None, workers: Workers = ALONE) -> Launch:
    """That job, counted from 1, or else the longest."""
    paths = list_files(folder)
    batches = [paths[first : first + FILES_OF_A_TASK] for first in range(0, len(paths), FILES_OF_A_TASK)]
    inspected = list(chain.from_iterable(workers.map("Opening files", _inspect_all, batches, len(batches))))
    launch = Launch()
    by_process: dict[int, dict[int, Header]] = defaultdict(dict)
    for header in headers_of(folder, inspected, launch.gaps):
        by_process[header.process].setdefault(header.thread, header)
    jobs = _jobs([Process([files[thread] for thread in sorted(files)]) for files in by_process.values()])
    if job is not None and not 1 <= job <= len(jobs):
        raise TraceError(f"{folder} has {counted(len(jobs), 'job')}, so there is no job {job}")
    if len(jobs) > 1:
        launch.jobs = tuple(_describe(number, worlds) for number, worlds in enumerate(jobs, 1))
        launch.job = job or max(launch.jobs, key=lambda each: each.seconds).number
    for number, world in enumerate(jobs[launch.job - 1]):
        first = len(launch.worlds)
        launch.worlds += [number] * _size(world)
        for process in world:
            process.rank, process.world = first + process.main.rank, number
            process.first_rank_of_world = first
            launch.processes[process.rank] = process
    return launch
