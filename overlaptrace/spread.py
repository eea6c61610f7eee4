"""Summarises a trace folder block by block, on any number of processes. docs/report.md describes it."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from overlaptrace import machine
from overlaptrace.analysis import Summary, summarise
from overlaptrace.analysis.selection import select
from overlaptrace.read import load, load_block
from overlaptrace.read.blocks import Weights
from overlaptrace.read.files import Launch, inspect, list_files
from overlaptrace.read.jobs import find_launch, launch_of
from overlaptrace.record.folder import IMPORTED
from overlaptrace.team import Team
from overlaptrace.team.processes import Processes, run_forked
from overlaptrace.team.turns import on_first, run_blocks
from overlaptrace.trace.selection import WHOLE_RUN, Selection

OnProgress = Callable[[float, str], None] | None

# Sizes are those of trace files.
BLOCK_BYTES = 16 << 20
# A process with more than this parks its blocks in scratch files.
MOST_HELD_BYTES = 32 << 20
# With less than this, a process would take longer to start and to meet the others than it saves.
LEAST_BYTES_OF_A_PROCESS = 8 << 20
# What the analysis takes for each byte of the files that it holds, with some to spare.
MEMORY_PER_BYTE = 25


@dataclass(frozen=True)
class Plan:
    launch: Launch | None  # None for an imported trace, which is one file and so one block
    blocks: list[range]
    first_blocks: list[int]  # of each process, and then their number
    parks: list[bool]  # for each process


def _is_imported(folder: Path) -> bool:
    return (folder / IMPORTED).is_file()


def _local_count(weights: Weights) -> int:
    at_once = max(weights.largest_uncut_bytes, MOST_HELD_BYTES)
    by_memory = machine.usable_memory_bytes() // (MEMORY_PER_BYTE * at_once)
    return max(min(machine.usable_cores(), weights.total_bytes // LEAST_BYTES_OF_A_PROCESS, by_memory), 1)


def plan(folder: Path, launch: Launch | None, count: int | None, block_bytes: int = BLOCK_BYTES) -> Plan:
    """For at most `count` processes, or as many as suit this machine."""
    if launch is None:
        return Plan(None, [range(0)], [0, 1], [False])
    weights = Weights(launch, folder)
    count = count or _local_count(weights)
    blocks = weights.cut(count * max(math.ceil(weights.total_bytes / count / block_bytes), 1))
    count = min(count, len(blocks))
    firsts = [len(blocks) * process // count for process in range(count + 1)]
    parks = [
        end - first > 1
        and weights.bytes_of(range(blocks[first].start, blocks[end - 1].stop)) > MOST_HELD_BYTES
        for first, end in itertools.pairwise(firsts)
    ]
    return Plan(launch, blocks, firsts, parks)


def carry_out(
    planned: Plan,
    folder: Path,
    processes: Processes,
    on_progress: OnProgress = None,
    selection: Selection = WHOLE_RUN,
) -> Summary | None:
    """The summary on the first process. Processes beyond those of the plan only keep step."""

    def work(team: Team) -> Summary:
        if planned.launch is None:
            trace = load(folder, job=selection.job)
        else:
            trace = load_block(team, planned.launch, planned.blocks[team.index], folder)
        return summarise(select(trace, selection, team), team)

    firsts = planned.first_blocks + [len(planned.blocks)] * (processes.count - len(planned.parks))
    parks = processes.index < len(planned.parks) and planned.parks[processes.index]
    return run_blocks(work, firsts, processes, parks, None if processes.index else on_progress)


def summarise_here(
    folder: Path, count: int | None, on_progress: OnProgress = None, selection: Selection = WHOLE_RUN
) -> Summary | None:
    """On this machine's cores. It forks, so call it before starting any thread."""
    planned = plan(folder, None if _is_imported(folder) else find_launch(folder, selection.job), count)
    return run_forked(
        len(planned.parks), lambda processes: carry_out(planned, folder, processes, on_progress, selection)
    )


def summarise_together(
    folder: Path, processes: Processes, on_progress: OnProgress = None, selection: Selection = WHOLE_RUN
) -> Summary | None:
    """On processes that are already running. One lists the folder, and all read a share of its headers."""
    names = on_first(
        processes, lambda: None if _is_imported(folder) else [path.name for path in list_files(folder)]
    )
    own = np.array_split(np.array(names or [], object), processes.count)[processes.index]
    shares = processes.gather([inspect(folder / name) for name in own])

    def planned() -> Plan:
        launch = None if names is None else launch_of(folder, list(itertools.chain(*shares)), selection.job)
        return plan(folder, launch, processes.count)

    return carry_out(on_first(processes, planned), folder, processes, on_progress, selection)
